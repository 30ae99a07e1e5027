"""Word Mover's Distance (Kusner et al., 2015)."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

import numpy as np

from nlpbench.stats.bootstrap import Floats

VectorLookup = Callable[[str], tuple[str, Any] | None]
"""Maps a word to its vocabulary form and its vector, or to None if it is out of vocabulary."""

_MAX_ITERATIONS = 10**7


class WordMover:
    def __init__(self, lookup: VectorLookup, stop_words: Collection[str]) -> None:
        from ot.lp.emd_wrap import emd_c
        from scipy.spatial.distance import cdist

        # POT's low-level solver: on a few words, the input checks of `ot.emd2` take longer than solving.
        self._solve_transport = emd_c
        self._compute_distances = cdist
        self._lookup = lru_cache(maxsize=100_000)(lookup)
        self._stop_words = stop_words
        self._get_bag_of_words = lru_cache(maxsize=16)(self._build_bag_of_words)

    def _build_bag_of_words(self, text: str) -> tuple[Floats, Floats] | None:
        """Return the relative frequency and the vector of each distinct word of `text`."""
        entries = [
            entry
            for entry in map(self._lookup, text.lower().split())
            if entry and entry[0] not in self._stop_words
        ]
        if not entries:
            return None
        counts = Counter(word for word, _ in entries)
        weights = np.array([*counts.values()]) / len(entries)
        return weights, np.array([*dict(entries).values()], dtype=np.float64)

    def __call__(self, left: str, right: str) -> float | None:
        """Return the distance, or None if either text has only stop words and out-of-vocabulary words."""
        sources, targets = self._get_bag_of_words(left), self._get_bag_of_words(right)
        if not sources or not targets:
            return None
        costs = self._compute_distances(sources[1], targets[1])
        return float(self._solve_transport(sources[0], targets[0], costs, _MAX_ITERATIONS, 1)[1])
