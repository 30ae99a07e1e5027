"""Chooses the default output directory, which two suites must not share."""

import os
from contextlib import suppress
from pathlib import Path

from nlpbench.records.store import RecordStore, read_record
from nlpbench.suite.loader import BUILT_IN_SUITE_DIRECTORY, Suite
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.util.hashing import compute_digest


def compute_suite_key(suite: Suite, output_directory: Path) -> str:
    """Identify the suite's file by its path relative to `output_directory`, without publishing that path."""
    if suite.path.parent == BUILT_IN_SUITE_DIRECTORY:
        return compute_digest(suite.name)
    path = suite.directory / suite.path.name
    with suppress(ValueError):  # on another Windows drive
        path = Path(os.path.relpath(path, output_directory.resolve()))
    return compute_digest(path.as_posix())


def _list_ownership(suite: Suite, output_directory: Path) -> list[bool]:
    """Return, for each record in `output_directory`, whether `suite` wrote it."""
    ownership = []
    for directory in (output_directory, *output_directory.glob("machines/*")):
        for path in RecordStore(directory).list_paths():
            with suppress(InputError):
                record = read_record(path)
                if record.suite_key:
                    ownership.append(record.suite_key == compute_suite_key(suite, directory))
                else:
                    ownership.append(record.suite in (None, suite.public_name))
    return ownership


def choose_output_directory(suite: Suite) -> Path:
    """Return `results/NAME`, or `results/PARENT-NAME` if another suite of that name has its records there."""
    qualified_name = f"{suite.directory.name}-{suite.name}"
    unique_name = f"{qualified_name}-{compute_suite_key(suite, Path('results'))[:8]}"
    candidates = [Path("results", name) for name in (suite.name, qualified_name, unique_name)]
    ownership = {directory: _list_ownership(suite, directory) for directory in candidates}
    owned = [directory for directory in candidates if any(ownership[directory])]
    unused = [directory for directory in candidates if not ownership[directory]]
    return [*owned, *unused, candidates[-1]][0]
