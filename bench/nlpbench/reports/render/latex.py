"""Renders reports as a LaTeX document of self-contained booktabs tables."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from nlpbench.reports.render.blocks import Admonition, Block, BulletList, Footnote, Section, Table

_ROWS_PER_PAGE = 40
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\sloppy
\newcommand{\fit}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}
\begin{document}
\mbox{}"""
_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}\allowbreak{}",
    "`": r"\textasciigrave{}",
    "→": r"$\rightarrow$",
    "−": "$-$",
}
_SUPPORTED_CHARACTER = re.compile(
    r"[ -~±×–…“”„ßøØłŁ]|[A-Za-z][\u0301\u030c]"
    r"|[aeiouAEIOU][\u0300\u0302\u0308\u030a]|[cC]\u0327|[anoANO]\u0303"
)


def _escape_character(character: str) -> str:
    if _SUPPORTED_CHARACTER.fullmatch(unicodedata.normalize("NFD", character)) or character in _ESCAPES:
        return _ESCAPES.get(character, character)
    return f"[U+{ord(character):04X}]"


def _escape_latex(text: str) -> str:
    normalized = " ".join(unicodedata.normalize("NFC", text).split())
    escaped = re.sub(
        r"[^\w .()=:/]|[_\x80-\U0010ffff]", lambda match: _escape_character(match[0]), normalized
    )
    return escaped.replace("--", "-{}-")


def _render_row(cells: Iterable[str]) -> str:
    # Without `{}`, a leading `[` or `*` would be parsed as an argument of the preceding `\\`.
    return "{}" + " & ".join(map(_escape_latex, cells)) + r" \\"


def _render_block(block: Block) -> Iterator[str]:
    match block:
        case Table(headings=headings, rows=rows, caption=caption, text_column_count=text_column_count):
            yield rf"\textbf{{{_escape_latex(caption)}}}\nopagebreak" if caption else ""
            alignments = "l" * text_column_count + "r" * (len(headings) - text_column_count)
            for start in range(0, len(rows), _ROWS_PER_PAGE):
                lines = [
                    r"\toprule",
                    _render_row(headings),
                    r"\midrule",
                    *map(_render_row, rows[start : start + _ROWS_PER_PAGE]),
                    r"\bottomrule",
                ]
                yield "\n".join([rf"\fit{{\begin{{tabular}}{{{alignments}}}", *lines, r"\end{tabular}}"])
        case BulletList(items):
            yield from map(_escape_latex, items)
        case Footnote(text):
            yield rf"{{\footnotesize {_escape_latex(text)}\par}}"
        case Admonition(text) | str(text):
            yield _escape_latex(text)


def render_latex(sections: Iterable[Section]) -> str:
    parts = [_PREAMBLE]
    for section in sections:
        parts += [
            rf"\section*{{{_escape_latex(section.title)}}}",
            *(part for block in section.blocks for part in _render_block(block)),
        ]
    return "\n\n".join(filter(None, [*parts, r"\end{document}"])) + "\n"
