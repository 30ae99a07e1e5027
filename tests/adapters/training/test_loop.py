from hypothesis import given
from hypothesis import strategies as st

from nlpbench_adapters.training.loop import iter_shuffled_epochs


@given(st.lists(st.integers(0, 60), min_size=1), st.integers(1, 99), st.booleans())
def test_epoch_contains_each_example_once_within_batch_size(lengths, batch_size, in_tokens):
    epoch = next(iter_shuffled_epochs(lengths, batch_size, 0, in_tokens=in_tokens))
    assert sorted(index for batch in epoch for index in batch) == list(range(len(lengths)))
    for batch in epoch:
        width = max(lengths[index] for index in batch) if in_tokens else 1
        assert len(batch) == 1 or len(batch) * width <= batch_size


def test_token_batches_contain_more_examples_when_examples_are_short():
    lengths = [2] * 100 + [50] * 100
    epoch = next(iter_shuffled_epochs(lengths, 100, 0, in_tokens=True))
    assert {(lengths[batch[0]], len(batch)) for batch in epoch} == {(2, 50), (50, 2)}
