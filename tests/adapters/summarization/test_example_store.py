from nlpbench_adapters.summarization.example_store import Example, ExampleStore


def count_padded_tokens(batch):
    source_width = max(len(example.source) for example in batch)
    target_width = max(len(example.target) for example in batch)
    return len(batch) * (source_width + target_width)


def test_iter_epoch_batches_shuffles_all_examples_within_max_tokens(tmp_path):
    examples = [Example([number] * (1 + number % 40), [7] * (1 + number % 5)) for number in range(5000)]
    store = ExampleStore(tmp_path / "store", [*examples, Example([5000] * 999, [7])])
    epoch, same_seed_epoch, other_seed_epoch = (
        list(store.iter_epoch_batches(300, seed)) for seed in (0, 0, 1)
    )
    assert epoch == same_seed_epoch != other_seed_epoch
    batches = list(map(store.read_examples, epoch))
    assert sorted(example.source[0] for batch in batches for example in batch) == list(range(5001))
    padded_sizes = list(map(count_padded_tokens, batches))
    assert sorted(padded_sizes)[-2] <= 300 < max(padded_sizes) == 1000
    assert sum(padded_sizes) < 1.15 * sum(len(example.source) + len(example.target) for example in examples)
    # The shuffle spans the corpus, not a window of it.
    assert {example.source[0] // 1000 for batch in batches[:10] for example in batch} >= {0, 1, 2, 3, 4}
