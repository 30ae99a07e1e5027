"""Collects the files and modules that one side of a comparison used."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from nlpbench.gate.baseline.write_attribution import TimeIntervals
from nlpbench.host.worker_client import Worker
from nlpbench.records.schema import Dependencies
from nlpbench.runner.cell import Cell
from nlpbench.runner.dependency_tracking import EXTERNAL_PREFIX, DependencyTracker
from nlpbench.runner.models.model import Model
from nlpbench.runner.system import System
from nlpbench.worker.messages import AccessesRequest
from nlpbench_corpora.locate import DOWNLOAD_DIRECTORY
from nlpbench_corpora.util.directories import get_data_directory


@dataclass(kw_only=True)
class Accesses:
    """What the processes of a cell's quality passes reported. Unlike `Dependencies`, it has real paths."""

    files: dict[Path, int] = field(default_factory=dict)
    """Maps each file to its `st_mtime_ns` when it was first read."""
    modules: set[str] = field(default_factory=set)
    has_child_processes: bool = False
    worker_intervals: TimeIntervals = field(default_factory=TimeIntervals)
    """When a worker that loads and predicts was alive. Training and downloads are outside these."""


class ObservedCell(Cell):
    """A cell that collects the file accesses of the workers that track dependencies."""

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell.spec, cell.corpus, cell.models)
        self.accesses = Accesses()

    @contextmanager
    def start_loaded_worker(
        self, model: Model, *, tracks_dependencies: bool = False, rebuilds_containers: bool = True
    ) -> Iterator[tuple[Worker, int]]:
        interval = self.accesses.worker_intervals.record_interval() if tracks_dependencies else nullcontext()
        with (
            interval,
            super().start_loaded_worker(
                model, tracks_dependencies=tracks_dependencies, rebuilds_containers=rebuilds_containers
            ) as (worker, load_ns),
        ):
            yield worker, load_ns
            if tracks_dependencies:
                report = worker.call(AccessesRequest())
                for name, modification_time in report["files"].items():
                    self.accesses.files.setdefault(Path(name), modification_time)
                self.accesses.modules.update(report["modules"])
                self.accesses.has_child_processes |= report["has_child_processes"]


def list_systems(cell: Cell) -> list[System]:
    return [cell.system, cell.tagger.system] if cell.tagger else [cell.system]


def list_artifact_files(cell: Cell) -> list[Path]:
    declared = (path for system in list_systems(cell) for path in system.artifact_paths)
    return [file for path in declared for file in (path, *path.rglob("*")) if file.is_file()]


def collect_reads(cell: ObservedCell, dependencies: Dependencies, head: System) -> dict[Path, int]:
    """Return the files that `cell` read, imported or trained on. `head` is the working tree's system."""
    models = [model for model in (*cell.models, cell.tagger) if model]
    names = [*dependencies.files]
    for manifest in filter(None, (model.load_manifest() for model in models)):
        names += [*manifest.dependencies.files, *manifest.code.files]
    # The base's tracker would relocate an absolute path, and so hide that it leads to the working tree.
    cell_tracker = DependencyTracker(cell.system)
    head_tracker = DependencyTracker(head)
    paths = [
        (head_tracker if name.startswith(EXTERNAL_PREFIX) else cell_tracker).locate_file(name)
        for name in names
    ]
    paths += _iterate_training_files(models)
    # A file that has changed since the check began is the adapter's output, unless it was read before that.
    reads = {path: path.stat().st_mtime_ns for path in paths if path and path.is_file()}
    return reads | cell.accesses.files


def _iterate_training_files(models: Iterable[Model]) -> Iterator[Path]:
    """Yield the files that `models` train on, except a published corpus, which no revision changes."""
    for model in models:
        for name, split in model.training_splits.items():
            if model.corpus and not model.corpus.is_verified(name):
                yield from (path for path in split.files if not _is_downloaded(path))


def _is_downloaded(path: Path) -> bool:
    return path.is_relative_to(get_data_directory()) and DOWNLOAD_DIRECTORY in path.parts
