"""The format-independent blocks of a report. Their strings are plain text, which each renderer escapes."""

from dataclasses import dataclass, field

from nlpbench.reports.render.plots import Plot


@dataclass(frozen=True, kw_only=True)
class Table:
    headings: list[str]
    rows: list[list[str]]
    caption: str = ""
    text_column_count: int = 1
    """The number of leading columns that are left-aligned. The rest are right-aligned."""
    is_collapsed: bool = False
    """Whether an HTML page shows only the caption until it is clicked."""


@dataclass(frozen=True)
class BulletList:
    items: list[str]


@dataclass(frozen=True)
class Admonition:
    text: str


@dataclass(frozen=True)
class Footnote:
    text: str


Block = str | Table | BulletList | Admonition | Footnote | Plot
"""A `str` is a paragraph."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)
