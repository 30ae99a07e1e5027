"""Detects an adapter that keeps its outputs between processes, whose timed calls would be cache lookups.

The probe uses inputs that no process has seen, so it also finds a cache that earlier runs have filled.
"""

import random
import re
import string
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle, islice
from statistics import median_low

from nlpbench.host.errors import CellFailedError
from nlpbench.host.worker_client import Worker
from nlpbench.runner.cell import Cell
from nlpbench.runner.timing.sampling import TimedSample
from nlpbench_corpora.documents import Document

PERSISTENT_CACHE_REASON = (
    "Time and memory are not reported, because it is faster on inputs that an earlier process has "
    "seen. Turn off its persistent cache to measure them."
)

_DOCUMENT_COUNT = 7
_WORD_STRIDE = 8  # so that a cache of sentences or of truncated texts misses too
_MIN_SPEEDUP = 1.5
# This speedup needs no confirmation, which would miss a cache that is saved only periodically.
_CONCLUSIVE_SPEEDUP = 10
_MIN_SAVED_NS = 100_000
_WORD_GROUP = re.compile(rf"(\w+)((?:\W+\w+){{0,{_WORD_STRIDE - 1}}})")


def _make_unique(document: Document) -> Document:
    """Return a copy of `document` with a random suffix on every `_WORD_STRIDE`-th word."""
    suffix = "".join(random.SystemRandom().choices(string.ascii_lowercase, k=6))
    if isinstance(document.input, str):
        return document._replace(input=_WORD_GROUP.sub(rf"\1{suffix}\2", document.input))
    tokens = [token if index % _WORD_STRIDE else token + suffix for index, token in enumerate(document.input)]
    return document._replace(input=tokens)


def _is_faster(seen_ns: Sequence[int], unseen_ns: Sequence[int], speedup: float = _MIN_SPEEDUP) -> bool:
    pairs = zip(seen_ns, unseen_ns, strict=True)
    return median_low(unseen - max(speedup * seen, seen + _MIN_SAVED_NS) for seen, unseen in pairs) > 0


def _repeat_to_length[Item](items: Sequence[Item]) -> list[Item]:
    return list(islice(cycle(items), _DOCUMENT_COUNT))


class CacheProbe:
    """An adapter that fails on the probe's inputs counts as having no cache."""

    def __init__(self, cell: Cell, sample: TimedSample) -> None:
        self._cell = cell
        self._originals = _repeat_to_length(sample.documents["latency"])
        self._documents = list(map(_make_unique, self._originals))
        self._is_suspected = self._is_conclusive = False

    def _time_calls(self, worker: Worker, documents: list[Document]) -> list[int]:
        return [
            ns for replies in self._cell.predict_documents(worker, documents, 1) for ns in replies.call_ns
        ]

    def fill_cache(self, worker: Worker, timed_ns: Sequence[int] = ()) -> None:
        """Predict the probe's inputs in a warmed-up `worker` that has no further use.

        `timed_ns` are the durations of the sample's single calls. If they match those of unseen inputs,
        no cache has distorted them, and `is_cache_persistent` needs no further process.
        """
        with suppress(CellFailedError):
            unseen_ns = self._time_calls(worker, self._documents)
            seen_ns = _repeat_to_length(timed_ns)
            self._is_conclusive = bool(seen_ns) and _is_faster(seen_ns, unseen_ns, _CONCLUSIVE_SPEEDUP)
            self._is_suspected = not seen_ns or _is_faster(seen_ns, unseen_ns)

    def is_cache_persistent(self) -> bool:
        """Compare those inputs with unseen ones in a new process, once `fill_cache`'s has exited."""
        if self._is_conclusive or not self._is_suspected:
            return self._is_conclusive
        with suppress(CellFailedError), self._cell.start_loaded_worker(self._cell.models[0]) as (worker, _):
            self._time_calls(worker, list(map(_make_unique, self._originals)))  # warms up per-word caches
            pairs = zip(self._documents, map(_make_unique, self._originals), strict=True)
            call_ns = self._time_calls(worker, [document for pair in pairs for document in pair])
            return _is_faster(call_ns[::2], call_ns[1::2])
        return False
