"""`ReadOptions`: the settings that control how corpus files are parsed."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

Format = Literal["columns", "brackets", "xml", "tmt", "spacy", "jsonl", "csv", "unquoted-tsv", "parquet"]
Offsets = Literal[
    "code-points", "utf-16", "inclusive", "utf-16-inclusive", "utf-8", "1-based-inclusive", "1-based"
]


@dataclass(frozen=True)
class ReadOptions:
    """Column numbers are 1-based. An option that is None is detected from the file."""

    encoding: str = "utf-8"
    format: Format | None = None
    _: KW_ONLY
    token_column: int | None = None
    label_column: int | None = None
    source: str | None = None
    """The name of the input field in rows."""
    target: str | None = None
    """The name of the gold field in rows."""
    tag_names: list[str] | None = None
    """The tag for each integer tag ID."""
    raw_text: bool = False
    """Whether to read the text, rather than the tokens, of documents that have both."""
    offsets: Offsets | None = None
    """The convention of character spans in rows. With None, any other than code points is an error."""
    force_offsets: bool = False
    """Whether to convert from `offsets` even a file whose spans fit better as code points."""

    @property
    def article_fields(self) -> tuple[str, str]:
        return self.source or "text", self.target or "headline"
