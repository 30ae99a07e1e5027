"""`nlpbench.run`: measures a suite, locally or on a cluster, and writes its reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from nlpbench.console.progress import ProgressReporter
from nlpbench.host.locks import lock_machine, lock_resource
from nlpbench.records.schema import Record
from nlpbench.reports.generated_files import validate_report_paths
from nlpbench.reports.hardware.speedups import compare_hardware
from nlpbench.reports.hardware.writer import write_hardware_report
from nlpbench.reports.leaderboard.writer import write_leaderboard
from nlpbench.reports.rankings import build_rankings, list_rows
from nlpbench.reports.rows import Row
from nlpbench.runner.executor import Executor, LocalExecutor
from nlpbench.runner.incremental_run import IncrementalRun
from nlpbench.runner.output_directory import choose_output_directory
from nlpbench.runner.plan import Plan, PlanOptions, convert_to_list
from nlpbench.runner.prepare_hook import run_prepare_command
from nlpbench.suite.loader import Suite
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.extras import format_install_advice


@dataclass(frozen=True)
class RunResult:
    out: Path
    records: list[Record]
    """The records of the selected cells, whether measured in this run or reused."""
    reused: list[Record] = field(default_factory=list)
    """The records whose timings come from an earlier run."""

    @property
    def rows(self) -> list[Row]:
        return list_rows(build_rankings(self.records))

    @property
    def exit_status(self) -> int:
        """1 if a cell failed unexpectedly, else 2 if none was measured, else 0."""
        if any(record.status == "failed" and not record.expected_failure for record in self.records):
            return 1
        return 0 if any(record.status == "ok" for record in self.records) else 2


@dataclass(frozen=True, kw_only=True)
class _RunOptions:
    suite: Suite
    plan_options: PlanOptions
    output_directory: Path
    force: bool
    reporter: ProgressReporter


def run(
    suite: str | PathLike[str] | Suite | None = None,
    *,
    out: str | PathLike[str] | None = None,
    runs: int | None = None,
    devices: Sequence[str] | None = None,
    only: Sequence[str] = (),
    force: bool = False,
    scheduler: str | None = None,
    each_machine: bool = False,
    progress: bool = True,
) -> RunResult:
    """Measure what is missing or stale in a suite, and write its records and leaderboard.

    The arguments are those of `nlpbench run`. Invalid input raises `InputError`; a failed cell is a result.
    """
    suite = suite if isinstance(suite, Suite) else Suite(suite)
    options = _RunOptions(
        suite=suite,
        plan_options=PlanOptions(runs=runs, devices=convert_to_list(devices), only=convert_to_list(only)),
        output_directory=Path(out) if out else choose_output_directory(suite),
        force=force,
        reporter=ProgressReporter(quiet=not progress),
    )
    if options.output_directory.is_file():
        raise InputError(f"The output directory {options.output_directory} is a file.")
    if scheduler:
        return _run_on_cluster(options, scheduler, each_machine)
    if each_machine:
        raise InputError("--each-machine needs the --scheduler of a cluster.")
    plan = Plan(suite, options.plan_options)
    run_prepare_command(suite, options.reporter)
    return _update_directory(
        options.output_directory, plan, executor=LocalExecutor(options.reporter), options=options
    )


def _update_directory(directory: Path, plan: Plan, *, executor: Executor, options: _RunOptions) -> RunResult:
    """Write the leaderboard even if measuring is interrupted. If all cells are skipped, write nothing."""
    with lock_resource(str(directory.resolve()), options.reporter):
        validate_report_paths(directory, "leaderboard")
        incremental_run = IncrementalRun(plan, directory, reporter=options.reporter, force=options.force)
        with lock_machine(options.reporter):  # it may build environments and read whole corpora
            incremental_run.classify_cells()
            if incremental_run.is_all_skipped:
                return RunResult(directory, incremental_run.selected_records)
            incremental_run.update_store()
        try:
            if incremental_run.pending_cells:
                write_leaderboard(directory, build_rankings(incremental_run.stored_records.values()))
                incremental_run.measure_cells(executor)
        finally:
            write_leaderboard(directory, build_rankings(incremental_run.stored_records.values()))
    return RunResult(directory, incremental_run.selected_records, incremental_run.reused_records)


def _run_on_cluster(options: _RunOptions, address: str, each_machine: bool) -> RunResult:
    if not find_spec("distributed"):
        raise InputError(f"A cluster needs Dask. {format_install_advice('cluster')}")
    from nlpbench.cluster.connection import build_machine_name, connect_pool, list_machine_kinds
    from nlpbench.cluster.executor import DaskExecutor

    run_prepare_command(options.suite, options.reporter)
    root = options.output_directory
    if each_machine:
        validate_report_paths(root, "hardware")
    devices = options.plan_options.devices
    results = []
    with connect_pool(address, options.reporter) as pool:
        machines = list_machine_kinds(
            pool, needs_gpu="cuda" in devices and not (each_machine and "cpu" in devices)
        )
        for machine in machines if each_machine else machines[:1]:
            plan = Plan(options.suite, options.plan_options, remote_machine=machine)
            directory = root / "machines" / build_machine_name(machine) if each_machine else root
            results.append(
                _update_directory(directory, plan, executor=DaskExecutor(pool, machine), options=options)
            )
    records = [record for result in results for record in result.records]
    if each_machine and any(record.timing for record in records):
        write_hardware_report(root, compare_hardware([result.out for result in results]))
    return RunResult(root, records, [record for result in results for record in result.reused])
