"""Prints text and tables to the terminal, without interpreting markup or control characters."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def remove_control_characters(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def create_plain_console(*, stderr: bool = False, quiet: bool = False) -> Console:
    console = Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    return console


def print_text(console: Console, text: str, style: str | None = None) -> None:
    console.print(remove_control_characters(text), style=style, soft_wrap=not console.is_terminal)


def print_table(
    console: Console, headings: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1
) -> None:
    """Left-align the first `text_columns` columns. The others are numeric and right-aligned."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index >= text_columns else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(remove_control_characters, row))
    console.print(table)
