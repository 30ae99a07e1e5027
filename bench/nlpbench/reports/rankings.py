"""Groups rows into rankings by test split, split fingerprint and metric signature."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from nlpbench.metrics.scores import MetricInfo
from nlpbench.records.schema import MetricResult, Record
from nlpbench.reports.formatting import MISSING_VALUE, format_count, format_score
from nlpbench.reports.rows import Row, build_row
from nlpbench.scoring.record_comparison import compare_results, get_metric_info
from nlpbench.stats.paired import PairedScores


@dataclass(frozen=True, eq=False)
class Entry:
    """A record, and its row for one test split."""

    record: Record
    row: Row

    @cached_property
    def label(self) -> str:
        settings = self.record.settings
        swept_labels = {
            "threads": format_count(settings.threads, "thread"),
            "batch_size": f"batch {settings.batch_size}",
        }
        details = [] if self.row.device == "cpu" else [self.row.device]
        details += [swept_labels[key] for key in self.record.swept]
        return self.row.system + (f" ({', '.join(details)})" if details else "")

    @property
    def result(self) -> MetricResult:
        return self.record.quality[self.row.split].metrics[0]

    @property
    def score(self) -> float:
        return self.row.score or 0.0

    @cached_property
    def metric_infos(self) -> list[MetricInfo]:
        """The headline metric first. Empty if the cell was not scored."""
        quality = self.record.quality.get(self.row.split)
        return list(map(get_metric_info, quality.metrics)) if quality else []

    @property
    def oriented_score(self) -> float:
        """The score, negated if lower is better."""
        return self.score * self.metric_infos[0].sign if self.metric_infos else 0.0

    def format_score(self, value: float | None, interval: tuple[float, float] | None = None) -> str:
        """Format `value` with the decimals of the headline metric."""
        return (
            format_score(value, self.metric_infos[0].decimals, interval)
            if self.metric_infos
            else MISSING_VALUE
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking:
    title: str
    measured: list[Entry]
    """The entries whose status is "ok", sorted with the best score first."""
    unmeasured: list[Entry]
    paired: PairedScores | None

    @property
    def entries(self) -> list[Entry]:
        return self.measured + self.unmeasured

    @property
    def timed(self) -> list[Entry]:
        return [entry for entry in self.measured if entry.record.timing]

    @property
    def has_single_machine(self) -> bool:
        """Whether times are comparable: all have one CPU and core count. GPUs and interpreters may differ."""
        machines = (entry.record.machine for entry in self.timed)
        return len({(machine.cpu, machine.usable_cores) for machine in machines}) == 1

    @property
    def score_name(self) -> str:
        return self.measured[0].metric_infos[0].title if self.measured else "Score"

    @property
    def higher_is_better(self) -> bool:
        return not self.measured or self.measured[0].metric_infos[0].higher_is_better

    def get_pareto_front(self, get_cost: Callable[[Row], float | None]) -> list[Entry]:
        """Return the timed entries that are Pareto-optimal in score and cost, by ascending cost."""
        front: list[Entry] = []
        for entry in sorted(self.timed, key=lambda entry: (get_cost(entry.row) or 0, -entry.oriented_score)):
            if not front or entry.oriented_score > front[-1].oriented_score:
                front.append(entry)
        return front


def _get_sort_key(entry: Entry) -> tuple[Any, ...]:
    row = entry.row
    return (
        row.corpus,
        row.split != "test",
        row.status != "ok",
        -entry.oriented_score,
        row.system,
        row.device,
        row.threads,
        row.batch_size,
    )


def _build_ranking(entries: list[Entry], *, disambiguate_title: bool) -> Ranking:
    """`entries` are in the order of `_get_sort_key`, which puts the measured entries first."""
    measured = [entry for entry in entries if entry.row.status == "ok"]
    paired = compare_results([entry.result for entry in measured]) if measured else None
    ranks = [rank or (None, None) for rank in (paired.compute_ranks() if paired else ())]
    ranked = [
        Entry(entry.record, replace(entry.row, rank=best, worst_rank=worst))
        for entry, (best, worst) in zip(measured, ranks, strict=True)
    ]
    corpus = entries[0].record.corpus
    row = entries[0].row
    title = f"{corpus.name}, {row.split}"
    if corpus.fields:
        title += " ({} → {})".format(*corpus.fields)
    if disambiguate_title:
        title += f", copy {(row.fingerprint or '')[:8]}, {row.signature}"
    return Ranking(title=title, measured=ranked, unmeasured=entries[len(measured) :], paired=paired)


def build_rankings(records: Iterable[Record]) -> list[Ranking]:
    """Entries whose status is not "ok" are listed in the first ranking of their test split."""
    entries = (
        Entry(record, build_row(record, split)) for record in records for split in record.corpus.test_splits
    )
    groups = defaultdict(list)
    first_variants: dict[tuple[str, str], object] = {}
    for entry in sorted(entries, key=_get_sort_key):
        row = entry.row
        variant = row.fingerprint, re.sub(r"\|seeds:\d+", "", row.signature or "")
        first_variant = first_variants.setdefault((row.corpus, row.split), variant)
        groups[row.corpus, row.split, variant if row.status == "ok" else first_variant].append(entry)
    variant_counts = Counter((corpus, split) for corpus, split, _ in groups)
    return [
        _build_ranking(group, disambiguate_title=variant_counts[corpus, split] > 1)
        for (corpus, split, _), group in groups.items()
    ]


def list_rows(rankings: Iterable[Ranking]) -> list[Row]:
    return [entry.row for ranking in rankings for entry in ranking.entries]
