"""Rejects read options that would have no effect."""

from collections.abc import Iterable
from pathlib import Path

from nlpbench_corpora.documents import TaskName
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.detection import detect_entity_format
from nlpbench_corpora.formats.entity_rows import detect_entity_fields
from nlpbench_corpora.formats.options import ReadOptions
from nlpbench_corpora.formats.rows import detect_row_format

_REQUIRED_CONTENT = {
    "token_column": "entities in columns",
    "label_column": "entities in columns",
    "source": "rows with named fields",
    "target": "rows with named fields",
    "tag_names": "rows of tokens and tags",
    "offsets": "rows of text and spans",
    "raw_text": "entities in a text",
}


def _get_applicable_options(path: Path, task: TaskName, options: ReadOptions) -> set[str]:
    if task == "summarization":
        return {"source", "target"} if detect_row_format(path, options) else set()
    match detect_entity_format(path, options):
        case "columns":
            return {"token_column", "label_column", "raw_text"}
        case "jsonl" | "parquet":
            fields = detect_entity_fields(path, options)
            if fields is None:  # the reader reports the cause
                return set(_REQUIRED_CONTENT)
            return {"source", "target", "raw_text", "offsets" if fields.is_raw else "tag_names"}
    return {"raw_text"}  # the reader rejects it for a format without text


def validate_read_options(paths: Iterable[Path], task: TaskName, options: ReadOptions) -> None:
    """Raise InputError if an option that is set in `options` applies to none of `paths`."""
    unused = [name for name in _REQUIRED_CONTENT if getattr(options, name)]
    paths = list(dict.fromkeys(paths))
    for path in paths:
        if unused:
            applicable = _get_applicable_options(path, task, options)
            unused = [name for name in unused if name not in applicable]
    if unused:
        raise InputError(
            f"{unused[0]} applies to {_REQUIRED_CONTENT[unused[0]]}, which is not the content of "
            f"{' or '.join(map(str, paths))}. Remove the option."
        )
