"""Writes the leaderboard as Markdown, CSV, LaTeX and HTML."""

from collections.abc import Sequence
from pathlib import Path

from nlpbench.reports.generated_files import validate_report_paths
from nlpbench.reports.leaderboard.html_page import render_leaderboard_page
from nlpbench.reports.leaderboard.overview import build_overview_sections
from nlpbench.reports.leaderboard.sections import build_detail_blocks, build_ranking_section
from nlpbench.reports.rankings import Ranking, list_rows
from nlpbench.reports.render.csv import render_csv
from nlpbench.reports.render.latex import render_latex
from nlpbench.reports.render.markdown import write_markdown
from nlpbench_corpora.util.atomic_writes import write_atomically


def write_leaderboard(directory: Path, rankings: Sequence[Ranking]) -> None:
    validate_report_paths(directory, "leaderboard")
    detail_blocks = list(map(build_detail_blocks, rankings))
    overview_sections = list(build_overview_sections(rankings))
    sections = [*map(build_ranking_section, rankings, detail_blocks, strict=True), *overview_sections]
    write_markdown(directory / "leaderboard.md", "Leaderboard", sections)
    write_atomically(directory / "leaderboard.csv", render_csv(list_rows(rankings)))
    write_atomically(directory / "leaderboard.tex", render_latex(sections))
    page = render_leaderboard_page(rankings, detail_blocks, overview_sections)
    write_atomically(directory / "leaderboard.html", page)
