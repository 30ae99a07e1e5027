"""Finds a ranking's most accurate, fastest and smallest systems, and plots their trade-offs."""

from collections.abc import Callable
from dataclasses import dataclass

from nlpbench.reports.formatting import format_significant
from nlpbench.reports.rankings import Entry, Ranking
from nlpbench.reports.render.plots import Plot, Point
from nlpbench.reports.rows import Row

_MAX_LISTED_LABELS = 3


@dataclass(frozen=True, kw_only=True)
class Highlight:
    title: str
    system: str
    value: str
    note: str


def _get_batched_ms(row: Row) -> float:
    return row.batched_ms or 1e-9


def _get_ram_mb(row: Row) -> float:
    return (row.peak_ram_bytes or 1) / 1e6


def _join_labels(entries: list[Entry]) -> str:
    labels = ", ".join(entry.label for entry in entries[:_MAX_LISTED_LABELS])
    omitted_count = len(entries) - _MAX_LISTED_LABELS
    return f"{labels} and {omitted_count} more" if omitted_count > 0 else labels


def _has_comparable_costs(ranking: Ranking) -> bool:
    return len(ranking.timed) >= 2 and ranking.has_single_machine


def _describe_trade_off(
    ranking: Ranking, entry: Entry, *, get_cost: Callable[[Row], float], relation: str
) -> str:
    """Compare `entry` with the best-scoring timed entry. `relation` follows the cost ratio in the text."""
    best = ranking.timed[0]
    if entry is best:
        extreme = "highest" if ranking.higher_is_better else "lowest"
        qualifier = "" if best is ranking.measured[0] else " of those with a time"
        return f"It also has the {extreme} score{qualifier}."
    ratio = get_cost(best.row) / get_cost(entry.row)
    decimals = 1 if ratio < 10 else 0
    comparison = f"{ratio:,.{decimals}f}× {relation}" if ratio >= 1.05 else "Within 5% of"
    loss = best.format_score(best.oriented_score - entry.oriented_score)
    return f"{comparison} {best.label}, for {loss} points {'less' if ranking.higher_is_better else 'more'}."


def _build_score_highlight(ranking: Ranking) -> Highlight:
    best = ranking.measured[0]
    competitors = {
        index: entry for index, entry in enumerate(ranking.measured) if entry.row.system != best.row.system
    }
    paired = ranking.paired
    title = "Most accurate" if ranking.higher_is_better else "Lowest score"
    if not (paired and paired.is_testable):
        title = "Highest score" if ranking.higher_is_better else "Lowest score"
        note = "There are too few documents to rank."
    elif tied := [
        entry for index, entry in competitors.items() if not paired.is_significantly_better[0, index]
    ]:
        note = f"It cannot be separated from {_join_labels(tied)}."
    elif competitors:
        second = competitors[min(competitors)]
        margin = best.format_score(best.oriented_score - second.oriented_score)
        note = f"{margin} points {'above' if ranking.higher_is_better else 'below'} {second.label}."
    else:
        note = "It is the only system."
    value = f"{ranking.score_name} {best.format_score(best.score)}"
    return Highlight(title=title, system=best.label, value=value, note=note)


def _build_speed_highlight(ranking: Ranking) -> Highlight:
    fastest = ranking.get_pareto_front(_get_batched_ms)[0]
    note = _describe_trade_off(ranking, fastest, get_cost=_get_batched_ms, relation="as fast as")
    upper_bound = fastest.row.batched_ms_high or 0
    overlapping = [
        entry
        for entry in ranking.timed
        if entry is not fastest and (entry.row.batched_ms_low or upper_bound) < upper_bound
    ]
    if overlapping:
        note += f" Its interval overlaps that of {_join_labels(overlapping)}."
    value = f"{format_significant(fastest.row.batched_ms)} ms/{fastest.row.document}"
    return Highlight(title="Fastest", system=fastest.label, value=value, note=note)


def _build_memory_highlight(ranking: Ranking) -> Highlight:
    smallest = ranking.get_pareto_front(_get_ram_mb)[0]
    return Highlight(
        title="Smallest",
        system=smallest.label,
        value=f"{_get_ram_mb(smallest.row):,.0f} MB",
        note=_describe_trade_off(ranking, smallest, get_cost=_get_ram_mb, relation="smaller than"),
    )


def build_highlights(ranking: Ranking) -> list[Highlight]:
    if len(ranking.measured) < 2:
        return []
    highlights = [_build_score_highlight(ranking)]
    if _has_comparable_costs(ranking):
        highlights += [_build_speed_highlight(ranking), _build_memory_highlight(ranking)]
    return highlights


def build_trade_off_plots(ranking: Ranking) -> list[Plot]:
    if not _has_comparable_costs(ranking):
        return []
    cost_getters = {
        f"Batched ms per {ranking.measured[0].row.document}": _get_batched_ms,
        "Peak RAM in MB": _get_ram_mb,
    }
    plots = []
    for cost_name, get_cost in cost_getters.items():
        pareto_front = ranking.get_pareto_front(get_cost)
        points = [
            Point(
                x=get_cost(entry.row),
                y=entry.score,
                name=entry.label,
                is_highlighted=entry in pareto_front,
                interval=entry.result.headline.interval,
            )
            for entry in ranking.timed
        ]
        # At each entry's cost, the line steps from the previous entry's score to this entry's.
        step_line = [
            (get_cost(entry.row), step_entry.score)
            for index, entry in enumerate(pareto_front)
            for step_entry in pareto_front[max(index - 1, 0) : index + 1]
        ]
        plots.append(
            Plot(
                title=f"{ranking.score_name}, with the Pareto front",
                x_title=f"{cost_name} (log scale)",
                points=points,
                lines=[step_line],
            )
        )
    return plots
