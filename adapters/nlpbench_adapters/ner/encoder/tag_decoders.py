"""Decodes per-word tag scores into flat entity spans."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from nlpbench_adapters.ner.encoder.word_vectors import Vectors
from nlpbench_corpora.documents import Span
from nlpbench_corpora.tags import OUTSIDE, decode_tags


class ArgmaxDecoder:
    """Selects the highest-scoring tag of each word independently."""

    def __init__(self, tags: Sequence[str]) -> None:
        self._tags = tags

    def __call__(self, scores: Vectors, lengths: list[int]) -> list[list[Span]]:
        bounds = pairwise(accumulate(lengths, initial=0))
        paths = (self._find_best_path(scores[start:end]) for start, end in bounds)
        return [decode_tags([self._tags[index] for index in path]) for path in paths]

    def _find_best_path(self, scores: Vectors) -> list[int]:
        path: list[int] = scores.argmax(axis=1).tolist()
        return path


class Iob2ViterbiDecoder(ArgmaxDecoder):
    """Selects the highest-scoring valid IOB2 sequence, in which I-X follows only B-X or I-X."""

    def __init__(self, tags: Sequence[str]) -> None:
        super().__init__(tags)
        self._outside_index = tags.index(OUTSIDE)
        is_allowed = [
            [not tag.startswith("I-") or tag[2:] == previous_tag[2:] for tag in tags] for previous_tag in tags
        ]
        self._transitions = np.where(is_allowed, 0, -np.inf)

    def _find_best_path(self, scores: Vectors) -> list[int]:
        path = super()._find_best_path(scores)
        if not path or not self._transitions[[self._outside_index, *path[:-1]], path].any():
            return path
        path_scores = self._transitions[self._outside_index] + scores[0]
        backpointers = []
        for word_scores in scores[1:]:
            candidates = path_scores[:, None] + self._transitions
            backpointers.append(candidates.argmax(axis=0))
            path_scores = candidates.max(axis=0) + word_scores
        path = [int(path_scores.argmax())]
        for previous_tags in reversed(backpointers):
            path.append(int(previous_tags[path[-1]]))
        return path[::-1]
