"""Reads and writes the record files in an output directory."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from nlpbench.records.schema import FORMAT_VERSION, Record
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.util.atomic_writes import remove_temporary_files, write_atomically
from nlpbench_corpora.util.hashing import compute_digest

Variant = tuple[tuple[str, int], ...]
"""The settings that distinguish the cells of a sweep."""

_NUMBER_LIST = re.compile(r"\[\n[-\d.e+,\s]+\]")
_HEADER_LENGTH = 100
_RECORD_START = re.compile(rb'\{"format":\d+,"nlpbench":')
_CELL_NAME = re.compile(r"[^_]+_[^_]+_(cpu|cuda)(_t\d+)?(_b\d+)?")


class DamagedRecordError(InputError):
    pass


def _sanitize_name(name: str) -> str:
    # Lower case, since some file systems do not distinguish `CRF` from `crf`.
    safe_name = re.sub(r"[^a-z0-9.-]+", "-", name.lower()).strip(".-")[:60]
    return safe_name if safe_name == name else f"{safe_name}-{compute_digest(name)[:8]}"


def build_cell_name(corpus_name: str, system_name: str, device: str, *, variant: Variant = ()) -> str:
    """Return a unique file name for the cell, which is valid whatever characters the names contain."""
    return "_".join(
        [
            _sanitize_name(corpus_name),
            _sanitize_name(system_name),
            device,
            *(f"{key[0]}{value}" for key, value in variant),
        ]
    )


def get_variant(record: Record) -> Variant:
    return tuple((key, getattr(record.settings, key)) for key in record.swept)


def get_cell_name(record: Record) -> str:
    return build_cell_name(record.corpus.name, record.system.name, record.device, variant=get_variant(record))


def _is_record_file(path: Path) -> bool:
    """Whether `path` starts as a record does. Under a cell's name, a truncated start is enough."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = b"".join(file.read(_HEADER_LENGTH).split())
    if _RECORD_START.match(header):
        return True
    if _CELL_NAME.fullmatch(path.stem) and (b'{"format":1,"nlpbench":'.startswith(header.rstrip(b"\0"))):
        return True
    with suppress(ValueError, RecursionError):  # a formatter may have reordered the keys
        fields = json.loads(path.read_bytes())
        expected_keys = {"format"} if _CELL_NAME.fullmatch(path.stem) else {"format", "nlpbench"}
        return isinstance(fields, dict) and expected_keys <= fields.keys() and type(fields["format"]) is int
    return False


def read_record(path: Path) -> Record:
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format"]
        is_newer = version > FORMAT_VERSION
        if not is_newer:
            return Record.model_validate(fields)
    except (ValueError, ValidationError, KeyError, TypeError, RecursionError) as error:
        raise DamagedRecordError(
            f"Invalid record {path} ({type(error).__name__}). Run `nlpbench run` to regenerate it."
        ) from None
    raise InputError(
        f"{path} has record format {version}, from a newer nlpbench. Upgrade nlpbench to use it."
    )


def _write_record(path: Path, record: Record) -> None:
    text = _NUMBER_LIST.sub(lambda match: "".join(match[0].split()), record.model_dump_json(indent=1))
    write_atomically(path, text + "\n")


class RecordStore:
    """`records/` holds the leaderboard's records, and `superseded/` the measurements removed from it."""

    def __init__(self, output_directory: Path) -> None:
        self._current_directory = output_directory / "records"
        self._superseded_directory = output_directory / "superseded"

    def list_paths(self) -> list[Path]:
        """List the files that nlpbench wrote, including damaged ones. A user's other files are ignored."""
        return sorted(filter(_is_record_file, self._current_directory.glob("*.json")))

    def validate_path(self, name: str) -> None:
        if (path := self._current_directory / f"{name}.json").exists() and not _is_record_file(path):
            raise InputError(f"{path} was not written by nlpbench. Move it, or use another output directory.")

    def read_current_records(self) -> list[Record]:
        return [read_record(path) for path in self.list_paths()]

    def read_superseded_records(self, name: str) -> Iterator[Record]:
        """Yield the earlier measurements of the cell `name`, the latest first."""
        for path in sorted(self._superseded_directory.glob(f"{name}.*.json"), reverse=True):
            with suppress(InputError):
                yield read_record(path)

    def save_record(self, record: Record) -> None:
        name = get_cell_name(record)
        self.supersede_record(name, keeps_current_file=True)
        _write_record(self._current_directory / f"{name}.json", record)

    def rewrite_records(self, transform: Callable[[Record], Record]) -> None:
        """Apply `transform` to the current and the superseded records, in place."""
        for path in [*self.list_paths(), *self._superseded_directory.glob("*.*.json")]:
            with suppress(InputError):
                if (transformed := transform(record := read_record(path))) != record:
                    _write_record(path, transformed)

    def supersede_record(self, name: str, *, keeps_current_file: bool = False) -> None:
        """Remove the record of the cell `name`, after copying it to `superseded/` if it has a score."""
        path = self._current_directory / f"{name}.json"
        if not path.exists():
            return
        if (record := read_record(path)).quality:
            text = path.read_text(encoding="utf-8")
            timestamp = re.sub(r"\D", "", record.created)[:14]
            write_atomically(
                self._superseded_directory / f"{name}.{timestamp}-{compute_digest(text)[:8]}.json", text
            )
        if not keeps_current_file:
            path.unlink()

    def remove_temporary_files(self) -> None:
        for directory in (
            self._current_directory.parent,
            self._current_directory,
            self._superseded_directory,
        ):
            remove_temporary_files(directory)

    def quarantine_file(self, path: Path) -> Path:
        """Move the damaged file `path` to `superseded/`, and return its new path."""
        self._superseded_directory.mkdir(exist_ok=True)
        return path.replace(self._superseded_directory / f"{path.name}.damaged")


def read_records(output_directory: Path) -> list[Record]:
    if not (records := RecordStore(output_directory).read_current_records()):
        raise InputError(
            f"{output_directory / 'records'} contains no records. Specify the --out directory of a run."
        )
    return records
