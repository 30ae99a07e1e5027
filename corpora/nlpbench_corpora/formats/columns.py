"""Reads CoNLL-style files: one token per line, and a blank line between sentences."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from nlpbench_corpora.documents import Sentence
from nlpbench_corpora.errors import InputError, create_line_error
from nlpbench_corpora.formats.text_files import read_numbered_lines
from nlpbench_corpora.limits import MAX_SENTENCE_TOKENS
from nlpbench_corpora.tags import OUTSIDE, TagError, decode_tags, is_tag

_HEAD_LINE_COUNT = 2000
_DOCUMENT_MARKER = "-DOCSTART-"
CHUNK_LABEL = "NP"
"""Identifies a column of syntactic chunks."""


@dataclass(frozen=True, kw_only=True)
class ColumnLayout:
    """The delimiter and the columns of a file. Indices are 0-based."""

    is_tab_separated: bool
    column_count: int
    token_index: int
    label_index: int


def _split_cells(line: str, is_tab_separated: bool) -> list[str]:
    # Only tabs and ASCII spaces are delimiters. A no-break space is a token, or part of one.
    if is_tab_separated:
        return line.rstrip(" \t").split("\t")
    cells = line.strip(" \t").split(" ")
    return [cell for cell in cells if cell] if "" in cells else cells


def _read_content_lines(path: Path, encoding: str) -> Iterator[str]:
    lines = (line for _, line in read_numbered_lines(path, encoding))
    return (line for line in lines if line.strip(" \t") and not line.startswith(_DOCUMENT_MARKER))


def _read_head_rows(path: Path, encoding: str) -> tuple[bool, list[list[str]]]:
    """Return whether the file is tab-separated, and its first rows."""
    head = list(islice(_read_content_lines(path, encoding), _HEAD_LINE_COUNT))
    head = [line for line in head if not line.startswith("#")] or head
    is_tab_separated = any("\t" in line.rstrip(" \t") for line in head)
    return is_tab_separated, [_split_cells(line, is_tab_separated) for line in head]


def is_column_format(path: Path, encoding: str) -> bool:
    """Whether most of the first rows have a tag after the first column."""
    _, rows = _read_head_rows(path, encoding)
    tagged_row_count = sum(any(is_tag(cell.strip(" ")) for cell in row[1:]) for row in rows)
    return tagged_row_count * 2 > len(rows)


def _is_token_numbering(values: list[str]) -> bool:
    """Whether `values` increase by 1, except where they restart at 0 or 1 for a new sentence."""
    return all(int(current) in (0, 1, int(previous) + 1) for previous, current in pairwise(["0", *values]))


def get_tag_labels(values: Iterable[str]) -> set[str]:
    """Return the entity labels of the tags among `values`, including those of nested tags."""
    tags = (tag for value in set(values) if is_tag(value) for tag in value.split("|"))
    return {tag[2:] for tag in tags if len(tag) > 2}


def read_head_columns(path: Path, encoding: str) -> tuple[bool, list[list[str]]]:
    """Return whether the file is tab-separated, and each column's values in the first rows."""
    is_tab_separated, rows = _read_head_rows(path, encoding)
    if not rows:
        raise InputError(f"{path}: the file holds no sentences.")
    column_count = Counter(map(len, rows)).most_common(1)[0][0]
    return is_tab_separated, [
        [row[index].strip(" ") for row in rows if len(row) == column_count] for index in range(column_count)
    ]


def find_tag_columns(columns: list[list[str]]) -> list[int]:
    """Return the indices of the columns, after the first, in which most values are tags."""
    return [
        index
        for index, values in enumerate(columns)
        if index and 2 * sum(count for value, count in Counter(values).items() if is_tag(value)) > len(values)
    ]


def read_distinct_values(path: Path, encoding: str, indices: Iterable[int]) -> dict[int, set[str]]:
    """Return the distinct values of the columns `indices` in the whole file."""
    is_tab_separated, columns = read_head_columns(path, encoding)
    values: dict[int, set[str]] = {index: set() for index in indices}
    for line in _read_content_lines(path, encoding):
        if len(row := _split_cells(line, is_tab_separated)) == len(columns):
            for index, column_values in values.items():
                if line[0] != "#" or is_tag(row[index].strip(" ")):
                    column_values.add(row[index].strip(" "))
    return values


def _select_gold_column(
    path: Path, encoding: str, *, columns: list[list[str]], tag_columns: list[int]
) -> int:
    """Return the last of `tag_columns` with entities. Raise InputError if an earlier one shares a label."""
    label_index = tag_columns[-1]
    values = {index: set(columns[index]) for index in tag_columns}
    non_chunk_count = sum(CHUNK_LABEL not in get_tag_labels(tags) for tags in values.values())
    # A sparse annotation layer may have its first entity, or its first shared label, after the head.
    if non_chunk_count > 1 or (len(tag_columns) > 1 and values[label_index] == {OUTSIDE}):
        values = read_distinct_values(path, encoding, tag_columns)
    if values[label_index] == {OUTSIDE}:
        entity_columns = (
            index
            for index in find_tag_columns(columns)
            if values[index] != {OUTSIDE} and CHUNK_LABEL not in get_tag_labels(values[index])
        )
        label_index = max(entity_columns, default=label_index)
    labels = get_tag_labels(values[label_index])
    conflicting_columns = [
        index for index in tag_columns if index < label_index and get_tag_labels(values[index]) & labels
    ]
    if conflicting_columns:
        raise InputError(
            f"{path}: columns {conflicting_columns[-1] + 1} and {label_index + 1} hold the same kind of "
            "tags. Select the gold column with label_column in a suite, or with --label-column."
        )
    return label_index


def detect_layout(
    path: Path, encoding: str, token_column: int | None, label_column: int | None, *, is_gold: bool = True
) -> ColumnLayout:
    """Detect the layout from the first rows of `path`.

    `token_column` and `label_column` are 1-based, or None to detect them. With `is_gold`, an ambiguous
    label column raises InputError.
    """
    is_tab_separated, columns = read_head_columns(path, encoding)
    column_count = len(columns)
    for name, column in (("token", token_column), ("label", label_column)):
        if column is not None and not 1 <= column <= column_count:
            raise InputError(
                f"{path}: the {name} column is set to {column}, but the file has {column_count} columns."
            )
    if column_count == 1:
        raise InputError(f"{path}: lines have one column. Put a tab or a space between token and tag.")

    if label_column is None:
        # Comment columns may follow the label column. A single O makes a column a candidate, so that labels
        # in an invalid notation raise an error, instead of the preceding chunk tags being scored.
        tag_columns = [index for index in range(1, column_count) if any(map(is_tag, columns[index]))]
        label_index = tag_columns[-1] if tag_columns else column_count - 1
        if is_gold and tag_columns:
            label_index = _select_gold_column(path, encoding, columns=columns, tag_columns=tag_columns)
    else:
        label_index = label_column - 1
    if token_column is None:
        is_numbered = label_index > 1 and all(value.isdecimal() and len(value) < 10 for value in columns[0])
        if is_numbered and not _is_token_numbering(columns[0]):
            raise InputError(
                f"{path}: column 1 holds only numbers, but they are not token numbers. End each "
                "sentence with a blank line, and select the token column with token_column or --token-column."
            )
        token_index = 1 if is_numbered else 0
    else:
        token_index = token_column - 1
    return ColumnLayout(
        is_tab_separated=is_tab_separated,
        column_count=column_count,
        token_index=token_index,
        label_index=label_index,
    )


def _read_sentence_rows(
    path: Path, encoding: str, layout: ColumnLayout
) -> Iterator[tuple[list[int], list[list[str]]]]:
    """Yield the line numbers and the rows of each sentence."""
    line_numbers: list[int] = []
    rows: list[list[str]] = []
    for line_number, line in read_numbered_lines(path, encoding):
        if not line.strip(" \t") or line.startswith(_DOCUMENT_MARKER):
            if rows:
                yield line_numbers, rows
                line_numbers = []
                rows = []
            continue
        row = _split_cells(line, layout.is_tab_separated)
        if line[0] == "#" and not (
            len(row) == layout.column_count and is_tag(row[layout.label_index].strip(" "))
        ):
            continue
        if len(row) != layout.column_count:
            delimiters = "tabs" if layout.is_tab_separated else "spaces"
            problem = (
                f"expected {layout.column_count} columns separated by {delimiters}, "
                f"found {len(row)}: {line[:80]!r}"
            )
            raise create_line_error(path, line_number, problem)
        if len(rows) == MAX_SENTENCE_TOKENS:
            problem = (
                f"this sentence has more than {MAX_SENTENCE_TOKENS:,} tokens. End each with a blank line."
            )
            raise create_line_error(path, line_numbers[0], problem)
        line_numbers.append(line_number)
        rows.append(row)
    if rows:
        yield line_numbers, rows


def read_columns(path: Path, encoding: str, layout: ColumnLayout) -> Iterable[Sentence]:
    token_index = layout.token_index
    label_index = layout.label_index
    for line_numbers, rows in _read_sentence_rows(path, encoding, layout):
        try:
            spans = decode_tags([row[label_index].strip(" ") for row in rows])
        except TagError as error:
            line = line_numbers[error.position]
            hint = " If this line is a header, remove it." if line == 1 else ""
            raise create_line_error(path, line, f"column {label_index + 1}: {error}{hint}") from None
        yield Sentence(
            [row[token_index].strip(" ") or row[token_index] for row in rows], spans, line_numbers[0]
        )
