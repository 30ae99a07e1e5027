"""Evaluates time and memory against the base and the budgets, with the sequential test's stopping rule."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from statistics import median

import numpy as np

from nlpbench.gate.interleaving import Round
from nlpbench.gate.statistics import (
    SequentialTest,
    estimate_log_time_ratio,
    estimate_mean,
    estimate_mean_difference,
)
from nlpbench.gate.verdicts import Aspect, Finding, classify_change, format_tolerance
from nlpbench.records.schema import MODES, Mode
from nlpbench.stats.quantiles import compute_percentile
from nlpbench.suite.schema import CheckConfig

# The overhead of reading the clock and calling an adapter. A smaller change per document is not measurable.
_RESOLUTION_MS = 0.001
# Keeps `expm1` finite for a very wide interval.
_MAX_LOG_RATIO = 50


@dataclass(frozen=True)
class Cost:
    """A time or memory measure."""

    aspect: Aspect
    unit: str
    get_value: Callable[[Round], float | None]
    _: KW_ONLY
    mode: Mode | None = None
    """Set if the sides' times can be paired by time slice."""


def _create_mean_time_cost(mode: Mode) -> Cost:
    return Cost("time", "ms", lambda round_: round_.compute_ms_per_document(mode), mode=mode)


def _create_latency_percentile_cost(percentile: int) -> Cost:
    return Cost("time", "ms", lambda round_: compute_percentile(round_.latency_call_ns, percentile) / 1e6)


_COSTS = {
    "latency": _create_mean_time_cost("latency"),
    "batched": _create_mean_time_cost("batched"),
    "latency_p50": _create_latency_percentile_cost(50),
    "latency_p95": _create_latency_percentile_cost(95),
    "ram": Cost("memory", "MB", lambda round_: round_.ram_bytes / 1e6),
    "gpu_memory": Cost("memory", "MB", lambda round_: round_.gpu_bytes and round_.gpu_bytes / 1e6),
}


def list_compared_costs(aspects: Collection[Aspect], device: str) -> list[str]:
    """Return the names of the costs that are compared with the base. The others only have budgets."""
    names: list[str] = [*MODES, "ram"]
    if device == "cuda":
        names.append("gpu_memory")
    return [name for name in names if _COSTS[name].aspect in aspects]


def select_cost_budgets(budgets: Mapping[str, float], aspects: Collection[Aspect]) -> dict[str, float]:
    """Return the `budgets` that limit a cost, by its name: `max_latency_p95_ms` becomes `latency_p95`."""
    limits = {key.removeprefix("max_").rpartition("_")[0]: limit for key, limit in budgets.items()}
    return {
        name: limit for name, limit in limits.items() if name in _COSTS and _COSTS[name].aspect in aspects
    }


def _convert_to_percent(log_ratio: float) -> float:
    return float(100 * np.expm1(min(log_ratio, _MAX_LOG_RATIO)))


@dataclass(frozen=True, kw_only=True)
class CostEvaluator:
    config: CheckConfig
    sequential_test: SequentialTest
    compared_costs: Sequence[str]
    budgets: Mapping[str, float] = field(default_factory=dict)
    is_paired: bool = True
    """False if the base's rounds are the runs of a stored record."""

    def evaluate_rounds(
        self, interim_rounds: Iterator[tuple[Sequence[Round], Sequence[Round]]]
    ) -> list[Finding]:
        """Consume `interim_rounds` until a measure regresses or none is undecided.

        Each item has the base's and the head's rounds so far. Any verdict other than "undecided" is final.
        """
        findings: dict[str, Finding] = {}
        for base, head in interim_rounds:
            interim_findings = [self._compare_with_base(name, base, head) for name in self.compared_costs]
            interim_findings += [self._compare_with_budget(name, head) for name in self.budgets]
            for finding in interim_findings:
                if finding.measure not in findings or findings[finding.measure].verdict == "undecided":
                    findings[finding.measure] = finding
            verdicts = {finding.verdict for finding in findings.values()}
            if "regression" in verdicts or "undecided" not in verdicts:
                break
        return list(findings.values())

    def _compare_with_base(self, name: str, base: Sequence[Round], head: Sequence[Round]) -> Finding:
        cost = _COSTS[name]
        base_values = [cost.get_value(round_) or 0 for round_ in base]
        head_values = [cost.get_value(round_) or 0 for round_ in head]
        if not all([*base_values, *head_values]):
            return Finding(name, "skipped", reason=f"The measure {name} is not available on this machine.")
        if not self.is_paired:
            estimate = estimate_mean_difference(np.log(base_values), np.log(head_values), allows_drift=True)
        elif mode := cost.mode:
            estimate = estimate_log_time_ratio(
                np.array([round_.slice_ns[mode] for round_ in base], float),
                np.array([round_.slice_ns[mode] for round_ in head], float),
            )
        else:
            estimate = estimate_mean(np.log(np.divide(head_values, base_values)))
        base_median = median(base_values)
        tolerance = self.config.memory_tolerance
        reason = None
        if cost.aspect == "time":
            tolerance = max(self.config.time_tolerance, 100 * _RESOLUTION_MS / base_median)
            if tolerance > self.config.time_tolerance:
                reason = (
                    f"The limit of {name} is {format_tolerance(tolerance)}%, not the tolerance of "
                    f"{self.config.time_tolerance:g}%: that is {_RESOLUTION_MS * 1000:g} µs per document, "
                    "the smallest change that can be measured."
                )
        change = _convert_to_percent(estimate.value)
        lower, upper = map(_convert_to_percent, self.sequential_test.compute_interval(estimate))
        return Finding(
            name,
            classify_change(change, (lower, upper), tolerance),
            unit=cost.unit,
            base=base_median,
            head=median(head_values),
            change=change,
            interval=(lower, upper),
            tolerance=tolerance,
            reason=reason,
        )

    def _compare_with_budget(self, name: str, head: Sequence[Round]) -> Finding:
        cost = _COSTS[name]
        limit = self.budgets[name]
        log_values = np.log([cost.get_value(round_) or 0 for round_ in head])
        estimate = estimate_mean(log_values - np.log(limit))
        verdict = classify_change(estimate.value, self.sequential_test.compute_interval(estimate), 0)
        return Finding(
            f"{name} budget",
            "pass" if verdict == "improvement" else verdict,
            unit=cost.unit,
            head=float(np.exp(log_values.mean())),
            budget=limit,
        )
