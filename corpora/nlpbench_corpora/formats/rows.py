"""Reads rows with named fields from JSON Lines, CSV, TSV and Parquet files."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from nlpbench_corpora.errors import InputError, create_line_error, format_suggestion
from nlpbench_corpora.extras import format_install_advice
from nlpbench_corpora.formats.options import Format, ReadOptions
from nlpbench_corpora.formats.text_files import get_format_suffix, open_file, read_numbered_lines
from nlpbench_corpora.limits import MAX_LINE_CHARACTERS

_SUFFIX_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".jsonl", ".jsonlines", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    ".parquet": "parquet",
}
_DETECTION_CHARACTERS = 1 << 14
_JSON_OBJECT_START = re.compile(r'\ufeff?\s*\{\s*"[^"]*"\s*:')
_JSON_DOCUMENT_START = re.compile(r'\ufeff?\s*(\[\s*\{|\{\n)\s*"[^"]*"\s*:')
_TIME_TYPE = re.compile(r"\b(timestamp|duration|date\d+|time\d+)\[")


class Row(NamedTuple):
    """One row of a file. Field names are matched case-insensitively."""

    fields: dict[str, Any]
    path: Path
    line: int

    def create_error(self, problem: str) -> InputError:
        return create_line_error(self.path, self.line, problem)

    def find_key(self, name: str) -> str | None:
        """Return the key in `fields` that matches `name`, or None. An exact match takes precedence."""
        if name in self.fields:
            return name
        keys = [key for key in self.fields if key.lower() == name.lower()]
        if len(keys) > 1:
            raise self.create_error(f"both {keys[0]!r} and {keys[1]!r} could be {name!r}. Rename one.")
        return keys[0] if keys else None

    def get(self, name: str, default: Any = None) -> Any:
        key = self.find_key(name)
        return default if key is None else self.fields[key]

    def get_required(self, name: str) -> Any:
        if (key := self.find_key(name)) is None:
            is_table = _SUFFIX_FORMATS.get(get_format_suffix(self.path)) == "csv"
            hint = " The first line must name the columns." if is_table else ""
            raise self.create_error(
                f"there is no field {name!r}.{hint} {format_suggestion(name, self.fields):.400}"
            )
        return self.fields[key]

    def get_text(self, name: str) -> str:
        if not isinstance(value := self.get_required(name), str):
            raise self.create_error(f"the field {name!r} must be a string, not {format_field_value(value)}.")
        return value

    def get_list(self, name: str) -> list[Any]:
        if not isinstance(value := self.get_required(name), list):
            raise self.create_error(f"the field {name!r} must be a list, not {format_field_value(value)}.")
        return value


def format_field_value(value: object) -> str:
    """Return `value` as JSON, truncated for an error message."""
    return json.dumps(value, ensure_ascii=False, default=str)[:60]


def detect_row_format(path: Path, options: ReadOptions) -> Format | None:
    """Return the row format of `path`, or None if it is not a file of rows."""
    file_format = options.format or _SUFFIX_FORMATS.get(get_format_suffix(path))
    if file_format is None:
        return "jsonl" if _starts_with_json_objects(path, options.encoding) else None
    return file_format if file_format in ("jsonl", "csv", "unquoted-tsv", "parquet") else None


def _starts_with_json_objects(path: Path, encoding: str) -> bool:
    """Whether most of the first lines start like a JSON object. A pipe is not read: that would consume it."""
    if not path.is_file():
        return False
    with open_file(path, "rt", encoding=encoding, errors="replace") as file:
        head = file.read(_DETECTION_CHARACTERS)
    if _JSON_DOCUMENT_START.match(head):  # the reader's error is better than scoring JSON as text
        return True
    lines = [line for line in head.split("\n") if line.strip()]
    return 2 * sum(bool(_JSON_OBJECT_START.match(line)) for line in lines) > len(lines)


def read_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    match detect_row_format(path, options):
        case "jsonl":
            return _read_json_rows(path, options.encoding)
        case "parquet":
            return _read_parquet_rows(path)
        case _:
            return _read_table_rows(path, options)


def _read_json_rows(path: Path, encoding: str) -> Iterator[Row]:
    for line_number, line in read_numbered_lines(path, encoding):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except json.JSONDecodeError as error:
            problem = f"column {error.colno} is not valid JSON ({error.msg}). Write one object per line."
            raise create_line_error(path, line_number, problem) from None
        except (RecursionError, ValueError):
            raise create_line_error(
                path, line_number, "the JSON is nested too deeply, or has an integer with too many digits."
            ) from None
        if not isinstance(value, dict):
            raise create_line_error(
                path, line_number, f"expected a JSON object, found {line[:40]!r}. Write one per line."
            )
        yield Row(value, path, line_number)


def read_table_header(path: Path, encoding: str) -> tuple[str, list[str]]:
    """Return the delimiter of a CSV or TSV file, and the lower-case cells of its first non-empty line.

    The delimiter is a tab if that line has one, or else the more frequent of comma and semicolon.
    """
    first_line = next((line for _, line in read_numbered_lines(path, encoding) if line.strip(" \t,;")), "")
    candidates = "\t,;" if get_format_suffix(path) == ".tsv" else ",;"
    delimiter = "\t" if "\t" in first_line else max(candidates, key=first_line.count)
    return delimiter, [cell.strip(' "').lower() for cell in first_line.split(delimiter)]


def _read_table_rows(path: Path, options: ReadOptions) -> Iterator[Row]:
    encoding = options.encoding
    is_quoted = options.format != "unquoted-tsv"
    delimiter = read_table_header(path, encoding)[0] if is_quoted else "\t"
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    reader = csv.reader(
        (f"{line}\n" for _, line in read_numbered_lines(path, encoding)),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=is_quoted,
        strict=True,
    )
    header: list[str] = []
    next_line = 1
    try:
        for cells in reader:
            line = next_line
            next_line = reader.line_num + 1
            if len(header) == 1:
                cells = cells or [""]  # an empty text, kept so that later rows stay aligned
            elif not "".join(cells).strip():
                continue
            if not header:
                header = [name.strip() for name in cells]
                if duplicate_name := next((name for name in header if name and header.count(name) > 1), None):
                    raise create_line_error(
                        path, line, f"two columns are named {duplicate_name[:80]!r}. Rename one."
                    )
            elif len(cells) == len(header):
                is_multiline = next_line > line + 1
                if is_multiline and delimiter == "\t" and not options.format and _has_merged_rows(cells):
                    problem = (
                        "a quotation mark opens a field that appears to span several rows. Set the format "
                        'to "unquoted-tsv" if the mark is part of the text, or else to "csv".'
                    )
                    raise create_line_error(path, line, problem)
                yield Row(dict(zip(header, cells, strict=True)), path, line)
            else:
                problem = (
                    f"found {len(cells)} fields, but the header, "
                    f"{format_field_value(delimiter.join(header))}, has {len(header)}. The first line must "
                    f"name the columns, and a text that contains {delimiter!r} needs quotes."
                )
                raise create_line_error(path, line, problem)
    except csv.Error as error:
        fix = 'If no field is quoted, set the format to "unquoted-tsv".' if delimiter == "\t" else ""
        problem = f'a quoted field is malformed ({error}). Inside quotes, write " as "". {fix}'
        raise create_line_error(path, next_line, problem.strip()) from None


def _has_merged_rows(cells: list[str]) -> bool:
    """Whether every line of the multi-line row `cells` has as many tabs as a complete row."""
    return all(line.count("\t") == len(cells) - 1 for line in "\t".join(cells).split("\n"))


def _open_parquet_file(path: Path) -> Any:
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise InputError(f"{path}: Parquet needs pyarrow. {format_install_advice('parquet')}") from None
    return ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)


def _read_parquet_rows(path: Path) -> Iterator[Row]:
    try:
        with _open_parquet_file(path) as file:
            # Skip temporal columns: no reader needs them, and some Arrow values overflow Python's types.
            column_names = [
                column.name for column in file.schema_arrow if not _TIME_TYPE.search(str(column.type))
            ]
            batches = file.iter_batches(256, columns=column_names, use_threads=False)
            for row_number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                yield Row(row, path, row_number)
    except InputError:
        raise
    except (OSError, ValueError, NotImplementedError) as error:
        raise InputError(f"{path}: cannot be read as Parquet: {error}") from None


def read_parquet_tag_names(path: Path, field: str) -> list[str] | None:
    """Return the `ClassLabel` names that Hugging Face `datasets` stored for the column `field`, or None."""
    with _open_parquet_file(path) as file:
        metadata = (file.schema_arrow.metadata or {}).get(b"huggingface", "")
    try:
        feature = json.loads(metadata)["info"]["features"][field]
        return list((feature[0] if isinstance(feature, list) else feature["feature"])["names"])
    except (LookupError, TypeError, ValueError):
        return None
