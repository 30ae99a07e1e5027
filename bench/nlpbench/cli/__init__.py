"""The command-line interface. Commands import their dependencies lazily, so that `--help` starts quickly."""

import io
import signal
import sys
from typing import Annotated

import typer

from nlpbench.cli import adapters, analysis, check, corpora, models, reports, run, score
from nlpbench_corpora.errors import InputError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)
app.command("run")(run.run_suite)
app.command("check")(check.check)
app.command("report")(reports.write_report)
app.command("compare")(reports.compare_scores)
app.command("hardware")(reports.report_hardware)
app.command("errors")(analysis.write_error_page)
app.command("attention")(analysis.plot_attention)
app.command("correlate")(score.correlate_metrics)
app.command("systems")(adapters.list_systems)
app.command("init")(adapters.write_scaffold)
app.add_typer(score.app, name="score")
app.add_typer(models.app, name="models")
app.add_typer(corpora.app, name="corpora")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"nlpbench {version('nlpbench')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure the quality, speed and memory of named entity recognizers and summarizers."""


def main() -> None:
    # SystemExit unwinds the stack, which stops the workers and writes the leaderboard of the finished cells.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # legacy code pages cannot encode all of Unicode
    try:
        app(prog_name="nlpbench")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
