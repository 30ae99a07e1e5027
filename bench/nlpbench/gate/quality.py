"""Evaluates a change of quality: exactly for fixed weights, otherwise with a t-test over seeds or passes."""

from collections.abc import Mapping
from statistics import fmean
from typing import Literal

from nlpbench.gate.context import CheckContext, LiveResult, QualityScores
from nlpbench.gate.statistics import estimate_mean_difference
from nlpbench.gate.verdicts import Finding, classify_change

_MIN_SAMPLE_COUNT = 3
# Absorbs the floating-point error of a score that equals its limit.
_EPSILON = 1e-9


def _get_measure_name(split: str) -> str:
    return "quality" if split == "test" else f"quality on {split}"


def evaluate_quality_budgets(head: LiveResult, budgets: Mapping[str, float]) -> list[Finding]:
    """Return a finding for each test split and each of `min_score` and `max_score` that `budgets` has."""
    return [
        _compare_with_budget(head, split, budgets[key], is_minimum=key == "min_score")
        for key in ("min_score", "max_score")
        if key in budgets
        for split in head.cell.corpus.test_splits
    ]


def _compare_with_budget(head: LiveResult, split: str, limit: float, *, is_minimum: bool) -> Finding:
    score = fmean(head.get_seed_scores(split))
    margin = score - limit if is_minimum else limit - score
    return Finding(
        f"{_get_measure_name(split)} budget",
        "pass" if margin >= -_EPSILON else "regression",
        unit="points",
        head=score,
        budget=limit,
        higher_is_better=is_minimum,
        decimals=head.cell.metrics[0].decimals,
    )


class QualityEvaluator:
    def __init__(self, context: CheckContext, base: QualityScores, head: LiveResult) -> None:
        self._context = context
        self._base = base
        self._head = head
        self._sides = base, head
        self._metric = head.cell.metrics[0].info
        min_count = max(_MIN_SAMPLE_COUNT, len(head.cell.models))
        self._interim_sample_counts = sorted({min_count, max(min_count, context.config.max_seeds)})

    def evaluate_splits(self, *, has_varying_outputs: bool) -> list[Finding]:
        """Return a finding for each test split. `has_varying_outputs` is what the timing rounds observed."""
        if not self._base.has_same_outputs(self._head) and self._is_seed_dependent():
            return self._compare_over_seeds()
        findings = [self._compare_exact_scores(split) for split in self._head.splits]
        has_regression = any(finding.verdict == "regression" for finding in findings)
        # A second pass confirms a regression, in case the outputs are nondeterministic.
        if has_varying_outputs or (has_regression and not self._has_repeatable_outputs()):
            return self._compare_over_passes()
        return findings

    def _is_seed_dependent(self) -> bool:
        base, head = self._sides
        is_seeded = any(
            isinstance(side, LiveResult) and side.cell.system.traits.seeded for side in self._sides
        )
        is_retrained = base.model_digests[:1] != head.model_digests[:1]
        return is_seeded or (is_retrained and bool(head.model_digests or isinstance(base, LiveResult)))

    def _has_repeatable_outputs(self) -> bool:
        return all(side.has_same_outputs(self._rescore_side(side)) for side in self._sides)

    def _rescore_side(self, side: QualityScores, seed_count: int | None = None) -> QualityScores:
        """Score `side` again. Return it unchanged if it is stored, or already has `seed_count` seeds."""
        if not isinstance(side, LiveResult) or (seed_count and seed_count == len(side.cell.models)):
            return side
        cell = side.revision.create_cell(side.cell.spec, seed_count=seed_count) if seed_count else side.cell
        return self._context.score_cell(side.revision, cell)

    def _compare_over_seeds(self) -> list[Finding]:
        for seed_count in self._interim_sample_counts:
            base, head = (self._rescore_side(side, seed_count) for side in self._sides)
            findings = [
                self._compare_samples(
                    split, base.get_seed_scores(split), head.get_seed_scores(split), sample_unit="seeds"
                )
                for split in head.splits
            ]
            if all(finding.verdict != "undecided" for finding in findings):
                break
        return findings

    def _compare_over_passes(self) -> list[Finding]:
        base_passes, head_passes = map(self._repeat_passes, self._sides)
        return [
            self._compare_samples(
                split,
                [fmean(scores.get_seed_scores(split)) for scores in base_passes],
                [fmean(scores.get_seed_scores(split)) for scores in head_passes],
                sample_unit="passes",
            )
            for split in self._head.splits
        ]

    def _repeat_passes(self, side: QualityScores) -> list[QualityScores]:
        repeat_count = self._interim_sample_counts[-1] - 1 if isinstance(side, LiveResult) else 0
        return [side, *(self._rescore_side(side) for _ in range(repeat_count))]

    def _compare_exact_scores(self, split: str) -> Finding:
        base_scores, head_scores = (side.get_seed_scores(split) for side in self._sides)
        common_seed_count = min(len(base_scores), len(head_scores))
        base_score = fmean(base_scores[:common_seed_count])
        head_score = fmean(head_scores[:common_seed_count])
        tolerance = self._metric.scale_tolerance(self._context.config.quality_tolerance, base_score)
        loss = self._metric.sign * (base_score - head_score)
        return Finding(
            _get_measure_name(split),
            classify_change(loss, (loss, loss), tolerance + _EPSILON),
            unit="points",
            base=base_score,
            head=head_score,
            change=head_score - base_score,
            tolerance=tolerance,
            higher_is_better=self._metric.higher_is_better,
            decimals=self._metric.decimals,
        )

    def _compare_samples(
        self,
        split: str,
        base_scores: list[float],
        head_scores: list[float],
        *,
        sample_unit: Literal["seeds", "passes"],
    ) -> Finding:
        higher_is_better = self._metric.higher_is_better
        if higher_is_better:
            loss = estimate_mean_difference(head_scores, base_scores)
        else:
            loss = estimate_mean_difference(base_scores, head_scores)
        tolerance = self._metric.scale_tolerance(self._context.config.quality_tolerance, fmean(base_scores))
        lower, upper = self._context.sequential_test.compute_interval(loss, len(self._interim_sample_counts))
        subject = "The scores" if split == "test" else f"The scores on {split}"
        counts = f"{len(base_scores)} of the base, {len(head_scores)} of the head"
        if len(set(base_scores)) == len(set(head_scores)) == 1:
            reason = f"{subject} agree across the {sample_unit} of each side: {counts}."
        else:
            reason = f"{subject} vary between {sample_unit}, so the interval uses their variance: {counts}."
        return Finding(
            _get_measure_name(split),
            classify_change(loss.value, (lower, upper), tolerance + _EPSILON),
            unit="points",
            base=fmean(base_scores),
            head=fmean(head_scores),
            # Unlike `-x`, `0 - x` never gives a negative zero.
            change=0 - loss.value if higher_is_better else loss.value,
            interval=(0 - upper, 0 - lower) if higher_is_better else (lower, upper),
            tolerance=tolerance,
            reason=reason,
            higher_is_better=higher_is_better,
            decimals=self._metric.decimals,
        )
