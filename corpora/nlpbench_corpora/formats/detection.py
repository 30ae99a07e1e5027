"""Detects the task and the entity format of a file from its suffix and its first lines."""

from collections.abc import Sequence
from pathlib import Path

from nlpbench_corpora.documents import TaskName
from nlpbench_corpora.formats.brackets import is_bracket_format
from nlpbench_corpora.formats.columns import is_column_format
from nlpbench_corpora.formats.entity_rows import detect_entity_fields
from nlpbench_corpora.formats.options import Format, ReadOptions
from nlpbench_corpora.formats.rows import detect_row_format, read_rows, read_table_header
from nlpbench_corpora.formats.text_files import get_format_suffix

_SUFFIX_FORMATS: dict[str, Format] = {
    ".xml": "xml",
    ".tmt": "tmt",
    ".spacy": "spacy",
    **dict.fromkeys((".conll", ".tsv", ".iob", ".iob2", ".bio"), "columns"),
}
_ARTICLE_COLUMNS = frozenset(("text", "article", "document", "abstract", "headline", "summary", "title"))


def detect_task(paths: Sequence[Path], options: ReadOptions) -> TaskName:
    """Return the task of a split from the first of its `paths`. The bracket format must match all of them."""
    path = paths[0]
    row_format = detect_row_format(path, options)
    if row_format in ("jsonl", "parquet"):
        first_row = next(read_rows(path, options), None)
        has_summary = first_row and isinstance(first_row.get(options.article_fields[1]), str)
        return "ner" if not has_summary and detect_entity_fields(path, options) else "summarization"
    if row_format and not options.format and get_format_suffix(path) == ".tsv":  # also used for CoNLL files
        _, column_names = read_table_header(path, options.encoding)
        is_table = options.source or options.target or _ARTICLE_COLUMNS.intersection(column_names)
        return "summarization" if is_table and not is_column_format(path, options.encoding) else "ner"
    if row_format:
        return "summarization"
    if len(paths) == 1:
        return "ner"
    # Several text files are either NER shards, or line-aligned inputs and references.
    has_entity_format = options.format or get_format_suffix(path) in _SUFFIX_FORMATS
    if has_entity_format or is_column_format(path, options.encoding):
        return "ner"
    return "ner" if all(is_bracket_format(shard, options.encoding) for shard in paths) else "summarization"


def detect_entity_format(path: Path, options: ReadOptions) -> Format:
    """Return `options.format`, or else the format of the NER file `path`. The fallback is `brackets`."""
    if file_format := (
        options.format or _SUFFIX_FORMATS.get(get_format_suffix(path)) or detect_row_format(path, options)
    ):
        return file_format
    has_columns = options.token_column or options.label_column or is_column_format(path, options.encoding)
    return "columns" if has_columns else "brackets"
