"""Estimates the gate's detection rates by timing a system against itself and injecting slowdowns."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from nlpbench.console.progress import ProgressReporter
from nlpbench.gate.baseline.sources import Revision
from nlpbench.gate.context import SideFailedError
from nlpbench.gate.costs import CostEvaluator, list_compared_costs
from nlpbench.gate.interleaving import InterleavedTimer, Round
from nlpbench.gate.statistics import SequentialTest
from nlpbench.gate.verdicts import get_worst_verdict
from nlpbench.host.errors import CellFailedError, CellSkippedError
from nlpbench.runner.cell import CellSpec
from nlpbench.runner.executor import LocalExecutor
from nlpbench.runner.pipeline import Pipeline
from nlpbench.runner.timing.cache_probe import PERSISTENT_CACHE_REASON
from nlpbench.suite.schema import CheckConfig
from nlpbench_corpora.errors import InputError

TRIAL_COUNT = 200
MIN_DETECTION_PERCENT = 90
_SLOWDOWN_PERCENTS = (0, 2, 3, 4, 5, 7, 10, 20, 50)


@dataclass(frozen=True)
class VerdictRates:
    """The percentage of trials with each verdict, and the median number of rounds that a trial took."""

    regression: float
    undecided: float
    median_rounds: float


@dataclass(frozen=True, kw_only=True)
class Calibration:
    cell: str
    rounds: int
    seconds_per_round: float
    by_slowdown: dict[int, VerdictRates]
    """The keys are the injected slowdowns, in percent."""
    detectable_percent: int | None
    """The smallest injected slowdown that at least `MIN_DETECTION_PERCENT` of the trials detect."""


def inject_slowdown(rounds: Sequence[Round], percent: float) -> list[Round]:
    """Return copies of `rounds` in which every time slice is `percent` longer."""
    factor = 1 + percent / 100
    return [
        replace(
            round_,
            slice_ns={mode: [round(ns * factor) for ns in times] for mode, times in round_.slice_ns.items()},
        )
        for round_ in rounds
    ]


def estimate_verdict_rates(
    base: Sequence[Round], head: Sequence[Round], evaluator: CostEvaluator, *, trial_count: int = TRIAL_COUNT
) -> VerdictRates:
    """Run the stopping rule of `evaluator` on `trial_count` resamples of the paired rounds."""
    generator = random.Random(0)
    max_rounds = evaluator.sequential_test.max_rounds
    interim_counts = evaluator.sequential_test.interim_round_counts
    verdict_counts = Counter[str]()
    trial_round_counts = []
    for _ in range(trial_count):
        # Even and odd rounds differ in which side runs first, so a resample alternates between them too.
        indices = [generator.randrange(position % 2, len(head), 2) for position in range(max_rounds)]
        base_sample = [base[index] for index in indices]
        head_sample = [head[index] for index in indices]
        remaining_counts = iter(interim_counts)
        findings = evaluator.evaluate_rounds(
            (base_sample[:count], head_sample[:count]) for count in remaining_counts
        )
        verdict_counts[get_worst_verdict(finding.verdict for finding in findings)] += 1
        trial_round_counts.append(interim_counts[-1 - len(list(remaining_counts))])
    return VerdictRates(
        regression=100 * verdict_counts["regression"] / trial_count,
        undecided=100 * verdict_counts["undecided"] / trial_count,
        median_rounds=median(trial_round_counts),
    )


def calibrate_cell(
    revision: Revision,
    spec: CellSpec,
    *,
    config: CheckConfig,
    sequential_test: SequentialTest,
    reporter: ProgressReporter,
) -> Calibration | None:
    """Return None if the cell is skipped."""
    try:
        cell = revision.create_cell(spec)
        revision.plan.validate_cell(cell)
        Pipeline(LocalExecutor(reporter), "off").score_cell(cell)
        timer = InterleavedTimer(cell, cell)
        if timer.has_persistent_cache(cell):
            raise CellSkippedError(PERSISTENT_CACHE_REASON)
        start_time = time.monotonic()
        with reporter.track_progress(f"Timing {spec.title} against itself") as report_progress:
            *_, (base, head) = timer.measure_rounds(
                sequential_test.interim_round_counts, config.max_seconds, report_progress
            )
    except CellSkippedError as error:
        reporter.print_message(f"{spec.title} is skipped. {error}")
        return None
    except (CellFailedError, SideFailedError) as error:
        raise InputError(f"{spec.title}: {getattr(error, 'failure', error)}") from None
    seconds_per_round = (time.monotonic() - start_time) / len(head)
    evaluator = CostEvaluator(
        config=config,
        sequential_test=replace(sequential_test, max_rounds=len(head)),
        compared_costs=list_compared_costs(("time", "memory"), spec.device),
    )
    rates_by_slowdown = {
        percent: estimate_verdict_rates(base, inject_slowdown(head, percent), evaluator)
        for percent in _SLOWDOWN_PERCENTS
    }
    detected_percents = [
        percent
        for percent, rates in rates_by_slowdown.items()
        if percent and rates.regression >= MIN_DETECTION_PERCENT
    ]
    return Calibration(
        cell=spec.title,
        rounds=len(head),
        seconds_per_round=seconds_per_round,
        by_slowdown=rates_by_slowdown,
        detectable_percent=min(detected_percents, default=None),
    )
