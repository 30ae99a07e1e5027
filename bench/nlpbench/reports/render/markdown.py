"""Renders reports as Markdown, with each plot in an SVG file."""

import html
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from nlpbench.reports.render.blocks import Admonition, Block, BulletList, Footnote, Section, Table
from nlpbench.reports.render.plots import Plot
from nlpbench_corpora.util.atomic_writes import write_atomically

_MARKUP = re.compile(r"[\\`*_|~$#!]|\](?=[(\[:])")


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))


def _render_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def render_markdown_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], text_column_count: int = 1
) -> str:
    alignments = [":--"] * text_column_count + ["--:"] * (len(headings) - text_column_count)
    lines = [_render_row(map(escape_markdown, headings)), _render_row(alignments)]
    lines += [_render_row(map(escape_markdown, row)) for row in rows]
    return "\n".join(lines)


def _render_block(block: Block, section_title: str, plot_directory_name: str) -> str:
    match block:
        case Table():
            table = render_markdown_table(block.headings, block.rows, block.text_column_count)
            return f"**{escape_markdown(block.caption)}**\n\n{table}" if block.caption else table
        case BulletList(items):
            return "\n".join(f"- {escape_markdown(item)}" for item in items)
        case Admonition(text):
            return f"> **Note:** {escape_markdown(text)}"
        case Plot():
            link = f"{plot_directory_name}/{block.get_file_name(section_title)}"
            return f"![{escape_markdown(block.x_title)}]({link})"
        case Footnote(text) | str(text):
            return escape_markdown(text)


def write_markdown(path: Path, title: str, sections: Sequence[Section]) -> None:
    """Write `path`, and its plots to `<stem>-plots/`. Generated plots that it does not link are deleted."""
    plot_directory = path.with_name(f"{path.stem}-plots")
    plots_by_path = {
        plot_directory / block.get_file_name(section.title): block
        for section in sections
        for block in section.blocks
        if isinstance(block, Plot)
    }
    for plot_path, plot in plots_by_path.items():
        write_atomically(plot_path, plot.render_svg())
    parts = [f"# {title}"]
    for section in sections:
        parts.append(f"## {escape_markdown(section.title)}")
        parts += [_render_block(block, section.title, plot_directory.name) for block in section.blocks]
    write_atomically(path, "\n\n".join(parts) + "\n")
    for stale_path in set(plot_directory.glob(f"{'[0-9a-f]' * 12}.svg")).difference(plots_by_path):
        stale_path.unlink()
