"""Compares beam search with reference implementations, on networks with random weights."""

import itertools

import pytest

from nlpbench_adapters.summarization.example_store import Example
from nlpbench_adapters.summarization.neural.vocabulary import END, START

torch = pytest.importorskip("torch")

from nlpbench_adapters.summarization.neural.beam_search import BeamSearch, find_top_k  # noqa: E402
from tests.adapters.summarization.random_networks import (  # noqa: E402
    RECURRENT_VARIANTS,
    TRANSFORMER_VARIANTS,
    build_network,
)

# Symbols 9 and 10 are outside the default vocabulary of `build_network`.
SOURCES = [[START, *(4 + (i * i + size) % 7 for i in range(size)), END] for size in (9, 0, 3, 14, 6)]


def run_search(
    network, sources, *, beam_size, length_penalty=0.0, max_tokens=7, max_words=99, word_starts=None
):
    search = BeamSearch(
        network=network,
        beam_size=beam_size,
        length_penalty=length_penalty,
        max_tokens=max_tokens,
        max_words=max_words,
        word_starts=torch.tensor(word_starts or [True] * network.symbol_count),
    )
    return search.search_batch(network.encode_batch(sources, [[]] * len(sources)))


def decode_greedily_without_cache(network, source):
    ids = [START]
    while len(ids) <= 7:
        state = network.encode_batch([source], [[]])
        features, attention = network.decode(state, torch.tensor([[ids]]))
        probabilities = network.compute_probabilities(features, attention, state.source)[0, -1]
        first_allowed_id = END + 1 if len(ids) == 1 else END
        if (symbol := first_allowed_id + int(probabilities[first_allowed_id:].argmax())) == END:
            break
        ids.append(symbol)
    return ids[1:]


@pytest.mark.parametrize("variant", [*RECURRENT_VARIANTS, *TRANSFORMER_VARIANTS])
def test_beam_size_1_matches_uncached_greedy_search(variant):
    network = build_network(variant)
    expected = [decode_greedily_without_cache(network, source) for source in SOURCES]
    assert run_search(network, SOURCES, beam_size=1, length_penalty=1.0) == expected


@pytest.mark.parametrize("variant", [*RECURRENT_VARIANTS, *TRANSFORMER_VARIANTS])
def test_batched_search_matches_unbatched_search(variant):
    network = build_network(variant)
    expected = [run_search(network, [source], beam_size=4, length_penalty=0.6)[0] for source in SOURCES]
    assert run_search(network, SOURCES, beam_size=4, length_penalty=0.6) == expected


@pytest.mark.parametrize("variant", ["projected", "local-m", "relative", "dilated-masked"])
@pytest.mark.parametrize("length_penalty", [0.0, 6.0])
def test_wide_beam_matches_exhaustive_search(variant, length_penalty):
    network = build_network(variant, symbol_count=6)
    source = [START, 4, 6, 5, END]
    summaries = [list(ids) for size in (1, 2, 3) for ids in itertools.product([4, 5, 6], repeat=size)]

    def score_summary(summary):
        target = [*summary, END][:3]
        return (
            -network.compute_total_loss([Example(source, target)]) / ((5 + len(target)) / 6) ** length_penalty
        )

    actual = run_search(network, [source], beam_size=40, length_penalty=length_penalty, max_tokens=3)
    assert actual == [max(summaries, key=score_summary)]


def test_max_words_truncates_at_word_boundary():
    network = build_network("projected", copy=False)
    network.scores.bias[END] = -99
    word_starts = [False] * 4 + [True, False, True, False, True]
    unlimited, limited = (
        run_search(network, SOURCES, beam_size=1, max_tokens=12, max_words=max_words, word_starts=word_starts)
        for max_words in (99, 1)
    )
    assert unlimited != limited
    for full_summary, truncated_summary in zip(unlimited, limited, strict=True):
        start_indices = [index for index, symbol in enumerate(full_summary) if word_starts[symbol]]
        assert truncated_summary == full_summary[: [*start_indices, 12, 12][1]]


@pytest.mark.parametrize("size", [5, 1024, 4099])
def test_find_top_k_matches_torch_topk(size):
    values = torch.rand(3, 2, size, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    values[0, 0, -1] = 2
    assert all(map(torch.equal, find_top_k(values, 4), values.topk(4), strict=True))
