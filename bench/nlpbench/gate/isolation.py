"""Decides whether the two sides of a comparison were isolated, and describes what they shared."""

import json
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nlpbench.gate.baseline.sources import BaseRevision
from nlpbench.gate.baseline.used_files import collect_reads, list_artifact_files, list_systems
from nlpbench.gate.context import LiveResult
from nlpbench.records.redaction import redact_value
from nlpbench.runner.cell import Cell
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_digest

_MAX_NAMES = 10
_MAX_NOTE_NAMES = 3


@dataclass(frozen=True)
class SharingAnalysis:
    incomparable_reason: str | None
    notes: list[str]


def get_artifact_digests(cell: Cell) -> dict[str, str]:
    digests = {
        _format_path(path, cell.system.suite.directory): artifact_digest
        for system in list_systems(cell)
        for path, artifact_digest in zip(system.artifact_paths, system.artifacts, strict=True)
    }
    if model_digest := cell.models[0].get_digest():
        digests["trained model"] = model_digest
    return digests


def analyze_sharing(revision: BaseRevision, base: LiveResult, head: LiveResult) -> SharingAnalysis:
    """Raise SharedCodeError if both sides import one installed copy of the repository's code."""
    workspace = revision.workspace
    directory = head.cell.system.suite.directory
    if revision.installed_copies:
        modules = _get_imported_modules([base, head])
        revision.installed_copies.validate_separate_code(base.cell.system, head.cell.system, modules)
    # An artifact counts as read, since native code may load it, unless the base overwrote its copy.
    overwritten = workspace.find_overwritten_files()
    base_reads, head_reads = (
        dict.fromkeys(path for path in list_artifact_files(side.cell) if path not in overwritten)
        | collect_reads(side.cell, side.dependencies, head.cell.system)
        for side in (base, head)
    )
    inputs = workspace.find_unversioned_inputs(base_reads, head_reads)
    undeclared = {path for path in inputs if not workspace.is_shared(path)}
    reasons = [
        _describe_submodule(path, directory, workspace.shared)
        for path in workspace.find_undeclared_submodules()
    ]
    if undeclared:
        reasons.append(_describe_undeclared(undeclared, directory, workspace.shared))
    caches = {path for path in _find_adapter_caches(base, head) - undeclared if not workspace.is_shared(path)}
    if caches and not workspace.is_unchanged:
        reasons.append(_describe_adapter_caches(caches, directory, workspace.shared))
    if workspace.stale_outputs:
        reasons.append(_describe_stale_outputs(workspace.stale_outputs, directory, workspace.shared))
    common_files = {
        path
        for path in _resolve_data_files(base_reads) & _resolve_data_files(head_reads)
        if not path.is_relative_to(get_cache_directory())
    } - _list_corpus_files(head)
    notes = [] if undeclared or caches else _describe_common_files(common_files | inputs, directory)
    return SharingAnalysis(" ".join(reasons) or None, notes + _describe_common_code(base.cell, head.cell))


def _find_adapter_caches(base: LiveResult, head: LiveResult) -> set[Path]:
    """Return the files that the base read and that the head's adapter wrote, in this or an earlier check.

    A marker file records each, since a repeated check finds the cache filled and sees no write.
    """
    if not head.cell.has_user_code:
        return set()
    cache_directory = get_cache_directory()
    paths = set()
    for path, modification_time in base.cell.accesses.files.items():
        if path.is_relative_to(cache_directory):
            continue
        marker = cache_directory / "adapter-caches" / compute_digest(str(path))
        if modification_time in head.cell.accesses.worker_intervals:
            marker.parent.mkdir(exist_ok=True)
            marker.touch()
        if marker.exists():
            paths.add(path)
    return paths


def _get_imported_modules(sides: Collection[LiveResult]) -> set[str] | None:
    """Return None if a user's adapter ran code whose imports are unknown: training, or a child process."""
    for side in sides:
        systems = [system for system in list_systems(side.cell) if not system.is_built_in]
        if any(system.traits.trains or side.cell.accesses.has_child_processes for system in systems):
            return None
    return {module for side in sides for module in side.cell.accesses.modules}


def _resolve_data_files(paths: Iterable[Path]) -> set[Path]:
    return {path.resolve() for path in paths if path.is_file() and path.suffix != ".py"}


def _list_corpus_files(side: LiveResult) -> set[Path]:
    corpora = [model.corpus for model in (*side.cell.models, side.cell.tagger) if model and model.corpus]
    return {path.resolve() for corpus in corpora for split in corpus.splits.values() for path in split.files}


def _format_path(path: Path, directory: Path) -> str:
    if path.is_relative_to(directory):
        return path.relative_to(directory).as_posix()
    return str(redact_value(str(path), directory))


def _format_entry(path: Path, directory: Path) -> str:
    """Return `path` as an entry of `[check] shared`, which is relative to the suite's `directory`."""
    return Path(os.path.relpath(path, directory)).as_posix()


def _join_names(names: list[str], max_count: int) -> str:
    omitted_count = len(names) - max_count
    return ", ".join(names[:max_count]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def _format_shared_line(entries: Iterable[str]) -> str:
    return f"shared = {json.dumps(list(dict.fromkeys(entries)), ensure_ascii=False)}"


def _format_paths(paths: set[Path], directory: Path, declared: list[str]) -> tuple[str, str]:
    """Return a list of `paths` for a message, and the `shared` line that adds them to `declared`."""
    entries = names = sorted(_format_entry(path, directory) for path in paths)
    if len(names) > _MAX_NAMES:
        parents = {name: PurePosixPath(name).parent for name in names}
        entries = [name if parent.name in ("", "..") else f"{parent}/" for name, parent in parents.items()]
    return _join_names(names, _MAX_NAMES), _format_shared_line([*declared, *entries])


def _describe_adapter_caches(paths: set[Path], directory: Path, declared: list[str]) -> str:
    names, shared_line = _format_paths(paths, directory, declared)
    return (
        f"The base read files that the working tree's adapter wrote: {names}. If they cache its outputs, "
        "turn the cache off. If both revisions write the same content to them, add this under [check] in "
        f"the suite: {shared_line}"
    )


def _describe_stale_outputs(paths: set[Path], directory: Path, declared: list[str]) -> str:
    names, shared_line = _format_paths(paths, directory, declared)
    return (
        "The working tree's `prepare` did not rebuild these outputs, so they may predate the change: "
        f"{names}. Delete them and check again. If both revisions build the same files, add this under "
        f"[check] in the suite: {shared_line}"
    )


def _describe_undeclared(paths: set[Path], directory: Path, declared: list[str]) -> str:
    names, shared_line = _format_paths(paths, directory, declared)
    return (
        "The base has no separate version of these inputs, so a change to them would go unnoticed: "
        f"{names}. Track them with git and open them by relative paths, or let "
        "`prepare` build them inside the repository. If both revisions use the same files, add this under "
        f"[check] in the suite: {shared_line}"
    )


def _describe_submodule(path: Path, directory: Path, declared: list[str]) -> str:
    entry = _format_entry(path, directory)
    return (
        f"The base has the submodule {entry}, which is not in this clone. Clone it to that path. If no "
        f"system uses it, add this under [check] in the suite: {_format_shared_line([*declared, entry])}"
    )


def _describe_common_files(paths: set[Path], directory: Path) -> list[str]:
    if not paths:
        return []
    names = _join_names([_format_path(path, directory) for path in sorted(paths)], _MAX_NOTE_NAMES)
    return [
        f"The weights were not compared: both sides read the same {names}. "
        "If the change replaces them, let the suite's prepare command fetch each side's own."
    ]


def _describe_common_code(base: Cell, head: Cell) -> list[str]:
    source = head.system.description.source
    directory = head.system.suite.directory
    if (
        head.system.is_built_in
        or directory == base.system.suite.directory
        or source != base.system.description.source
    ):
        return []
    return [f"The code was not compared: both sides ran the same {_format_path(Path(source), directory)}."]
