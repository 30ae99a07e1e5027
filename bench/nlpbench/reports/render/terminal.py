"""Prints report sections in the terminal, omitting plots."""

from collections.abc import Iterable

from nlpbench.console.output import create_plain_console, print_table, print_text
from nlpbench.reports.render.blocks import Admonition, BulletList, Footnote, Section, Table


def wrap_heading(heading: str) -> str:
    return heading.replace(" ms/", " ms\n/")


def print_sections(sections: Iterable[Section]) -> None:
    console = create_plain_console()
    for section in sections:
        console.print()
        print_text(console, section.title, "bold")
        for block in section.blocks:
            match block:
                case Table():
                    if block.caption:
                        console.print()
                        print_text(console, block.caption)
                    headings = list(map(wrap_heading, block.headings))
                    print_table(console, headings, block.rows, text_columns=block.text_column_count)
                case BulletList(items):
                    for item in items:
                        print_text(console, item, "yellow")
                case Admonition(text):
                    print_text(console, f"Note: {text}", "yellow")
                case Footnote(text):
                    print_text(console, text, "dim")
                case str(text):
                    print_text(console, text)
