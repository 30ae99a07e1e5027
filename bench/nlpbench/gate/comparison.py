"""Compares one cell of the working tree with its base: scores and times both, and collects the findings."""

from dataclasses import replace

from nlpbench.gate.baseline.record_compatibility import find_cost_mismatch, find_quality_mismatch
from nlpbench.gate.baseline.sources import BaseRevision, StoredBase
from nlpbench.gate.baseline.used_files import ObservedCell
from nlpbench.gate.context import CheckContext, LiveResult, QualityScores, SideFailedError
from nlpbench.gate.costs import CostEvaluator, list_compared_costs, select_cost_budgets
from nlpbench.gate.interleaving import InterleavedTimer, RoundTimer, UnpairedTimer
from nlpbench.gate.isolation import analyze_sharing, get_artifact_digests
from nlpbench.gate.quality import QualityEvaluator, evaluate_quality_budgets
from nlpbench.gate.quality_breakdown import find_changed_documents, find_label_losses
from nlpbench.gate.verdicts import CellResult, Finding, Verdict
from nlpbench.host.errors import CellFailedError, CellSkippedError, MissingExtraError
from nlpbench.runner.cell import Cell, CellSpec
from nlpbench.runner.record_redaction import redact_failure_reason, redact_skip_reason
from nlpbench.runner.system import System
from nlpbench.runner.timing.cache_probe import PERSISTENT_CACHE_REASON
from nlpbench_corpora.errors import InputError

# A stored base has a fixed number of runs, so further rounds of the head barely narrow the interval.
_MAX_ANALYSES_FOR_STORED_BASE = 3


class CellComparison:
    def __init__(self, context: CheckContext, spec: CellSpec) -> None:
        self._context = context
        self._spec = spec
        self._budgets = spec.system.config.get_budgets(spec.corpus_name)
        self._result = CellResult(spec.system.name, spec.corpus_name, spec.device)
        self._head_cell: ObservedCell | None = None
        self._incomparable_reason: str | None = None
        base = context.base
        # Both are None if the base lacks the cell, or expects it to fail.
        self._base_record = base.find_record(spec) if isinstance(base, StoredBase) else None
        self._base_revision: BaseRevision | None = None
        if isinstance(base, BaseRevision) and base.has_cell(spec.system.name, spec.corpus_name):
            self._base_revision = base

    def run(self) -> CellResult:
        try:
            self._head_cell = self._context.head.create_cell(self._spec)
            self._context.head.plan.validate_cell(self._head_cell)
            head = self._context.score_cell(self._context.head, self._head_cell)
            self._compare_sides(self._score_base(head), head)
            self._invalidate_passes()
        except CellSkippedError as error:
            self._record_head_skip(error)
        except CellFailedError as failure:
            self._record_head_failure(failure)
        except SideFailedError as error:
            if error.cell.spec is self._spec:
                self._record_head_failure(error.failure)
            else:
                self._record_base_failure(error.cell, error.failure)
        return self._result

    def _invalidate_passes(self) -> None:
        """If the sides were not isolated, make passes and improvements "not comparable". Keep regressions."""
        if reason := self._incomparable_reason:
            self._result.findings = self._mark_not_comparable(self._result.findings, reason)

    def _mark_not_comparable(self, findings: list[Finding], reason: str) -> list[Finding]:
        """Return `findings` with passes and improvements made "not comparable", except those of budgets."""
        findings = [
            replace(finding, verdict="not comparable", reason=reason)
            if finding.budget is None and finding.verdict in ("pass", "improvement")
            else finding
            for finding in findings
        ]
        if all(finding.reason != reason for finding in findings):
            self._result.notes.append(reason)
        return findings

    def _add_system_finding(self, verdict: Verdict, reason: str) -> None:
        self._result.findings.append(Finding("system", verdict, reason=reason))

    def _record_head_skip(self, error: CellSkippedError) -> None:
        # The sides share one environment, so a package that the change removes is missing from both.
        may_lack_package = isinstance(error, MissingExtraError) or (
            self._head_cell and self._base_revision and self._base_revision.changed_requirements
        )
        verdict: Verdict = "skipped"
        if self._is_base_runnable():
            verdict = "regression"
        elif may_lack_package:
            verdict = "undecided"
        reason = self._redact_reason(self._spec.system, error)
        self._add_system_finding(verdict, f"The system cannot run: {reason}")

    def _record_head_failure(self, failure: CellFailedError) -> None:
        is_expected = (
            self._spec.system.config.expects_failure(self._spec.corpus_name) and not self._is_base_runnable()
        )
        verdict: Verdict = "skipped" if is_expected else "regression"
        self._record_failure(self._head_cell, failure, side_name="working tree", verdict=verdict)

    def _record_base_failure(self, cell: Cell | None, failure: CellFailedError) -> None:
        self._record_failure(cell, failure, side_name="base", verdict="undecided")

    def _record_failure(
        self, cell: Cell | None, failure: CellFailedError, *, side_name: str, verdict: Verdict
    ) -> None:
        if failure.detail:
            self._context.reporter.print_message(f"In the {side_name}: {self._spec.title} {failure}")
        if failure.log:
            self._context.reporter.print_message(f"The log of {self._spec.title} is {failure.log}")
        reason = redact_failure_reason(cell.spec if cell else self._spec, failure)
        self._add_system_finding(verdict, f"In the {side_name}: {reason}")

    def _redact_reason(self, system: System, error: Exception) -> str:
        """Return the redacted message of `error`. If redaction changed it, print the full message."""
        reason = redact_skip_reason(system, str(error))
        if reason != str(error):
            self._context.reporter.print_message(f"{self._spec.title}: {error}")
        return reason

    def _is_base_runnable(self) -> bool:
        if not self._base_revision:
            return self._base_record is not None
        try:
            self._base_revision.plan.validate_cell(self._base_revision.create_counterpart(self._spec))
        except CellSkippedError:
            return False
        except CellFailedError, InputError:
            pass  # these errors do not show that the base was skipped too
        return True

    def _score_base(self, head: LiveResult) -> QualityScores | None:
        """Return None, and add a finding with the reason, if the base has no result."""
        self._result.artifacts["head"] = get_artifact_digests(head.cell)
        if self._base_record:
            return QualityScores.from_record(self._base_record)
        revision = self._base_revision
        if not revision:
            self._add_system_finding("skipped", "The cell is new: the base has no result to compare with.")
            return None
        system = self._spec.system
        try:
            cell = revision.create_counterpart(self._spec)
            system = cell.system
            revision.plan.validate_cell(cell)
            if mirror := revision.workspace.mirror:
                mirror.reset_access_times()
            base = self._context.score_cell(revision, cell)
        except (CellSkippedError, InputError) as error:
            reason = self._redact_reason(system, error)
            self._add_system_finding("undecided", f"The base cannot run: {reason}")
        except CellFailedError as failure:
            self._record_base_failure(None, failure)
        except SideFailedError as error:
            self._record_base_failure(error.cell, error.failure)
        else:
            self._result.artifacts["base"] = get_artifact_digests(cell)
            sharing = analyze_sharing(revision, base, head)
            self._incomparable_reason = sharing.incomparable_reason
            self._result.notes += sharing.notes
            return base
        return None

    def _compare_sides(self, base: QualityScores | None, head: LiveResult) -> None:
        timer: RoundTimer
        if isinstance(base, LiveResult):
            timer = InterleavedTimer(base.cell, head.cell)
        else:
            timer = UnpairedTimer(self._base_record, head.cell)
        cost_findings = self._reject_cached_costs(timer, base, head)
        if not cost_findings:
            cost_findings = self._evaluate_costs(timer, head.cell, has_base=base is not None)
        self._result.rounds = len(timer.head_rounds)
        if timer.has_varying_outputs:
            self._result.notes.append("The outputs differ from run to run.")
        self._result.findings += cost_findings
        if "quality" in self._context.aspects:
            self._result.findings[:0] = self._evaluate_quality(
                base, head, has_varying_outputs=timer.has_varying_outputs
            )

    def _evaluate_quality(
        self, base: QualityScores | None, head: LiveResult, *, has_varying_outputs: bool
    ) -> list[Finding]:
        self._result.metric = head.cell.metrics[0].info.label
        budget_findings = evaluate_quality_budgets(head, self._budgets)
        if self._base_record and (mismatch := find_quality_mismatch(self._base_record, head.cell)):
            return [Finding("quality", "not comparable", reason=mismatch), *budget_findings]
        if not base:
            return budget_findings
        evaluator = QualityEvaluator(self._context, base, head)
        findings = evaluator.evaluate_splits(has_varying_outputs=has_varying_outputs)
        for split, finding in zip(head.cell.corpus.test_splits, findings, strict=True):
            if finding.verdict == "regression":
                self._result.labels += find_label_losses(base.get_headline(split), head.get_headline(split))
                self._result.documents += find_changed_documents(
                    base, head, split=split, max_count=self._context.example_count
                )
        if self._base_revision and (base_name := self._base_revision.find_replaced_headline(head.cell)):
            note = f"The change replaces the headline metric {base_name} with {head.cell.metrics[0].name}."
            is_deterministic = not has_varying_outputs and all(not finding.interval for finding in findings)
            if is_deterministic and base.has_same_outputs(head):  # no metric can have regressed
                self._result.notes.append(note)
            else:
                findings = self._mark_not_comparable(
                    findings,
                    f"{note} The outputs differ too, and were not compared by {base_name}. Replace the "
                    "metric in a separate change.",
                )
        return findings + budget_findings

    def _reject_cached_costs(
        self, timer: RoundTimer, base: QualityScores | None, head: LiveResult
    ) -> list[Finding]:
        """Return a "not comparable" finding for each cost if time is checked and a side has a disk cache."""
        aspects = self._context.aspects
        measures = list_compared_costs(aspects, self._spec.device) if base else []
        measures += [f"{name} budget" for name in select_cost_budgets(self._budgets, aspects)]
        if measures and "time" in aspects:
            for side_name, side in (("working tree", head), ("base", base)):
                if isinstance(side, LiveResult) and timer.has_persistent_cache(side.cell):
                    reason = f"In the {side_name}: {PERSISTENT_CACHE_REASON}"
                    return [Finding(measure, "not comparable", reason=reason) for measure in measures]
        return []

    def _evaluate_costs(self, timer: RoundTimer, head_cell: Cell, *, has_base: bool) -> list[Finding]:
        context = self._context
        compared_costs = list_compared_costs(context.aspects, self._spec.device) if has_base else []
        budgets = select_cost_budgets(self._budgets, context.aspects)
        findings = []
        if self._base_record and (mismatch := find_cost_mismatch(self._base_record, head_cell)):
            findings = [Finding(name, "not comparable", reason=mismatch) for name in compared_costs]
            compared_costs = []
        if not (compared_costs or budgets):
            return findings
        evaluator = CostEvaluator(
            config=context.config,
            sequential_test=context.sequential_test,
            compared_costs=compared_costs,
            budgets=budgets,
            is_paired=not self._base_record,
        )
        round_counts = context.sequential_test.interim_round_counts
        if self._base_record and not budgets:
            round_counts = round_counts[:_MAX_ANALYSES_FOR_STORED_BASE]
        with context.reporter.track_progress(f"Timing {self._spec.title}") as report_progress:
            interim_rounds = timer.measure_rounds(round_counts, context.config.max_seconds, report_progress)
            return findings + evaluator.evaluate_rounds(interim_rounds)
