"""Builds the leaderboard's section for one ranking: the main table, notes, plots and detail tables."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from nlpbench.reports.formatting import format_count
from nlpbench.reports.hardware.scaling import build_scaling_blocks
from nlpbench.reports.leaderboard.columns import Column, build_columns, build_metric_columns
from nlpbench.reports.leaderboard.differences import build_comparison_table, compute_tagger_effects
from nlpbench.reports.leaderboard.highlights import build_highlights, build_trade_off_plots
from nlpbench.reports.leaderboard.published_scores import build_published_table
from nlpbench.reports.rankings import Entry, Ranking
from nlpbench.reports.render.blocks import Admonition, Block, BulletList, Footnote, Section, Table
from nlpbench.reports.rows import Row, list_corpus_notes


def build_corpus_admonitions(ranking: Ranking) -> list[Block]:
    """Return an admonition if the measured copy of the corpus differs from its release."""
    notes = dict.fromkeys(
        note for entry in ranking.entries for note in list_corpus_notes(entry.record.corpus)
    )
    return [Admonition(" ".join(notes))] if notes else []


def build_main_table(entries: Sequence[Entry], columns: Sequence[Column]) -> Table:
    return Table(
        headings=[column.heading for column in columns],
        rows=[[column.format_cell(entry) for column in columns] for entry in entries],
        text_column_count=sum(column.field in ("rank", "system", "embeddings") for column in columns),
    )


def _build_metric_details(ranking: Ranking) -> Table | None:
    infos = dict.fromkeys(info for entry in ranking.measured for info in entry.metric_infos)
    captions = dict.fromkeys(info.detail_caption for info in infos if info.detail_caption)
    if not captions:
        return None
    captioned_first = sorted(infos, key=lambda info: not info.detail_caption)
    columns = build_metric_columns(
        [entry.row for entry in ranking.measured],
        [(info, column) for info in captioned_first for column in info.detail_columns],
        is_optional=True,
    )
    return Table(
        headings=["System", *(column.heading for column in columns)],
        rows=[
            [entry.label, *(column.format_cell(entry) for column in columns)] for entry in ranking.measured
        ],
        caption=" ".join(captions),
        is_collapsed=True,
    )


def _build_entry_notes(ranking: Ranking) -> BulletList | None:
    labels_by_note = defaultdict(list)
    for entry in ranking.entries:
        if reason := entry.row.reason:
            status = "failed, as expected" if entry.record.expected_failure else entry.row.status
            prefix = "" if status == "ok" else f"{status}. "
            labels_by_note[f"{prefix}{reason[0].upper()}{reason[1:]}"].append(entry.label)
        if entry.row.warnings:
            labels_by_note[entry.row.warnings].append(entry.label)
    items = [f"{', '.join(labels)}: {note}" for note, labels in labels_by_note.items()]
    return BulletList(items) if items else None


def _build_tagger_table(ranking: Ranking) -> Table | None:
    effects = compute_tagger_effects(ranking)
    caption = f"Do entities help? {ranking.score_name} with a tagger (A) and without (B)."
    return build_comparison_table(effects, caption) if effects else None


def _describe_timing_conditions(row: Row) -> str:
    if row.runs is None:
        return "not measured"
    return (
        f"median of {format_count(row.runs, 'run')} on {row.timed_documents} of the {row.timed_split} "
        f"{row.document}s, batches of {row.batch_size}, {format_count(row.threads, 'thread')}; {row.machine}"
    )


def _group_descriptions(entries: list[Entry], describe_row: Callable[[Row], str | None]) -> list[str]:
    """Return each distinct description, prefixed with its entries' labels unless all `entries` share it."""
    labels_by_description = defaultdict(list)
    for entry in entries:
        labels_by_description[describe_row(entry.row)].append(entry.label)
    return [
        f"{description}" if len(labels_by_description) == 1 else f"{', '.join(labels)}: {description}"
        for description, labels in labels_by_description.items()
    ]


def _format_signatures(row: Row) -> str:
    return ", ".join([str(row.signature), *row.extra_signatures.values()])


def _build_method_footnote(entries: list[Entry]) -> Footnote | None:
    if not entries:
        return None
    row = entries[0].row
    interval = "with a 95% interval" if row.score_low is not None else "too few for an interval or a rank"
    signatures = "; ".join(_group_descriptions(entries, _format_signatures))
    sentences = [f"Scored on {format_count(row.documents, row.document)}, {interval} ({signatures})."]
    if row.rank:
        sentences.append(
            "A system shares ranks with those that a paired bootstrap cannot separate it from, after Holm's "
            "correction."
        )
    conditions = ". ".join(_group_descriptions(entries, _describe_timing_conditions))
    sentences.append(f"Time and peak RAM: {conditions}.")
    return Footnote(" ".join(sentences))


def build_detail_blocks(ranking: Ranking, *, include_published: bool = True) -> list[Block]:
    """Return the blocks that follow the main table."""
    blocks = [
        _build_entry_notes(ranking),
        *build_trade_off_plots(ranking),
        _build_metric_details(ranking),
        _build_tagger_table(ranking),
        *build_scaling_blocks(ranking.timed),
        _build_method_footnote(ranking.measured),
        build_published_table(ranking) if include_published else None,
    ]
    return [block for block in blocks if block]


def build_ranking_section(ranking: Ranking, detail_blocks: list[Block]) -> Section:
    blocks = build_corpus_admonitions(ranking)
    highlight_items = [
        f"{highlight.title}: {highlight.system}, {highlight.value}. {highlight.note}"
        for highlight in build_highlights(ranking)
    ]
    if highlight_items:
        blocks.append(BulletList(highlight_items))
    blocks.append(build_main_table(ranking.entries, build_columns(ranking)))
    return Section(ranking.title, blocks + detail_blocks)
