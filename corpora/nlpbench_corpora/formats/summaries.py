"""Reads articles and their summaries from rows or from line-aligned text files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from nlpbench_corpora.documents import Article
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.options import ReadOptions
from nlpbench_corpora.formats.rows import detect_row_format, read_rows
from nlpbench_corpora.formats.text_files import read_numbered_lines


def are_shards(paths: Sequence[Path], options: ReadOptions) -> bool:
    """Whether each file has rows of whole articles, rather than the inputs or one set of references."""
    if not all(detect_row_format(path, _get_file_options(path, paths, options)) for path in paths):
        return False
    source, target = options.article_fields
    if len(paths) == 1 or source == target:
        return len(paths) == 1
    # Any file that looks like a shard decides, so that a shard with a misnamed field raises an error.
    first_rows = [next(read_rows(path, options), None) for path in paths]
    return any(
        row is None or row.find_key(source if index else target) is not None
        for index, row in enumerate(first_rows)
    )


def count_references(paths: Sequence[Path], options: ReadOptions) -> int:
    return 1 if are_shards(paths, options) else max(len(paths) - 1, 1)


def read_articles(paths: Sequence[Path], options: ReadOptions) -> Iterator[Article]:
    """Read `paths` as shards of rows, or as an input file followed by line-aligned reference files."""
    if are_shards(paths, options):
        return (article for path in paths for article in _read_shard(path, options))
    if len(paths) == 1:
        raise InputError(
            f"{paths[0]}: a summarization split is files of JSON Lines, CSV, TSV or Parquet, or a list of "
            "line-aligned files: the inputs, then the references."
        )
    return read_aligned_texts(paths, options, options.article_fields[0])


def _read_shard(path: Path, options: ReadOptions) -> Iterator[Article]:
    source, target = options.article_fields
    row = None
    for row in read_rows(path, options):
        yield Article(row.get_text(source), [row.get_text(target)], row.line)
    if row is None:
        raise InputError(f"{path}: the file holds no documents.")


def _get_file_options(path: Path, paths: Sequence[Path], options: ReadOptions) -> ReadOptions:
    """If some of `paths` are recognized as rows, `options.format` leaves the others plain text."""
    if not options.format:
        return options
    detected = replace(options, format=None)
    is_plain = not detect_row_format(path, detected) and any(
        detect_row_format(other, detected) for other in paths
    )
    return detected if is_plain else options


def validate_field_options(paths: Sequence[Path], options: ReadOptions, first_field: str | None) -> None:
    """Raise InputError if a field is set only for plain text files. See `read_aligned_texts`."""
    has_rows = [bool(detect_row_format(path, _get_file_options(path, paths, options))) for path in paths]
    for option, value, indices in (
        ("--predicted-field", first_field, range(1)),
        ("--field", options.target, range(1 if first_field else 0, len(paths))),
    ):
        if value and not any(has_rows[index] for index in indices):
            names = ", ".join(str(paths[index]) for index in indices)
            raise InputError(
                f"{names}: {option} {value} does not apply to plain text. If these are rows, set --format."
            )


class _AlignedText(NamedTuple):
    text: str
    id: str = ""


def _read_texts(path: Path, options: ReadOptions, field: str) -> Iterator[_AlignedText]:
    """Return `field` of each row, or each line of a plain text file, including empty lines."""
    if detect_row_format(path, options):
        return (_AlignedText(row.get_text(field), str(row.get("id", ""))) for row in read_rows(path, options))
    return (_AlignedText(line) for _, line in read_numbered_lines(path, options.encoding))


def read_aligned_texts(
    paths: Sequence[Path], options: ReadOptions, first_field: str | None = None
) -> Iterator[Article]:
    """Yield each text of `paths[0]` as `input`, with the texts at the same index in the others as `gold`.

    In files of rows, `first_field` is the field of `paths[0]`. It defaults to the target field, which the
    other files use.
    """
    target = options.article_fields[1]
    fields = [first_field or target, *[target] * (len(paths) - 1)]
    columns = [
        _read_texts(path, _get_file_options(path, paths, options), field)
        for path, field in zip(paths, fields, strict=True)
    ]
    pending_blank_count = 0  # deferred, since trailing blank lines are not documents
    for text_number, entries in enumerate(zip_longest(*columns), 1):
        if not any(entry and entry.text.strip() for entry in entries):
            pending_blank_count += 1
            continue
        if None in entries:
            shorter_path = paths[entries.index(None)]
            longer_path = next(
                path for path, entry in zip(paths, entries, strict=True) if entry and entry.text
            )
            raise InputError(
                f"{shorter_path} has no text number {text_number}, but {longer_path} has. Each file needs "
                "one line per document; an empty line counts as an empty text."
            )
        paths_by_id = {entry.id: path for path, entry in zip(paths, entries, strict=True) if entry.id}
        if len(paths_by_id) > 1:
            id_locations = " and ".join(f"{text_id:.80} in {path}" for text_id, path in paths_by_id.items())
            raise InputError(
                f"Text number {text_number} has the id {id_locations}. Put the rows in the same order."
            )
        for line in range(text_number - pending_blank_count, text_number):
            yield Article("", [""] * (len(paths) - 1), line)
        pending_blank_count = 0
        yield Article(entries[0].text, [entry.text for entry in entries[1:]], text_number)
