"""Times the base and the head in rounds, in which fresh workers alternate on the same documents."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import lcm

from nlpbench.gate.context import SideFailedError
from nlpbench.host.errors import CellFailedError
from nlpbench.host.worker_client import Worker
from nlpbench.records.schema import MODES, Mode, Record, Run
from nlpbench.runner.cell import Cell, PredictionBatch
from nlpbench.runner.timing.cache_probe import CacheProbe
from nlpbench.runner.timing.sampling import get_timed_sample
from nlpbench.runner.timing.timed_run import measure_run
from nlpbench_corpora.documents import Document
from nlpbench_corpora.util.hashing import compute_digest

# Short enough that both sides see the same machine load, and long enough that switching is negligible.
_TIME_SLICE_NS = 10_000_000
_MIN_SLICE_COUNT = 8


@dataclass(kw_only=True)
class Round:
    """One side's measurements in one round."""

    slice_ns: dict[Mode, list[int]] = field(default_factory=lambda: {mode: [] for mode in MODES})
    """The duration of each time slice, in which only this side runs."""
    latency_call_ns: list[int] = field(default_factory=list)
    """The duration of each single-document call in the latency mode."""
    document_counts: dict[Mode, int] = field(default_factory=dict)
    ram_bytes: int = 0
    gpu_bytes: int | None = None
    outputs_digest: str = ""

    def compute_ms_per_document(self, mode: Mode) -> float:
        return sum(self.slice_ns[mode]) / self.document_counts[mode] / 1e6

    def add_time_slice(self, mode: Mode, batches: list[PredictionBatch]) -> None:
        call_ns = [ns for batch in batches for ns in batch.call_ns]
        outputs = [output for batch in batches for output in batch.outputs]
        self.slice_ns[mode].append(max(sum(call_ns), 1))
        if mode == "latency":
            self.latency_call_ns += call_ns
        self.document_counts[mode] = self.document_counts.get(mode, 0) + len(outputs)
        self.outputs_digest = compute_digest([self.outputs_digest, outputs])


def _convert_run(run: Run) -> Round:
    return Round(
        slice_ns={mode: timing_pass.call_ns for mode, timing_pass in run.passes.items()},
        latency_call_ns=run.passes["latency"].call_ns,
        document_counts={mode: timing_pass.documents for mode, timing_pass in run.passes.items()},
        ram_bytes=run.peak_ram_bytes,
        gpu_bytes=(run.gpu.peak_bytes or run.gpu.allocator_peak_bytes) if run.gpu else None,
        outputs_digest="".join(timing_pass.outputs_digest for timing_pass in run.passes.values()),
    )


class RoundTimer(ABC):
    """Accumulates rounds on the timed sample of the cell `head`."""

    def __init__(self, head: Cell) -> None:
        self._sample = get_timed_sample(head)
        self.base_rounds: list[Round] = []
        self.head_rounds: list[Round] = []

    @abstractmethod
    def add_round(self) -> None:
        """Measure one round. Append it to `head_rounds`, and to `base_rounds` if the base runs too."""

    def has_persistent_cache(self, cell: Cell) -> bool:
        """Whether `cell` keeps its outputs between processes, so that the rounds would time cache lookups."""
        if not cell.has_user_code:
            return False
        probe = CacheProbe(cell, self._sample)
        try:
            with cell.start_loaded_worker(cell.models[0]) as (worker, _):
                cell.predict_documents(worker, self._sample.warm_up, 1)
                probe.fill_cache(worker)
        except CellFailedError as failure:
            raise SideFailedError(cell, failure) from None
        return probe.is_cache_persistent()

    def measure_rounds(
        self, round_counts: Sequence[int], max_seconds: float, report_progress: Callable[[int, int], None]
    ) -> Iterator[tuple[list[Round], list[Round]]]:
        """Yield `(base_rounds, head_rounds)` on reaching each of `round_counts`.

        After `max_seconds`, yield once more and stop, but not before `round_counts[0]` rounds are complete.
        """
        deadline = time.monotonic() + max_seconds
        for round_count in round_counts:
            while len(self.head_rounds) < round_count:
                self.add_round()
                report_progress(len(self.head_rounds), round_count)
                if time.monotonic() > deadline and len(self.head_rounds) >= round_counts[0]:
                    yield self.base_rounds, self.head_rounds
                    return
            yield self.base_rounds, self.head_rounds

    @property
    def has_varying_outputs(self) -> bool:
        return any(
            len({round_.outputs_digest for round_ in rounds}) > 1
            for rounds in (self.base_rounds, self.head_rounds)
        )


class UnpairedTimer(RoundTimer):
    """Times only the head, as `nlpbench run` does. The base's rounds are the runs of a stored record."""

    def __init__(self, base: Record | None, head: Cell) -> None:
        super().__init__(head)
        self._head = head
        if base and base.timing:
            self.base_rounds += map(_convert_run, base.timing.runs)

    def add_round(self) -> None:
        self.head_rounds.append(_convert_run(measure_run(self._head, self._sample)))


class InterleavedTimer(RoundTimer):
    """Loads both sides, and runs them in alternating time slices while the other side is paused."""

    def __init__(self, base: Cell, head: Cell) -> None:
        super().__init__(head)
        self._cells = base, head
        self._slice_sizes: dict[Mode, int] = {}

    def add_round(self) -> None:
        rounds = Round(), Round()
        # If the modes share documents, each gets its own workers, so that none is timed on a document twice.
        mode_groups = [(mode,) for mode in MODES] if self._sample.is_shared else [MODES]
        for modes in mode_groups:
            self._time_modes(modes, rounds)
        self.base_rounds.append(rounds[0])
        self.head_rounds.append(rounds[1])

    def _get_side_order(self, slice_index: int) -> tuple[int, int]:
        """Return the indices of `_cells` in execution order, which alternates by time slice and by round."""
        return (1, 0) if (slice_index + len(self.base_rounds)) % 2 else (0, 1)

    def _time_modes(self, modes: Sequence[Mode], rounds: tuple[Round, Round]) -> None:
        side = 0  # every loop assigns it, so that it identifies the side that raises an error
        try:
            with ExitStack() as stack:
                workers: dict[int, Worker] = {}
                for side in self._get_side_order(0):
                    cell = self._cells[side]
                    workers[side], _ = stack.enter_context(cell.start_loaded_worker(cell.models[0]))
                    workers[side].pause()
                for mode in modes:
                    for side in self._get_side_order(0):
                        warm_up_batches = _run_time_slice(
                            self._cells[side], workers[side], self._sample.warm_up, mode=mode
                        )
                    size = self._slice_sizes.setdefault(mode, self._compute_slice_size(mode, warm_up_batches))
                    documents = self._sample.documents[mode]
                    for slice_index, start in enumerate(range(0, len(documents), size)):
                        for side in self._get_side_order(slice_index):
                            batches = _run_time_slice(
                                self._cells[side], workers[side], documents[start : start + size], mode=mode
                            )
                            rounds[side].add_time_slice(mode, batches)
                for side, worker in workers.items():
                    self._cells[side].validate_device_use(worker)
                    rounds[side].ram_bytes = max(rounds[side].ram_bytes, worker.memory.peak)
                    if worker.gpu_meter:
                        rounds[side].gpu_bytes = worker.gpu_meter.peak or worker.gpu_allocator_bytes
        except CellFailedError as failure:
            raise SideFailedError(self._cells[side], failure) from None

    def _compute_slice_size(self, mode: Mode, warm_up_batches: list[PredictionBatch]) -> int:
        """Return the documents per slice: whole batches of both sides, or `_TIME_SLICE_NS` of calls."""
        if mode == "batched":
            return lcm(*(cell.settings.batch_size for cell in self._cells))
        call_ns = sorted(ns for batch in warm_up_batches for ns in batch.call_ns)
        median_call_ns = max(call_ns[len(call_ns) // 2], 1)
        max_size = len(self._sample.documents[mode]) // _MIN_SLICE_COUNT
        return max(1, min(_TIME_SLICE_NS // median_call_ns, max_size))


def _run_time_slice(
    cell: Cell, worker: Worker, documents: list[Document], *, mode: Mode
) -> list[PredictionBatch]:
    batches = cell.predict_documents(worker, documents, 1 if mode == "latency" else cell.settings.batch_size)
    worker.pause()
    return batches
