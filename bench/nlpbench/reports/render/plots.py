"""Renders scatter and line plots with a logarithmic x axis as SVG."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil, floor, log10
from typing import Any

from nlpbench.reports.render.html import render_template
from nlpbench_corpora.util.hashing import compute_digest

_WIDTH, _HEIGHT = 440, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 428, 30, 256
_CHARACTER_WIDTH = 6.3
_LINE_HEIGHT = 13
_MAX_LABEL_LENGTH = 26
_MAX_LABEL_COUNT = 30

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""


@dataclass(frozen=True, kw_only=True)
class Point:
    x: float
    y: float
    name: str
    is_highlighted: bool = False
    interval: tuple[float, float] | None = None
    """The confidence interval of `y`, drawn as an error bar."""
    is_labelled: bool = True


@dataclass(frozen=True, kw_only=True)
class Plot:
    title: str
    x_title: str
    points: Sequence[Point]
    lines: Sequence[Sequence[tuple[float, float]]] = ()
    x_ticks: Sequence[float] = ()
    """Computed from `points` if empty."""
    y_includes_zero: bool = False

    def get_file_name(self, section_title: str) -> str:
        return f"{compute_digest([section_title, self.title, self.x_title])[:12]}.svg"

    def render_svg(self) -> str:
        x_logs = [log10(point.x) for point in self.points]
        margin = max(0.08 * (max(x_logs) - min(x_logs)), 0.12)
        min_log, max_log = min(x_logs) - margin, max(x_logs) + margin
        x_ticks = self.x_ticks or _compute_log_ticks(min_log, max_log)
        y_values = [y for point in self.points for y in (point.y, *(point.interval or ()))]
        if self.y_includes_zero:
            y_values.append(0)
        y_ticks = _compute_linear_ticks(y_values)

        def scale_x(x: float) -> float:
            return round(_LEFT + (log10(x) - min_log) / (max_log - min_log) * (_RIGHT - _LEFT), 1)

        def scale_y(y: float) -> float:
            return round(_BOTTOM - (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]) * (_BOTTOM - _TOP), 1)

        positions = [(scale_x(point.x), scale_y(point.y)) for point in self.points]
        return render_template(
            "plot.svg",
            plot=self,
            size=(_WIDTH, _HEIGHT),
            frame=(_LEFT, _RIGHT, _TOP, _BOTTOM),
            x_ticks=[(scale_x(tick), f"{tick:,g}") for tick in x_ticks],
            y_ticks=[(scale_y(tick), f"{tick:,g}") for tick in y_ticks],
            lines=[" ".join(f"{scale_x(x)},{scale_y(y)}" for x, y in line) for line in self.lines],
            markers=[
                (point, position, list(map(scale_y, point.interval or ())))
                for point, position in zip(self.points, positions, strict=True)
            ],
            labels=list(_position_labels(self.points, positions)),
        )


def _compute_linear_ticks(values: list[float]) -> list[float]:
    value_range = (max(values) - min(values)) or 1
    unit = 10.0 ** floor(log10(value_range / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if value_range / (unit * factor) <= 6)
    first_index = floor(min(values) / step)
    last_index = max(ceil(max(values) / step), first_index + 1)
    return [round(step * index, 9) for index in range(first_index, last_index + 1)]


def _compute_log_ticks(min_log: float, max_log: float) -> list[float]:
    """Return the sparsest series with at least three ticks between `10**min_log` and `10**max_log`."""
    powers = range(floor(min_log), ceil(max_log) + 1)
    for factors in ((1,), (1, 2, 5), (1, 1.5, 2, 3, 4, 5, 6, 8)):
        candidates = [factor * 10.0**power for power in powers for factor in factors]
        ticks = [tick for tick in candidates if min_log <= log10(tick) <= max_log]
        if len(ticks) >= 3:
            break
    return ticks


def _position_labels(
    points: Sequence[Point], positions: list[tuple[float, float]]
) -> Iterator[dict[str, Any]]:
    """Yield a label for each point that has free space next to it. Highlighted points take priority."""
    occupied_boxes: list[Box] = [(x - 4, y - 4, x + 4, y + 4) for x, y in positions]
    labelled = [pair for pair in zip(points, positions, strict=True) if pair[0].is_labelled]
    for point, (x, y) in sorted(labelled, key=lambda pair: not pair[0].is_highlighted)[:_MAX_LABEL_COUNT]:
        text = point.name
        if not text:
            continue
        if len(text) > _MAX_LABEL_LENGTH:
            text = f"{text[: _MAX_LABEL_LENGTH - 1]}…"
        width = len(text) * _CHARACTER_WIDTH
        for y_offset, anchor in product((-7, 7, 0), ("start", "end")):
            anchor_x = x + 6 if anchor == "start" else x - 6
            left = anchor_x if anchor == "start" else anchor_x - width
            center_y = y + y_offset
            box = left, center_y - _LINE_HEIGHT / 2, left + width, center_y + _LINE_HEIGHT / 2
            is_inside = left >= _LEFT and left + width <= _WIDTH
            if is_inside and not any(_has_overlap(box, occupied_box) for occupied_box in occupied_boxes):
                occupied_boxes.append(box)
                yield {"text": text, "x": round(anchor_x, 1), "y": round(center_y + 4, 1), "anchor": anchor}
                break


def _has_overlap(first: Box, second: Box) -> bool:
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]
