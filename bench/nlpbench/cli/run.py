"""The command `nlpbench run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from nlpbench.cli.options import DeviceOption, OnlyOption, SuiteArgument
from nlpbench.cli.output import JsonOption
from nlpbench_corpora.errors import InputError


def run_suite(
    suite: SuiteArgument = None,
    *,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The output directory. Default: results/<suite>."),
    ] = None,
    runs: Annotated[
        int | None, typer.Option(metavar="N", help="Timing runs per cell, each in a new process.")
    ] = None,
    device: DeviceOption = None,
    only: OnlyOption = None,
    force: Annotated[
        bool, typer.Option("--force", help="Ignore existing records. Trained models are reused.")
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
    ] = None,
    each_machine: Annotated[
        bool, typer.Option("--each-machine", help="Measure on each hardware type in the cluster.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Train, score and time a suite, and write its leaderboard."""
    from nlpbench import api
    from nlpbench.cli.reports import show_leaderboard
    from nlpbench.reports.rankings import build_rankings

    result = api.run(
        suite,
        out=out,
        runs=runs,
        devices=device,
        only=only or (),
        force=force,
        scheduler=scheduler,
        each_machine=each_machine,
    )
    show_leaderboard(build_rankings(result.records), json, result.reused)
    if any(record.status != "skipped" for record in result.records):
        report_path = result.out / ("hardware.html" if each_machine else "leaderboard.html")
        print(f"\nWrote {report_path} and the other reports in its directory.", file=sys.stderr)
    if result.exit_status == 2:
        reasons = dict.fromkeys(record.reason or "" for record in result.records)
        raise InputError("\n  ".join(["Nothing was measured.", *reasons]))
    raise typer.Exit(result.exit_status)
