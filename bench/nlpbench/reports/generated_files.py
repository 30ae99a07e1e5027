"""Prevents a report from overwriting a user's file of the same name."""

import re
from pathlib import Path

from nlpbench_corpora.errors import InputError

_HEAD_LENGTH = 2000
_SIGNATURES = {
    ".md": r"\A# Leaderboard\n(\Z|\n## .+, (ood)?test\b)|\A# Hardware comparison\n\n## All systems\n\nSpeed",
    ".html": r"<title>(Leaderboard|Hardware comparison) · nlpbench</title>",
    ".csv": r"\Asystem,corpus,split,device,threads,batch_size,status,",
    ".tex": r"\\newcommand\{\\fit\}\[1\]\{\\resizebox\{\\ifdim\\width>\\linewidth",
}
_SUFFIXES = {"leaderboard": (".md", ".html", ".csv", ".tex"), "hardware": (".md", ".html")}


def validate_report_paths(directory: Path, report_name: str) -> None:
    """Raise `InputError` if a file of `report_name` exists in `directory` without its signature."""
    for path in (directory / f"{report_name}{suffix}" for suffix in _SUFFIXES[report_name]):
        if path.exists():
            with path.open(encoding="utf-8", errors="replace") as file:
                if not re.search(_SIGNATURES[path.suffix], file.read(_HEAD_LENGTH)):
                    raise InputError(
                        f"{path} was not written by nlpbench. Move it, or use another output directory."
                    )
