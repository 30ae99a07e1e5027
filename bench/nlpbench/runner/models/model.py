"""A model's cache entry, which is keyed by its training code, options, data and seed."""

import os
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from nlpbench.console.progress import ignore_progress
from nlpbench.host.gpu import GpuDevice, get_device_name
from nlpbench.host.worker_client import Worker
from nlpbench.records.schema import Dependencies, Training
from nlpbench.runner.dependency_tracking import DependencyTracker
from nlpbench.runner.system import System
from nlpbench.worker.messages import ContextSpec, DependencyReport, PrepareRequest
from nlpbench_adapters.protocol import Device
from nlpbench_corpora.corpus import Corpus
from nlpbench_corpora.util.atomic_writes import write_atomically
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_digest, compute_tree_digest


class Manifest(BaseModel):
    """Describes a trained model. It is written last, so a model without one is incomplete."""

    format: int = 1
    entries: list[str]
    training: Training
    dependencies: Dependencies
    tagger_digest: str | None = None
    """The digest of the model that tagged the training data."""
    code: Dependencies = Dependencies()
    """The modules that training imported, including those that `recipe_version` replaces in the key."""
    variables: dict[str, str] = {}
    """Digests of the environment variables that the user's training code read."""
    has_child_processes: bool = True
    """Whether training may have read files in child processes, so that `dependencies` is incomplete."""
    comparison_id: str | None = None
    """Identifies the side and the `check` that trained the model, if one did."""

    def has_changed_variables(self) -> bool:
        return self.variables != compute_variable_digests(self.variables)


def compute_variable_digests(names: Iterable[str]) -> dict[str, str]:
    """Return a digest for each environment variable in `names`. A name that ends in `_` is a prefix."""
    return {
        name: compute_digest(
            {
                key: value
                for key, value in os.environ.items()
                if key == name or (name.endswith("_") and key.startswith(name))
            }
        )
        for name in names
    }


def _build_recipe(system: System, *, all_options: bool = False, portable: bool = False) -> list[object]:
    """List the parts of a model's key that come from `system`. `portable` omits machine-specific paths."""
    traits = system.traits
    config = system.config
    options = {
        name: value
        for name, value in config.options.items()
        if all_options or traits.training_options is None or name in traits.training_options
    }
    # Two projects may each have a tagger.py:Tagger of version 1.
    source_path = "" if system.is_built_in or portable else system.description.source
    if relocation := system.suite.relocation:
        source_path = source_path.replace(str(relocation.checkout), str(relocation.working_tree))
    code = source_path + traits.recipe_version if traits.recipe_version else system.source_digest
    environment = [config.requirements] if portable else system.environment
    return [config.adapter, code, options, system.artifacts, *environment]


def compute_model_digest(directory: Path, entries: list[str]) -> str:
    """Hash the `entries` that training wrote, but not the files that `prepare` or `load` adds later."""
    return compute_digest(
        [directory.joinpath(name).exists() and compute_tree_digest(directory / name) for name in entries]
    )


class Model:
    """One seed of a system. `corpus` is None for a system that does not train."""

    def __init__(
        self, system: System, corpus: Corpus | None, *, seed: int, tagger: Model | None = None
    ) -> None:
        self.system = system
        self.corpus = corpus
        self.seed = seed
        self.tagger = tagger
        data: list[object] = []
        self.training_splits = {
            name: corpus.splits[name] for name in ("train", "dev") if corpus and name in corpus.splits
        }
        if corpus:
            splits = {name: split.content.fingerprint for name, split in self.training_splits.items()}
            data = [splits, corpus.language, corpus.rules, system.traits.nested]
        self.key = compute_digest(
            [_build_recipe(system), data + (tagger.tagging_recipe if tagger else []), seed]
        )
        tagging = tagger and [
            tagger.portable_key,
            tagger.system.config.options,
            tagger.system.config.label_map,
        ]
        self.portable_key: str = compute_digest([_build_recipe(system, portable=True), data, tagging, seed])
        """Like `key`, but the same on every machine."""
        self.comparison_id: str | None = None
        self._set_cache_directory(self.key)

    def _set_cache_directory(self, name: str) -> None:
        self.directory = get_cache_directory() / "models" / name
        self.files_directory = self.directory / "files"
        self.manifest_path = self.directory / "manifest.json"

    def isolate_cache_entry(self, side: str, comparison_id: str) -> None:
        """Use a cached model only if this revision's code trained it, else the cache entry `<key>-<side>`.

        Two revisions have one key if they differ only in an imported module, or keep their `recipe_version`.
        `comparison_id` is unique to one side of one check.
        """
        self.comparison_id = comparison_id
        usable_directory = None
        entries: list[str] = []
        for name in (f"{self.key}-head", self.key):
            self._set_cache_directory(name)
            if manifest := self.load_manifest():
                usable_directory = self.directory
                entries = manifest.entries
        if side == "head" and (usable_directory == self.directory or not self.manifest_path.exists()):
            return
        self._set_cache_directory(f"{self.key}-{side}")
        if usable_directory and usable_directory != self.directory:
            shutil.rmtree(self.directory, ignore_errors=True)
            # Omit the files that the other side's `load` or `predict` added: they may cache its outputs.
            files = usable_directory / self.files_directory.name
            shutil.copytree(
                usable_directory,
                self.directory,
                ignore=lambda directory, names: set(names) - set(entries) if Path(directory) == files else (),
            )

    @property
    def directories(self) -> list[Path]:
        return [self.directory, *([self.tagger.directory] if self.tagger else [])]

    @property
    def tagging_recipe(self) -> list[object]:
        return [self.key, _build_recipe(self.system, all_options=True), self.system.config.label_map]

    def build_context(self, device: Device, language: str) -> ContextSpec:
        """`language` applies only if there is no training corpus to take it from."""
        self.files_directory.mkdir(parents=True, exist_ok=True)
        context: ContextSpec = {
            "model_dir": str(self.files_directory),
            "device": device,
            "threads": self.system.threads,
            "seed": self.seed,
            "language": self.corpus.language if self.corpus else language,
            "tagger": None,
        }
        if tagger := self.tagger:
            tagger_device = device if tagger.system.supports_device(device) else "cpu"
            tagger_context = tagger.build_context(tagger_device, context["language"])
            tagger_context["threads"] = self.system.threads
            context["tagger"] = {
                "context": tagger_context,
                "label_map": tagger.system.config.label_map,
                "batch_size": tagger.system.batch_size,
            }
        return context

    def start_worker(
        self, log: Path, gpu: GpuDevice | None, **options: bool
    ) -> AbstractContextManager[tuple[Worker, int]]:
        return self.system.start_worker(
            log, gpu, tagger=self.tagger.system if self.tagger else None, **options
        )

    @property
    def needs_preparation(self) -> bool:
        return self.system.description.has_prepare or bool(self.tagger and self.tagger.needs_preparation)

    def prepare_files(self, log: Path, gpu: GpuDevice | None, language: str) -> list[DependencyReport]:
        """Call `prepare` of the tagger and of the adapter, and return their dependency reports."""
        reports = self.tagger.prepare_files(log, self.tagger.select_gpu(gpu), language) if self.tagger else []
        if self.system.description.has_prepare:
            context = self.build_context(get_device_name(gpu), language)
            context["tagger"] = None
            with self.system.start_worker(log, gpu, tracks_dependencies=True, allows_downloads=True) as (
                worker,
                _,
            ):
                reports.append(worker.call(PrepareRequest(context=context), on_progress=ignore_progress))
        return reports

    def select_gpu(self, gpu: GpuDevice | None) -> GpuDevice | None:
        return gpu if gpu and self.system.supports_device("cuda") else None

    def get_digest(self) -> str | None:
        manifest = self.load_manifest()
        return manifest.training.model_digest if manifest else None

    def _read_manifest(self) -> Manifest | None:
        try:
            return Manifest.model_validate_json(self.manifest_path.read_bytes())
        except FileNotFoundError, ValueError:
            return None

    def has_changed_variables(self) -> bool:
        manifest = self._read_manifest()
        return bool(manifest and manifest.has_changed_variables())

    def load_manifest(self) -> Manifest | None:
        """Return the manifest if training finished and the model's files and dependencies are unchanged."""
        if not (manifest := self._read_manifest()) or manifest.has_changed_variables():
            return None
        is_intact = manifest.training.model_digest == compute_model_digest(
            self.files_directory, manifest.entries
        )
        if self.comparison_id and not self._is_from_this_revision(manifest):
            return None
        if self.tagger and self.tagger.get_digest() not in (None, manifest.tagger_digest):
            return None
        return (
            manifest
            if is_intact and DependencyTracker(self.system).are_unchanged(manifest.dependencies)
            else None
        )

    def _is_from_this_revision(self, manifest: Manifest) -> bool:
        if manifest.has_child_processes and not self.system.is_built_in:  # its inputs are unknown
            return manifest.comparison_id == self.comparison_id
        return not DependencyTracker(self.system).find_changed_file(manifest.code)

    def install_files(self, files: Path, manifest: Manifest) -> None:
        """Install a model that was trained on another machine, by moving the directory `files`."""
        self.directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self.directory / "lock"):
            self.manifest_path.unlink(missing_ok=True)
            shutil.rmtree(self.files_directory, ignore_errors=True)
            files.rename(self.files_directory)
            write_atomically(self.manifest_path, manifest.model_dump_json(indent=1))
