"""The command `nlpbench check`, which runs or calibrates the regression gate."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from nlpbench.cli.options import DeviceOption, OnlyOption, SuiteArgument
from nlpbench.cli.output import JsonOption, print_json
from nlpbench_corpora.errors import InputError


def check(
    suite: SuiteArgument = None,
    *,
    base: Annotated[
        str | None,
        typer.Option(metavar="GIT_REF|SUITE_FILE|RECORDS_DIR", help="What to compare the working tree with."),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="Tolerated slowdown. Default: 3.")
    ] = None,
    quality_tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="POINTS", help="Tolerated loss of score, in percent of the metric's range. Default: 0.3."
        ),
    ] = None,
    memory_tolerance: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="Tolerated increase of memory. Default: 5.")
    ] = None,
    max_rounds: Annotated[
        int | None, typer.Option(metavar="N", help="Timing rounds per cell. Default: 60.")
    ] = None,
    max_seconds: Annotated[
        float | None, typer.Option(metavar="S", help="Timing limit per cell. Default: 300.")
    ] = None,
    judge: Annotated[
        list[str] | None, typer.Option(metavar="quality|time|memory", help="Repeatable. Default: all three.")
    ] = None,
    device: DeviceOption = None,
    only: OnlyOption = None,
    examples: Annotated[
        int, typer.Option(metavar="N", min=0, help="Documents to quote for a quality regression.")
    ] = 3,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write Markdown here.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML here.")] = None,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="Estimate which slowdowns this machine can detect.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Tell whether a change made a system less accurate, slower or larger."""
    from nlpbench.gate import api, output

    options: dict[str, Any] = {
        "only": only or (),
        "devices": device,
        "time_tolerance": tolerance,
        "quality_tolerance": quality_tolerance,
        "memory_tolerance": memory_tolerance,
        "max_rounds": max_rounds,
        "max_seconds": max_seconds,
    }
    if calibrate == (base is not None):
        raise InputError(
            "Pass either --base (a git revision, a suite file or a directory of records) or --calibrate."
        )
    if base is None:
        calibrations = api.calibrate(suite, **options)
        if json:
            print_json([asdict(calibration) for calibration in calibrations])
        else:
            output.print_calibrations(calibrations)
        return
    result = api.check(suite, base=base, judge=judge or (), examples=examples, **options)
    if json:
        print_json(result.as_json())
    else:
        output.print_result(result)
    for path, format_result in (
        (markdown, output.format_result_markdown),
        (junit, output.format_result_junit),
    ):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(format_result(result), encoding="utf-8")
    if result.verdict == "skipped":
        print("Error: Nothing was compared.", file=sys.stderr)
    raise typer.Exit(result.exit_status)
