"""Builds the leaderboard's tables across corpora: a row for each system and a column for each corpus.

The layout follows Müller's thesis.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from nlpbench.reports.formatting import MISSING_VALUE, format_count, format_megabytes, format_significant
from nlpbench.reports.rankings import Entry, Ranking
from nlpbench.reports.render.blocks import Admonition, Block, BulletList, Section, Table
from nlpbench.tasks.units import DOCUMENT_UNITS

_CELL_FORMATTERS: dict[str, Callable[[Entry], str]] = {
    "Score": lambda entry: entry.format_score(entry.row.score),
    "Batched ms per document": lambda entry: format_significant(entry.row.batched_ms),
    "Peak RAM in MB": lambda entry: format_megabytes(entry.row.peak_ram_bytes),
}
"""One table for each, keyed by its caption."""


def _get_short_title(ranking: Ranking, rankings: Sequence[Ranking]) -> str:
    """Return the corpus and split of `ranking`, or its full title if several `rankings` share them."""
    row = ranking.measured[0].row
    splits = [(candidate.measured[0].row.corpus, candidate.measured[0].row.split) for candidate in rankings]
    if splits.count((row.corpus, row.split)) > 1:
        return ranking.title
    return row.corpus if row.split == "test" else f"{row.corpus} {row.split}"


def _describe_corpus(ranking: Ranking) -> str:
    row = ranking.measured[0].row
    sentences = [f"{format_count(row.documents, row.document)}."]
    training_corpora = {entry.record.trained_on.name for entry in ranking.measured if entry.record.trained_on}
    if training_corpora:
        sentences.append(f"Systems were trained on {', '.join(sorted(training_corpora))}.")
    sentences += dict.fromkeys(entry.row.corpus_note for entry in ranking.measured if entry.row.corpus_note)
    return " ".join(sentences)


def _build_machine_admonitions(rankings: Sequence[Ranking], titles: Sequence[str]) -> list[Block]:
    """Name the machines if they differ, since readers assume that times in one table are comparable."""
    titles_by_machine = defaultdict(list)
    for title, ranking in zip(titles, rankings, strict=True):
        for machine in dict.fromkeys(entry.row.machine for entry in ranking.measured):
            titles_by_machine[machine].append(title)
    if len(titles_by_machine) < 2:
        return []
    machines = " ".join(
        f"{', '.join(machine_titles)}: {machine}." for machine, machine_titles in titles_by_machine.items()
    )
    return [Admonition(f"Time and RAM come from different machines. {machines}")]


def _build_overview_blocks(rankings: Sequence[Ranking]) -> list[Block]:
    titles = [_get_short_title(ranking, rankings) for ranking in rankings]
    titled_rankings = list(zip(titles, rankings, strict=True))
    columns = [{entry.label: entry for entry in ranking.measured} for ranking in rankings]
    labels = sorted({label for column in columns for label in column})
    blocks = _build_machine_admonitions(rankings, titles)
    for caption, format_cell in _CELL_FORMATTERS.items():
        headings = [
            f"{title}, {ranking.score_name}" if caption == "Score" else title
            for title, ranking in titled_rankings
        ]
        rows = [
            [label, *(format_cell(column[label]) if label in column else MISSING_VALUE for column in columns)]
            for label in labels
        ]
        blocks.append(Table(headings=["System", *headings], rows=rows, caption=caption))
    blocks.append(BulletList([f"{title}: {_describe_corpus(ranking)}" for title, ranking in titled_rankings]))
    return blocks


def build_overview_sections(rankings: Sequence[Ranking]) -> Iterator[Section]:
    """Yield a section for each document unit that at least two of `rankings` share."""
    for unit_name, task_title in DOCUMENT_UNITS.values():
        unit_rankings = [
            ranking
            for ranking in rankings
            if ranking.measured and ranking.measured[0].row.document == unit_name
        ]
        if len(unit_rankings) >= 2:
            yield Section(f"{task_title} across corpora", _build_overview_blocks(unit_rankings))
