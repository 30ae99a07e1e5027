"""Chooses the documents to time."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from nlpbench.records.schema import MODES, Mode
from nlpbench.runner.cell import Cell
from nlpbench_corpora.corpus import Corpus
from nlpbench_corpora.documents import Document

_SEED = 2020
_MIN_DEV_DOCUMENTS = 30


@dataclass(frozen=True, kw_only=True)
class TimedSample:
    split: str
    documents: dict[Mode, list[Document]]
    warm_up: list[Document]
    is_shared: bool
    """Whether both modes time the same documents."""


# By corpus content and sample sizes. The cells of a corpus share a sample, since selecting it parses a split.
_samples: dict[tuple[object, ...], TimedSample] = {}


def get_timed_sample(cell: Cell) -> TimedSample:
    content = tuple(
        (name, split.files, split.content.fingerprint) for name, split in cell.corpus.splits.items()
    )
    sizes = cell.settings.timed_documents, cell.settings.warm_up_documents
    if (content, sizes) not in _samples:
        if any(key[0] != content for key in _samples):
            _samples.clear()
        _samples[content, sizes] = select_timed_sample(cell.corpus, *sizes)
    return _samples[content, sizes]


def sample_stratified_pairs(lengths: Sequence[int], size: int) -> list[list[int]]:
    """Return `size` pairs of indices in random order, one pair from each stratum of length."""
    generator = random.Random(_SEED)
    sorted_indices = sorted(range(len(lengths)), key=lengths.__getitem__)
    bounds = [len(sorted_indices) * stratum // size for stratum in range(size + 1)]
    pairs = [
        generator.sample(sorted_indices[bounds[stratum] : bounds[stratum + 1]], 2) for stratum in range(size)
    ]
    generator.shuffle(pairs)
    return pairs


def select_timed_sample(corpus: Corpus, size: int | Literal["all"], warm_up_size: int) -> TimedSample:
    """Select separate documents for each mode, so that neither hits a cache that the other has filled."""
    document_counts = {
        name: split.content.document_count for name, split in corpus.splits.items() if name != "train"
    }
    name = (
        "dev" if document_counts.get("dev", 0) >= min(_MIN_DEV_DOCUMENTS, document_counts["test"]) else "test"
    )
    split = corpus.splits[name]
    untimed = (
        document
        for other_name in document_counts
        if other_name != name
        for document in corpus.splits[other_name]
    )
    warm_up = list(islice(untimed, warm_up_size))
    # Without another split, a part of this one is reserved for the warm-up.
    reserved_count = (
        0 if warm_up or document_counts[name] == 1 else max(1, min(8, document_counts[name] // 5))
    )

    if size == "all" or document_counts[name] - reserved_count < 2:
        documents = list(split)
        return TimedSample(
            split=name,
            documents=dict.fromkeys(MODES, documents[reserved_count:]),
            warm_up=warm_up or documents[: reserved_count or 1],
            is_shared=True,
        )

    lengths = [len(document.input) for document in split]
    pairs = sample_stratified_pairs(lengths, min(size, (len(lengths) - reserved_count) // 2))
    timed_indices = {index for pair in pairs for index in pair}
    untimed_indices = (index for index in range(len(lengths)) if index not in timed_indices)
    warm_up_indices = list(islice(untimed_indices, warm_up_size - len(warm_up)))
    needed_indices = timed_indices.union(warm_up_indices)
    by_index = {index: document for index, document in enumerate(split) if index in needed_indices}
    return TimedSample(
        split=name,
        documents={
            mode: [by_index[pair[mode_index]] for pair in pairs] for mode_index, mode in enumerate(MODES)
        },
        warm_up=warm_up + [by_index[index] for index in warm_up_indices],
        is_shared=False,
    )
