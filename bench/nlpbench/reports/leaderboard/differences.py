"""Computes and tabulates the score difference between two systems, with its interval and p-value."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nlpbench.reports.formatting import MISSING_VALUE, format_score
from nlpbench.reports.rankings import Entry, Ranking
from nlpbench.reports.render.blocks import Table
from nlpbench_corpora.errors import InputError, format_suggestion


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The fields are the keys of `nlpbench compare --json`."""

    corpus: str
    split: str
    metric: str
    first: str
    second: str
    first_score: float
    second_score: float
    difference: float
    interval: tuple[float, float] | None
    p_value: float | None
    seeds: tuple[int, int]
    higher_is_better: bool
    decimals: int


def _compare_entries(ranking: Ranking, first: Entry, second: Entry) -> Comparison:
    assert ranking.paired
    difference = ranking.paired.compute_difference(
        ranking.measured.index(first), ranking.measured.index(second)
    )
    return Comparison(
        corpus=first.row.corpus,
        split=first.row.split,
        metric=ranking.score_name,
        first=first.label,
        second=second.label,
        first_score=first.score,
        second_score=second.score,
        difference=difference.value,
        interval=difference.interval,
        p_value=difference.p_value,
        seeds=(len(first.result.seeds), len(second.result.seeds)),
        higher_is_better=ranking.higher_is_better,
        decimals=first.metric_infos[0].decimals,
    )


def compare_systems(rankings: Iterable[Ranking], first: str, second: str) -> list[Comparison]:
    """Compare `first` with `second` in each ranking that has both.

    Each is an entry's label, or a system name, which selects that system's best entry.
    """
    comparisons = []
    names: set[str] = set()
    for ranking in rankings:
        entries_by_name = {entry.row.system: entry for entry in reversed(ranking.measured)}
        entries_by_name |= {entry.label: entry for entry in ranking.measured}
        names.update(entries_by_name)
        if first in entries_by_name and second in entries_by_name:
            comparisons.append(_compare_entries(ranking, entries_by_name[first], entries_by_name[second]))
    for name in (first, second):
        if name not in names:
            raise InputError(f"No ranked score for the system {name!r}. {format_suggestion(name, names)}")
    if not comparisons:
        raise InputError(
            f"{first} and {second} were never scored on the same documents by the same metric. "
            "Run both on one corpus."
        )
    return comparisons


def compute_tagger_effects(ranking: Ranking) -> list[Comparison]:
    """Compare each entry that has a tagger with the entries that differ only by having none."""

    def get_configuration(entry: Entry) -> object:
        system = entry.record.system
        row = entry.row
        return system.adapter, system.options, row.trained_on, row.device, row.threads, row.batch_size

    return [
        _compare_entries(ranking, tagged, untagged)
        for tagged in ranking.measured
        if tagged.record.tagger
        for untagged in ranking.measured
        if not untagged.record.tagger and get_configuration(untagged) == get_configuration(tagged)
    ]


def _format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return MISSING_VALUE
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _format_comparison(comparison: Comparison) -> list[str]:
    decimals = comparison.decimals
    interval = comparison.interval
    return [
        comparison.first,
        comparison.second,
        format_score(comparison.first_score, decimals),
        format_score(comparison.second_score, decimals),
        f"{comparison.difference:+.{decimals}f}",
        f"[{interval[0]:+.{decimals}f}, {interval[1]:+.{decimals}f}]" if interval else MISSING_VALUE,
        _format_p_value(comparison.p_value),
        "{} and {}".format(*comparison.seeds),
    ]


def build_comparison_table(comparisons: Sequence[Comparison], caption: str = "") -> Table:
    if not all(comparison.higher_is_better for comparison in comparisons):
        caption = f"{caption} Lower is better, so a negative difference favours A.".lstrip()
    return Table(
        headings=["A", "B", "A's score", "B's score", "A − B", "95% interval", "p", "Seeds"],
        rows=list(map(_format_comparison, comparisons)),
        caption=caption,
        text_column_count=2,
    )
