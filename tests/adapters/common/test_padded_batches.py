from hypothesis import given
from hypothesis import strategies as st

from nlpbench_adapters.common.batching import build_padded_batches


@given(st.lists(st.integers(1, 200)))
def test_padded_batches_include_every_index_within_size_limits(lengths):
    batches = build_padded_batches(lengths, call_cost=24, max_tokens=300)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in batches:
        sizes = [lengths[index] for index in batch]
        assert sum(sizes) <= sizes[0] * len(sizes) <= min(300, sum(sizes) + 24)
