"""Stores a model's outputs as they arrive, so that scoring runs no model and an interrupted pass resumes.

Each process appends to one JSON Lines file, with a line for each chunk. A line repeats `dependencies`
only if they have changed. The outputs can quote the corpus, so they stay out of the results.
"""

import json
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nlpbench.host.errors import CellFailedError
from nlpbench.records.schema import Dependencies
from nlpbench.runner.cell import Cell
from nlpbench.runner.dependency_tracking import DependencyTracker
from nlpbench.runner.inference import (
    Predictions,
    can_split_pass,
    concatenate_chunks,
    count_test_documents,
    iterate_documents,
)
from nlpbench_corpora.util.atomic_writes import add_path_to_errors
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_digest


class ChunkWriter:
    """Appends the chunks of one process to `path`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._dependencies: Dependencies | None = None

    def append_chunk(self, chunk: Predictions) -> None:
        fields = {"start_index": chunk.start_index, "outputs": chunk.outputs, "facts": chunk.facts}
        if chunk.dependencies != self._dependencies:
            fields["dependencies"] = chunk.dependencies.model_dump()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with add_path_to_errors(self._path), self._path.open("a", encoding="ascii") as file:
            file.write(json.dumps(fields) + "\n")
        self._dependencies = chunk.dependencies


def _read_chunks(path: Path) -> Iterator[Predictions]:
    """Stop at the first invalid line, which a kill or a full disk may have truncated."""
    dependencies = None
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError), path.open("rb") as file:
        next_index = None
        for fields in map(json.loads, file):
            dependencies = Dependencies.model_validate(fields.get("dependencies", dependencies))
            chunk = Predictions(**{**fields, "dependencies": dependencies})
            if next_index not in (None, chunk.start_index):
                return
            next_index = chunk.indices.stop
            yield chunk


class PredictionCache:
    """The entry of one seed of one cell on one machine. It holds only the latest key, to bound its size."""

    def __init__(self, cell: Cell, seed: int, key: str) -> None:
        self._cell = cell
        self._key = key
        suite = cell.system.suite
        owner = compute_digest([str(suite.directory / suite.path.name), cell.machine.model_dump()])
        self._directory = get_cache_directory() / "predictions" / owner / cell.spec.name / str(seed)

    def create_writer(self) -> ChunkWriter:
        return ChunkWriter(self._directory / f"{self._key}.{uuid.uuid4().hex}.jsonl")

    def clear_entry(self) -> None:
        self._remove_files_except(set())

    def _remove_files_except(self, kept_paths: set[Path]) -> None:
        for path in set(self._directory.glob("*.jsonl")) - kept_paths:
            path.unlink(missing_ok=True)

    def load_shards(self, preparation: Dependencies, *, keeps_complete_pass: bool) -> list[Predictions]:
        """Return the valid shards, in order and without overlap, and remove all others.

        `preparation` is what the adapter's `prepare` has just read, which the shards must have read too.
        """
        candidates = {
            path: shard
            for path in self._directory.glob(f"{self._key}.*.jsonl")
            if (shard := self._load_shard(path, preparation))
        }
        shards: dict[Path, Predictions] = {}
        next_index = 0
        for path, shard in sorted(
            candidates.items(), key=lambda item: (item[1].start_index, -item[1].indices.stop)
        ):
            if shard.start_index >= next_index:
                shards[path] = shard
                next_index = shard.indices.stop
        is_complete = sum(len(shard.indices) for shard in shards.values()) == count_test_documents(self._cell)
        is_usable = keeps_complete_pass if is_complete else can_split_pass(self._cell)
        if not is_usable:
            shards = {}
        self._remove_files_except(set(shards))
        return list(shards.values())

    def _load_shard(self, path: Path, preparation: Dependencies) -> Predictions | None:
        if not (chunks := list(_read_chunks(path))):
            return None
        shard = concatenate_chunks(chunks)
        if not preparation.files.items() <= shard.dependencies.files.items():
            return None
        if not DependencyTracker(self._cell.system).are_unchanged(shard.dependencies):
            return None
        with suppress(CellFailedError):
            outputs = {
                name: self._cell.validate_outputs(list(documents), shard.outputs.get(name, []))
                for name, documents in iterate_documents(self._cell, shard.indices)
            }
            return replace(shard, outputs=outputs)
        return None
