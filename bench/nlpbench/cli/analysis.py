"""`nlpbench attention` and `nlpbench errors`, which analyze a system's outputs."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nlpbench.cli.options import OnlyOption, SuiteArgument


def plot_attention(
    system: Annotated[str, typer.Argument(help="A system with the adapter transformer, or system/corpus.")],
    text: str,
    *,
    suite: Annotated[str | None, typer.Option(metavar="FILE", help="Default: ./nlpbench.toml.")] = None,
    kind: Annotated[
        Literal["source", "encoder", "decoder"],
        typer.Option(help="Cross-attention from the summary to the text, or self-attention."),
    ] = "source",
    output_path: Annotated[Path, typer.Option("--out", metavar="FILE", help="PNG, SVG or PDF.")] = Path(
        "attention.png"
    ),
) -> None:
    """Draw a Transformer's attention maps for one text, by layer and head."""
    from nlpbench.analysis.attention import draw_attention
    from nlpbench.console.output import remove_control_characters

    summary = draw_attention(suite=suite, system=system, text=text, kind=kind, output_path=output_path)
    print(f"{remove_control_characters(summary)}\nWrote {output_path}")


def write_error_page(
    suite: SuiteArgument = None,
    *,
    only: OnlyOption = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Maximum documents in each section.")] = 300,
    output_path: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Default: a file in NLPBENCH_CACHE.")
    ] = None,
) -> None:
    """Write a page of each system's errors. It contains corpus text, so it is kept out of the results."""
    from nlpbench.analysis.errors.page import explore_errors

    page_path = explore_errors(suite, only=only or (), limit=limit, output_path=output_path)
    print(f"Wrote {page_path}")
