"""Reads an NER file in any supported format by dispatching to that format's reader."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from nlpbench_corpora.documents import AnnotatedDocument, PartlyAnnotated
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.brackets import read_brackets
from nlpbench_corpora.formats.cnec_xml import read_simple_xml, read_tectomt
from nlpbench_corpora.formats.columns import detect_layout, read_columns
from nlpbench_corpora.formats.detection import detect_entity_format
from nlpbench_corpora.formats.docbin import read_docbin
from nlpbench_corpora.formats.entity_rows import read_entity_rows
from nlpbench_corpora.formats.options import ReadOptions


def read_annotated_documents(
    path: Path, options: ReadOptions, *, is_gold: bool = False
) -> Iterable[AnnotatedDocument | PartlyAnnotated]:
    """Return the documents of `path`. With `is_gold`, an ambiguous label column raises InputError."""
    file_format = detect_entity_format(path, options)
    if options.raw_text and file_format not in ("spacy", "jsonl", "parquet"):
        raise InputError(
            f"{path}: raw_text is set, but the format {file_format} stores only tokens. Remove the option."
        )
    match file_format:
        case "columns":
            layout = detect_layout(
                path, options.encoding, options.token_column, options.label_column, is_gold=is_gold
            )
            return read_columns(path, options.encoding, layout)
        case "brackets":
            return read_brackets(path, options.encoding)
        case "xml":
            return read_simple_xml(path, options.encoding)
        case "tmt":
            return read_tectomt(path, options.encoding)
        case "spacy":
            return read_docbin(path, raw_text=options.raw_text)
        case "jsonl" | "parquet":
            return read_entity_rows(path, options)
    raise InputError(
        f"{path}: the format {file_format} is for summaries. Provide entities as columns separated by tabs "
        "or spaces, or as JSON Lines."
    )


def read_gold_documents(path: Path, options: ReadOptions) -> Iterator[AnnotatedDocument | PartlyAnnotated]:
    """Yield the documents of the gold file `path`.

    Raise InputError if it is empty, or has an unknown format, which would parse as text without entities.
    """
    has_entities = False
    document = None
    for document in read_annotated_documents(path, options, is_gold=True):
        has_entities = has_entities or isinstance(document, PartlyAnnotated) or bool(document.gold)
        yield document
    if document is None:
        raise InputError(f"{path}: the file holds no sentences.")
    if not has_entities and not options.format and detect_entity_format(path, options) == "brackets":
        raise InputError(
            f"{path}: found neither tags nor marked entities. Expected a token and its tag on each line, "
            "separated by a tab or a space, or sentences marked as in <PER Ann Suba>."
        )
