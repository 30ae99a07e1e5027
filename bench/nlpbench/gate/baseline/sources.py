"""Opens the base of a check: a git revision, another suite file, or a directory of stored records."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal
from uuid import uuid4

from nlpbench.gate.baseline.checkout import create_checkout
from nlpbench.gate.baseline.git import find_commit, find_repository
from nlpbench.gate.baseline.installed_copies import InstalledCopyDetector
from nlpbench.gate.baseline.used_files import ObservedCell
from nlpbench.gate.baseline.workspace import Workspace
from nlpbench.records.schema import Record
from nlpbench.records.store import read_records
from nlpbench.runner.cell import CellSpec
from nlpbench.runner.plan import Plan, PlanOptions
from nlpbench.suite.loader import BUILT_IN_SUITE_DIRECTORY, Relocation, Suite
from nlpbench.tasks.registry import create_task
from nlpbench_corpora.corpus import TEST_SPLITS, Corpus, Split
from nlpbench_corpora.errors import InputError

_REQUIREMENT_FILES = ("*.lock", "pylock*.toml", "requirements*.txt", "pyproject.toml", "environment.y*ml")


class Revision:
    """One side of a comparison. It uses a cached model only if its own code trained it."""

    def __init__(self, plan: Plan, side: Literal["base", "head"]) -> None:
        self.plan = plan
        self.side = side
        self._comparison_id = uuid4().hex

    def create_cell(self, spec: CellSpec, *, seed_count: int | None = None) -> ObservedCell:
        cell = ObservedCell(self.plan.create_cell(spec, seed_count=seed_count))
        for model in filter(None, [cell.tagger, *cell.models]):
            model.isolate_cache_entry(self.side, self._comparison_id)
        return cell


class _BaseCorpora:
    """The base's training data, with the working tree's test splits."""

    def __init__(self, workspace: Workspace, notes: list[str]) -> None:
        self._base = workspace.base
        self._head = workspace.head
        self._notes = notes
        self.head_corpora: dict[str, Corpus] = {}
        self.base_metric_names: dict[str, tuple[str, ...]] = {}
        """The base's `metrics` of each corpus in `head_corpora`. Empty for the task's default."""

    def open_corpus(self, name: str, *, fetch: bool) -> Corpus:
        try:
            head_corpus = self.head_corpora[name] = self._head.open_corpus(name, fetch=fetch)
        except InputError:
            return self._base.open_corpus(name, fetch=fetch)
        try:
            base_corpus = self._base.open_corpus(name, fetch=fetch)
        except InputError:
            self._notes.append(f"The base cannot open its own {name}, so its training data was not compared.")
            config = self._base.config.corpora.get(name)
            if config and (config.metrics or config.test):  # the metrics are not those of a built-in corpus
                self.base_metric_names[name] = tuple(config.metrics or ())
            return head_corpus
        self.base_metric_names[name] = base_corpus.scoring.metrics
        base_splits = {key: self._relocate_split(split) for key, split in base_corpus.splits.items()}
        if base_splits["test"].content != head_corpus.splits["test"].content:
            self._notes.append(
                f"The change alters the test split of {name}. Both sides are scored on the new one."
            )
        splits = {key: split for key, split in base_splits.items() if key not in TEST_SPLITS}
        splits |= {key: head_corpus.splits[key] for key in head_corpus.test_splits}
        return replace(head_corpus, splits=splits, language=base_corpus.language)

    def _relocate_split(self, split: Split) -> Split:
        """Use the base's version of files that an absolute path, such as NLPBENCH_DATA, names in the tree."""
        relocation = self._base.relocation
        files = tuple(relocation(path) if relocation else path for path in split.files)
        return replace(split, files=files) if all(path.is_file() for path in files) else split


class BaseRevision(Revision):
    """A base that runs in this check: a git revision or another suite file."""

    def __init__(self, name: str, workspace: Workspace, devices: Sequence[str]) -> None:
        self.name = name
        self.suite = workspace.base
        self.workspace = workspace
        self.changed_requirements = _find_changed_requirements(
            self.suite.relocation, workspace.head.directory
        )
        self.notes = [
            f"The change alters {file_name}, but both sides run in one environment, so any change of "
            "packages was not compared. Give a system its own requirements for that."
            for file_name in self.changed_requirements
        ]
        self._corpora = _BaseCorpora(workspace, self.notes)
        options = PlanOptions(devices=devices, expands_sweeps=False)
        super().__init__(Plan(self.suite, options, corpus_source=self._corpora), "base")

    def has_cell(self, system_name: str, corpus_name: str) -> bool:
        if (system_name, corpus_name) not in self.plan.pairs:
            return False
        return not self.suite.config.systems[system_name].expects_failure(corpus_name)

    @cached_property
    def installed_copies(self) -> InstalledCopyDetector | None:
        """None if the base is a second suite file in the same working tree."""
        copied_files = self.workspace.mirror.modification_times if self.workspace.mirror else {}
        return InstalledCopyDetector(self.suite.relocation, copied_files) if self.suite.relocation else None

    def create_cell(self, spec: CellSpec, *, seed_count: int | None = None) -> ObservedCell:
        cell = super().create_cell(spec, seed_count=seed_count)
        # A metric can depend on the corpus's language, and both sides must use the same metric.
        if head_corpus := self._corpora.head_corpora.get(spec.corpus_name):
            cell.metrics = create_task(head_corpus).create_metrics()
        return cell

    def find_replaced_headline(self, head_cell: ObservedCell) -> str | None:
        """Return the name of the base suite's headline metric, if `head_cell` has another one."""
        corpus = head_cell.corpus
        names = self._corpora.base_metric_names.get(head_cell.spec.corpus_name, corpus.scoring.metrics)
        base_task = create_task(replace(corpus, scoring=replace(corpus.scoring, metrics=names)))
        base_name = base_task.metric_names[0]
        return None if base_name == head_cell.metrics[0].name else base_name

    def create_counterpart(self, spec: CellSpec) -> ObservedCell:
        """Return the base's cell for the working tree's `spec`."""
        return self.create_cell(self.plan.create_spec(spec.system.name, spec.corpus_name, gpu=spec.gpu))


def _find_changed_requirements(relocation: Relocation | None, suite_directory: Path) -> list[str]:
    """Return the names of the requirement files that differ between the base and the working tree."""
    if relocation is None:
        return []
    paths = {
        path
        for directory in (relocation.working_tree, suite_directory)
        for pattern in _REQUIREMENT_FILES
        for path in directory.glob(pattern)
    }
    return sorted(
        path.name
        for path in paths
        if relocation(path).is_file() and relocation(path).read_bytes() != path.read_bytes()
    )


class StoredBase:
    """A base that consists of the records of an earlier run."""

    def __init__(self, directory: Path) -> None:
        """`directory` is an output directory or its `records` subdirectory."""
        self.name = str(directory)
        resolved = directory.resolve()
        records = read_records(resolved.parent if resolved.name == "records" else directory)
        self.records = [record for record in records if record.quality]

    def find_record(self, spec: CellSpec) -> Record | None:
        """Return the record of `spec`. Among those of a sweep, prefer its `threads`, then `batch_size`."""
        key = spec.system.name, spec.corpus_name, spec.device
        return max(
            (
                record
                for record in self.records
                if (record.system.name, record.corpus.name, record.device) == key
            ),
            key=lambda record: (
                record.settings.threads == spec.settings.threads,
                record.settings.batch_size == spec.settings.batch_size,
            ),
            default=None,
        )


Base = BaseRevision | StoredBase


@contextmanager
def open_base(
    reference: str | os.PathLike[str], head: Suite, *, devices: Sequence[str], shared: Sequence[str]
) -> Iterator[Base]:
    """Open `reference`, the value of `--base`. `shared` is `[check] shared`. Exiting deletes a checkout."""
    path = Path(reference)
    if path.is_file():
        suite = Suite(path)
        head_root = find_repository(head.directory)
        base_root = find_repository(suite.directory)
        if head_root and base_root and head_root != base_root:  # a second clone or worktree
            suite.relocation = Relocation(head_root, base_root)
        yield BaseRevision(str(reference), Workspace(suite, head, shared), devices)
    elif (path / "records").is_dir() or (path.is_dir() and path.resolve().name == "records"):
        yield StoredBase(path)
    else:
        root, commit = find_commit(head.directory, str(reference))
        with create_checkout(root, commit) as checkout:
            relocation = checkout.relocation
            base_suite_path = relocation(head.directory) / head.path.name
            is_built_in = head.path.parent == BUILT_IN_SUITE_DIRECTORY
            has_base_suite = not is_built_in and base_suite_path.is_file()
            suite = Suite(base_suite_path) if has_base_suite else copy(head)
            suite.path = Path(f"{reference}:{head.path.name}")
            suite.directory = relocation(head.directory)
            suite.relocation = relocation
            suite.directory.mkdir(parents=True, exist_ok=True)
            workspace = Workspace(suite, head, shared, checkout=checkout)
            revision = BaseRevision(f"{reference} ({commit[:10]})", workspace, devices)
            if not has_base_suite and not is_built_in:
                note = f"The base has no {head.path.name}, so it runs with the working tree's."
                revision.notes.append(note)
            yield revision
