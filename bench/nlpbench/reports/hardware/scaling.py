"""Describes and plots throughput over a sweep of thread counts and batch sizes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nlpbench.records.schema import Mode
from nlpbench.reports.formatting import format_count, format_significant
from nlpbench.reports.rankings import Entry
from nlpbench.reports.render.blocks import Block
from nlpbench.reports.render.plots import Plot, Point
from nlpbench.reports.rows import Row


class _Timing(NamedTuple):
    """A row's time per document in one mode, with its confidence bounds."""

    row: Row
    ms: float
    low_ms: float | None
    high_ms: float | None

    @property
    def documents_per_second(self) -> float:
        return 1000 / (self.ms or 1e-9)

    @property
    def throughput_interval(self) -> tuple[float, float] | None:
        return (1000 / self.high_ms, 1000 / self.low_ms) if self.high_ms and self.low_ms else None


def _get_timing(row: Row, mode: Mode) -> _Timing:
    return _Timing(row, *(getattr(row, f"{mode}_ms{suffix}") for suffix in ("", "_low", "_high")))


def _describe_setting(row: Row, mode: Mode) -> str:
    threads = format_count(row.threads, "thread")
    return f"{threads} and batches of {row.batch_size}" if mode == "batched" else threads


def build_scaling_blocks(
    entries: Iterable[Entry], *, name_suffix: str = "", mode: Mode = "batched"
) -> Iterator[Block]:
    sweeps = defaultdict(list)
    for entry in entries:
        row = entry.row
        if entry.record.swept and entry.record.timing and row.split == "test":
            sweeps[row.system, row.device, row.machine].append(_get_timing(row, mode))
    plots = []
    for (system, device, _), timings in sorted(sweeps.items()):
        ranked = sorted(timings, key=lambda timing: timing.ms)
        if mode == "latency":  # single calls ignore the batch size, so each thread count keeps its best row
            fastest = {timing.row.threads: timing for timing in reversed(ranked)}
            ranked = sorted(fastest.values(), key=lambda timing: timing.ms)
        if len(ranked) > 1:
            name = (system if device == "cpu" else f"{system} ({device})") + name_suffix
            yield _describe_best_setting(name, ranked, mode)
            plots.append(_build_plot(name, ranked, mode))
    yield from plots


def _describe_best_setting(name: str, ranked: list[_Timing], mode: Mode) -> str:
    best, second, *_ = ranked
    slowest = ranked[-1]
    text = (
        f"{name} is fastest with {_describe_setting(best.row, mode)}: {format_significant(best.ms)} ms per "
        f"{best.row.document}, against {format_significant(slowest.ms)} "
        f"with {_describe_setting(slowest.row, mode)}."
    )
    if best.high_ms and second.low_ms and best.high_ms < second.low_ms:
        return text
    return f"{text} The runs do not separate it from {_describe_setting(second.row, mode)}."


def _build_plot(name: str, ranked: list[_Timing], mode: Mode) -> Plot:
    is_batch_sweep = mode == "batched" and len({timing.row.batch_size for timing in ranked}) > 1
    series = defaultdict(list)
    for timing in sorted(ranked, key=lambda timing: (timing.row.threads, timing.row.batch_size)):
        series[timing.row.threads if is_batch_sweep else None].append(timing)
    lines = []
    points = []
    for timings in series.values():
        line = []
        for timing in timings:
            point = Point(
                x=float(timing.row.batch_size if is_batch_sweep else timing.row.threads),
                y=timing.documents_per_second,
                name=format_count(timing.row.threads, "thread"),
                is_highlighted=timing is ranked[0],
                interval=timing.throughput_interval,
                is_labelled=is_batch_sweep and timing is timings[-1],
            )
            points.append(point)
            line.append((point.x, point.y))
        lines.append(line)
    return Plot(
        title=f"{name}: {ranked[0].row.document}s per second",
        x_title="Batch size" if is_batch_sweep else "Threads",
        points=points,
        lines=lines,
        x_ticks=sorted({point.x for point in points}),
        y_includes_zero=True,
    )
