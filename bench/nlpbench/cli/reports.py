"""`nlpbench report`, `compare` and `hardware`, which read only records."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nlpbench.cli.output import JsonOption, print_json
from nlpbench_corpora.errors import InputError

if TYPE_CHECKING:
    from nlpbench.records.schema import Record
    from nlpbench.reports.rankings import Ranking

DirectoryArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The --out directory of a run.")]


def show_leaderboard(rankings: list[Ranking], json: bool, reused_records: Sequence[Record] = ()) -> None:
    from nlpbench.reports.leaderboard.terminal import print_leaderboard
    from nlpbench.reports.rankings import list_rows

    if json:
        print_json([row.as_json() for row in list_rows(rankings)])
    else:
        print_leaderboard(rankings, reused_records)


def write_report(
    directory: DirectoryArgument,
    *,
    max_batched_ms: Annotated[
        float | None, typer.Option(metavar="MS", help="Maximum batched time per document.")
    ] = None,
    max_p50_ms: Annotated[
        float | None, typer.Option(metavar="MS", help="Maximum median latency of a single call.")
    ] = None,
    max_p95_ms: Annotated[
        float | None, typer.Option(metavar="MS", help="Maximum 95th-percentile latency.")
    ] = None,
    max_ram_mb: Annotated[float | None, typer.Option(metavar="MB", help="Maximum peak RAM.")] = None,
    json: JsonOption = False,
) -> None:
    """Regenerate the leaderboard from the records, or list the systems within the --max-* limits."""
    from nlpbench.records.store import read_records
    from nlpbench.reports.leaderboard.limits import filter_rankings
    from nlpbench.reports.leaderboard.writer import write_leaderboard
    from nlpbench.reports.rankings import build_rankings
    from nlpbench.reports.render.terminal import print_sections

    rankings = build_rankings(read_records(directory))
    max_values = {
        "batched_ms": max_batched_ms,
        "latency_p50_ms": max_p50_ms,
        "latency_p95_ms": max_p95_ms,
        "peak_ram_bytes": max_ram_mb and max_ram_mb * 1e6,
    }
    if limits := {field: limit for field, limit in max_values.items() if limit is not None}:
        rows, sections = filter_rankings(rankings, limits)
        if json:
            print_json([row.as_json() for row in rows])
        else:
            print_sections(sections)
        return
    write_leaderboard(directory, rankings)
    show_leaderboard(rankings, json)
    print(f"\nWrote {directory / 'leaderboard.html'}, and .md, .csv and .tex beside it.", file=sys.stderr)


def compare_scores(
    directory: DirectoryArgument, first: str, second: str, *, json: JsonOption = False
) -> None:
    """Print the difference between two systems' scores, with its interval and p-value."""
    from nlpbench.records.store import read_records
    from nlpbench.reports.leaderboard.differences import build_comparison_table, compare_systems
    from nlpbench.reports.rankings import build_rankings
    from nlpbench.reports.render.blocks import Section
    from nlpbench.reports.render.terminal import print_sections

    comparisons = compare_systems(build_rankings(read_records(directory)), first, second)
    if json:
        print_json(list(map(asdict, comparisons)))
    else:
        print_sections(
            Section(
                f"{comparison.corpus}, {comparison.split}: {comparison.metric}",
                [build_comparison_table([comparison])],
            )
            for comparison in comparisons
        )


def report_hardware(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="A directory of records for each machine.")
    ],
    *,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="MACHINE[/DEVICE[/THREADS]]",
            help="Default: the first directory's CPU, with the fewest threads.",
        ),
    ] = None,
    prices: Annotated[
        list[str] | None,
        typer.Option("--price", metavar="MACHINE[/DEVICE]=X", help="Hourly price. Repeatable."),
    ] = None,
    mode: Annotated[Literal["batched", "latency"], typer.Option(help="Which time to compare.")] = "batched",
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Also write hardware.md and .html here.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Compare machines, devices and thread counts."""
    from nlpbench.reports.hardware.speedups import compare_hardware
    from nlpbench.reports.hardware.writer import (
        build_hardware_json,
        build_hardware_sections,
        write_hardware_report,
    )
    from nlpbench.reports.render.terminal import print_sections

    hourly_prices = dict(map(_parse_price, prices or ()))
    comparison = compare_hardware(directories, baseline=baseline, hourly_prices=hourly_prices, mode=mode)
    if output_directory:
        write_hardware_report(output_directory, comparison)
    if json:
        print_json(build_hardware_json(comparison))
    else:
        print_sections(build_hardware_sections(comparison))


def _parse_price(argument: str) -> tuple[str, float]:
    name, _, amount = argument.rpartition("=")
    if not name or not amount.replace(".", "", 1).isdecimal():
        raise InputError(f"--price takes a machine and an hourly price, as in laptop=0.25, not {argument!r}.")
    return name, float(amount)
