"""Prints the leaderboard in the terminal."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nlpbench.console.output import create_plain_console
from nlpbench.records.schema import Record
from nlpbench.reports.leaderboard.columns import build_columns
from nlpbench.reports.leaderboard.sections import (
    build_corpus_admonitions,
    build_detail_blocks,
    build_main_table,
)
from nlpbench.reports.rankings import Ranking
from nlpbench.reports.render.blocks import BulletList, Section, Table
from nlpbench.reports.render.terminal import print_sections, wrap_heading

_COLUMN_GAP = 2


def _compute_table_width(table: Table) -> int:
    columns = zip(map(wrap_heading, table.headings), *table.rows, strict=True)
    widths = [max(map(len, "\n".join(column).splitlines())) for column in columns]
    return sum(widths) + _COLUMN_GAP * (len(widths) - 1)


def _build_section(ranking: Ranking, max_width: int, reused_records: Sequence[Record]) -> Section:
    """Omit the optional columns if the table exceeds `max_width`. The report files always include them."""
    columns = build_columns(ranking)
    table = build_main_table(ranking.entries, columns)
    if _compute_table_width(table) > max_width:
        table = build_main_table(ranking.entries, [column for column in columns if not column.is_optional])
    labels_by_date = defaultdict(list)
    for entry in ranking.measured:
        if any(entry.record is record for record in reused_records):
            labels_by_date[entry.record.created[:10]].append(entry.label)
    reuse_notes = [
        f"{', '.join(labels)}: reused from {date}. --force measures again."
        for date, labels in labels_by_date.items()
    ]
    blocks = [
        *build_corpus_admonitions(ranking),
        table,
        BulletList(reuse_notes),
        *build_detail_blocks(ranking, include_published=False),
    ]
    return Section(ranking.title, blocks)


def print_leaderboard(rankings: Iterable[Ranking], reused_records: Sequence[Record] = ()) -> None:
    max_width = create_plain_console().width
    print_sections(_build_section(ranking, max_width, reused_records) for ranking in rankings)
