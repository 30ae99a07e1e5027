"""Filters rankings by limits on time and memory, for `nlpbench report --max-*`."""

from collections.abc import Iterable, Mapping

from nlpbench.reports.leaderboard.columns import build_columns, build_number_column
from nlpbench.reports.leaderboard.sections import build_corpus_admonitions, build_main_table
from nlpbench.reports.rankings import Ranking
from nlpbench.reports.render.blocks import Section
from nlpbench.reports.rows import Row

_PERCENTILE_COLUMNS = [
    build_number_column("p50 ms", "latency_p50_ms"),
    build_number_column("p95 ms", "latency_p95_ms"),
]


def filter_rankings(
    rankings: Iterable[Ranking], limits: Mapping[str, float]
) -> tuple[list[Row], list[Section]]:
    """Return the rows within `limits`, and a section for each ranking.

    `limits` maps `Row` fields to their maximum values. Ranks are not recomputed after filtering.
    """
    rows = []
    sections = []
    for ranking in rankings:
        entries = [
            entry
            for entry in ranking.timed
            if all(getattr(entry.row, field) <= limit for field, limit in limits.items())
        ]
        rows += [entry.row for entry in entries]
        columns = [column for column in build_columns(ranking) if not column.is_optional]
        columns += [column for column in _PERCENTILE_COLUMNS if column.field in limits]
        blocks = build_corpus_admonitions(ranking)
        if entries:
            blocks += [f"Best within the limits: {entries[0].label}.", build_main_table(entries, columns)]
        else:
            blocks.append("No system is within the limits.")
        sections.append(Section(ranking.title, blocks))
    return rows, sections
