"""Selects and formats the columns of a ranking's main table."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from nlpbench.metrics.scores import MetricInfo, ScoreColumn
from nlpbench.reports.formatting import (
    MISSING_VALUE,
    format_megabytes,
    format_score,
    format_significant,
    format_with_margin,
)
from nlpbench.reports.rankings import Entry, Ranking
from nlpbench.reports.rows import Row


@dataclass(frozen=True, kw_only=True)
class Column:
    heading: str
    field: str
    """The `Row` field that the column is sorted by."""
    format_cell: Callable[[Entry], str]
    higher_is_better: bool = False
    is_optional: bool = False
    """Whether a narrow terminal or viewport omits the column."""


def _format_heading(name: str, *, higher_is_better: bool) -> str:
    return name if higher_is_better else f"{name} (lower is better)"


def _get_interval(row: Row, field: str) -> tuple[float, float] | None:
    low, high = row.get_value(f"{field}_low"), row.get_value(f"{field}_high")
    return None if low is None else (low, high)


def _format_headline(entry: Entry) -> str:
    row = entry.row
    if row.status != "ok":
        return row.status if row.score is None else f"{entry.format_score(row.score)} ({row.status})"
    return entry.format_score(row.score, _get_interval(row, "score"))


def _format_rank(entry: Entry) -> str:
    row = entry.row
    return str(row.rank or MISSING_VALUE) if row.rank == row.worst_rank else f"{row.rank}–{row.worst_rank}"


def _format_gpu_memory(entry: Entry) -> str:
    row = entry.row
    if row.peak_gpu_bytes is None and row.gpu_allocator_bytes:
        return f"{format_megabytes(row.gpu_allocator_bytes)} (allocator)"
    return format_megabytes(row.peak_gpu_bytes)


def _format_ram(entry: Entry) -> str:
    return format_megabytes(entry.row.peak_ram_bytes)


def build_metric_columns(
    rows: Sequence[Row], score_columns: Iterable[tuple[MetricInfo, ScoreColumn]], *, is_optional: bool
) -> list[Column]:
    """Return a column for each field of `score_columns`, unless it is empty or a duplicate in all `rows`."""

    def build_column(info: MetricInfo, column: ScoreColumn) -> Column:
        def format_cell(entry: Entry) -> str:
            interval = _get_interval(entry.row, column.field) if column.has_interval else None
            return format_score(entry.row.get_value(column.field), info.decimals, interval)

        return Column(
            heading=_format_heading(column.heading, higher_is_better=info.higher_is_better),
            field=column.field,
            format_cell=format_cell,
            higher_is_better=info.higher_is_better,
            is_optional=is_optional,
        )

    columns: dict[str, Column] = {}
    for info, column in score_columns:
        if column.field not in columns and any(
            row.get_value(column.field) not in (None, row.get_value(column.duplicate_of or ""))
            for row in rows
        ):
            columns[column.field] = build_column(info, column)
    return list(columns.values())


def build_number_column(heading: str, field: str, *, is_optional: bool = False) -> Column:
    def format_cell(entry: Entry) -> str:
        return format_significant(getattr(entry.row, field))

    return Column(heading=heading, field=field, format_cell=format_cell, is_optional=is_optional)


def _build_text_column(heading: str, field: str, *, is_optional: bool = False) -> Column:
    def format_cell(entry: Entry) -> str:
        return getattr(entry.row, field) or MISSING_VALUE

    return Column(heading=heading, field=field, format_cell=format_cell, is_optional=is_optional)


def _build_time_column(heading: str, field: str) -> Column:
    def format_cell(entry: Entry) -> str:
        return format_with_margin(*(getattr(entry.row, field + suffix) for suffix in ("", "_low", "_high")))

    return Column(heading=heading, field=field, format_cell=format_cell)


def build_columns(ranking: Ranking) -> list[Column]:
    rows = [entry.row for entry in ranking.measured]
    system_column = Column(heading="System", field="system", format_cell=lambda entry: entry.label)
    score_column = Column(
        heading=_format_heading(ranking.score_name, higher_is_better=ranking.higher_is_better),
        field="score",
        format_cell=_format_headline,
        higher_is_better=ranking.higher_is_better,
    )
    if not rows:
        return [system_column, score_column]
    columns = [Column(heading="Rank", field="rank", format_cell=_format_rank), system_column]
    if any(row.embeddings for row in rows):
        columns.append(_build_text_column("Embeddings", "embeddings", is_optional=True))
    columns.append(score_column)
    headline = ranking.measured[0].metric_infos[0]
    headline_columns = [(headline, column) for column in headline.headline_columns]
    columns += build_metric_columns(rows, headline_columns, is_optional=True)
    secondary_infos = dict.fromkeys(info for entry in ranking.measured for info in entry.metric_infos[1:])
    secondary_columns = [(info, column) for info in secondary_infos for column in info.secondary_columns]
    columns += build_metric_columns(rows, secondary_columns, is_optional=False)
    document_unit = rows[0].document
    columns += [
        _build_time_column(f"Single ms/{document_unit}", "latency_ms"),
        _build_time_column(f"Batched ms/{document_unit}", "batched_ms"),
        build_number_column("Load ms", "load_ms", is_optional=True),
        Column(heading="RAM MB", field="peak_ram_bytes", format_cell=_format_ram),
    ]
    if any(row.device == "cuda" for row in rows):
        columns += [
            Column(heading="GPU MB", field="peak_gpu_bytes", format_cell=_format_gpu_memory),
            build_number_column(f"J/{document_unit}", "gpu_joules"),
        ]
    if any(entry.record.trained_on for entry in ranking.measured):
        columns.append(_build_text_column("Trained on", "trained_on"))
    return columns
