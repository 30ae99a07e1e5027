"""The gate's entry points, `nlpbench.check` and `nlpbench.calibrate`."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from pydantic import ValidationError

from nlpbench.console.progress import ProgressReporter
from nlpbench.gate.baseline.sources import BaseRevision, Revision, open_base
from nlpbench.gate.calibration import Calibration, calibrate_cell
from nlpbench.gate.comparison import CellComparison
from nlpbench.gate.context import CheckContext
from nlpbench.gate.costs import list_compared_costs
from nlpbench.gate.statistics import SequentialTest
from nlpbench.gate.suite_changes import describe_loosened_limits, find_removed_cells
from nlpbench.gate.verdicts import ASPECTS, Aspect, CheckResult
from nlpbench.host.errors import CellSkippedError
from nlpbench.host.locks import lock_machine
from nlpbench.runner.cell import CellSpec
from nlpbench.runner.executor import LocalExecutor
from nlpbench.runner.pipeline import Pipeline
from nlpbench.runner.plan import Plan, PlanOptions, convert_to_list
from nlpbench.runner.prepare_hook import run_prepare_command
from nlpbench.suite.loader import Suite
from nlpbench.suite.schema import CheckConfig, format_validation_error
from nlpbench_corpora.errors import InputError, format_suggestion


def check(
    suite: str | PathLike[str] | None = None,
    *,
    base: str | PathLike[str],
    only: Sequence[str] = (),
    devices: Sequence[str] | None = None,
    judge: Sequence[str] = (),
    examples: int = 3,
    progress: bool = True,
    **settings: float | list[str] | None,
) -> CheckResult:
    """Compare the working tree with `base`: a git revision, another suite file or a directory of records.

    The arguments are those of `nlpbench check`. `settings` override keys of the suite's [check] table.
    """
    head_suite = Suite(suite)
    reporter = ProgressReporter(quiet=not progress)
    devices = convert_to_list(devices)
    config = _override_config(head_suite.config.check, settings)
    aspects = _parse_aspects(convert_to_list(judge))
    plan = _create_plan(head_suite, devices, only)
    with open_base(base, head_suite, devices=devices, shared=config.shared) as base_source:
        if isinstance(base_source, BaseRevision):
            base_source.workspace.prepare_sides(reporter)
        else:
            run_prepare_command(head_suite, reporter)
        context = CheckContext(
            head=Revision(plan, "head"),
            base=base_source,
            config=config,
            aspects=aspects,
            example_count=examples,
            sequential_test=_create_sequential_test(plan, config),
            reporter=reporter,
            # No prediction cache: file accesses must be observed, and repeated passes be independent.
            pipeline=Pipeline(LocalExecutor(reporter), "off"),
        )
        with lock_machine(reporter):
            cells = [CellComparison(context, spec).run() for spec in plan.specs]
            cells += find_removed_cells(base_source, plan)
        notes: list[str] = []
        if isinstance(base_source, BaseRevision):
            notes += dict.fromkeys(base_source.notes)
            notes += describe_loosened_limits(base_source.suite, head_suite)
    return CheckResult(base_source.name, cells, notes)


def calibrate(
    suite: str | PathLike[str] | None = None,
    *,
    only: Sequence[str] = (),
    devices: Sequence[str] | None = None,
    progress: bool = True,
    **settings: float | None,
) -> list[Calibration]:
    """Time each system against itself, and estimate which slowdowns the gate detects on this machine.

    The arguments are those of `check`.
    """
    head_suite = Suite(suite)
    reporter = ProgressReporter(quiet=not progress)
    config = _override_config(head_suite.config.check, settings)
    plan = _create_plan(head_suite, convert_to_list(devices), only)
    revision = Revision(plan, "head")
    run_prepare_command(head_suite, reporter)
    with lock_machine(reporter):
        sequential_test = _create_sequential_test(plan, config)
        calibrations = [
            calibrate_cell(revision, spec, config=config, sequential_test=sequential_test, reporter=reporter)
            for spec in plan.specs
        ]
    if not any(calibrations):
        raise InputError("Nothing was measured: every selected system was skipped.")
    return list(filter(None, calibrations))


def _create_plan(suite: Suite, devices: list[str], only: Sequence[str]) -> Plan:
    return Plan(suite, PlanOptions(devices=devices, only=convert_to_list(only), expands_sweeps=False))


def _override_config(config: CheckConfig, overrides: dict[str, Any]) -> CheckConfig:
    """Return `config` with the `overrides` whose value is not None."""
    try:
        return CheckConfig.model_validate(
            dict(config) | {key: value for key, value in overrides.items() if value is not None}
        )
    except ValidationError as error:
        raise InputError(format_validation_error(error)) from None


def _parse_aspects(names: list[str]) -> list[Aspect]:
    """Return the aspects that `names` selects, or all of them if it is empty."""
    if unknown_names := [name for name in names if name not in ASPECTS]:
        name = unknown_names[0]
        raise InputError(f"Invalid value {name!r} for judge. {format_suggestion(name, ASPECTS)}")
    return [aspect for aspect in ASPECTS if aspect in names or not names]


def _count_test_splits(plan: Plan, spec: CellSpec) -> int:
    try:
        return len(plan.get_corpus(spec.corpus_name).test_splits)
    except CellSkippedError:
        return 1


def _create_sequential_test(plan: Plan, config: CheckConfig) -> SequentialTest:
    measure_count = sum(
        _count_test_splits(plan, spec)
        + len(list_compared_costs(ASPECTS, spec.device))
        + len(spec.system.config.get_budgets(spec.corpus_name))
        for spec in plan.specs
    )
    return SequentialTest(measure_count, config.max_rounds)
