"""Counts the words that each pair of sentences in an article has in common."""

import re
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

WORD_PATTERN = re.compile(r"\w+")


def count_shared_words(sentences: list[list[str]]) -> NDArray[Any]:
    """Return the matrix of the distinct words shared by each pair of `sentences`, with a zero diagonal."""
    first_indices: dict[str, int] = {}
    word_count = sum(map(len, sentences))
    word_ids = np.fromiter(
        map(first_indices.setdefault, chain.from_iterable(sentences), range(word_count)), int, word_count
    )
    rows = np.repeat(np.arange(len(sentences)), list(map(len, sentences)))
    # Most words occur once and cannot be shared, so they get no column.
    is_repeated = np.bincount(word_ids, minlength=1) > 1
    has_column = is_repeated[word_ids]
    incidence = np.zeros((len(sentences), is_repeated.sum()), dtype=np.float32)
    incidence[rows[has_column], (is_repeated.cumsum() - 1)[word_ids[has_column]]] = 1
    shared_counts: np.ndarray = incidence @ incidence.T
    np.fill_diagonal(shared_counts, 0)
    return shared_counts
