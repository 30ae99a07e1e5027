"""A system of the suite: its settings, its adapter's description and digests, and its worker processes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from nlpbench.host.environments import resolve_interpreter
from nlpbench.host.errors import AdapterRaisedError, CellFailedError, CellSkippedError, MissingExtraError
from nlpbench.host.gpu import GpuDevice
from nlpbench.host.worker_client import Worker, WorkerLimits
from nlpbench.records.store import Variant, build_cell_name
from nlpbench.runner.harness_digest import compute_content_digest
from nlpbench.suite.loader import Suite
from nlpbench.suite.schema import format_validation_error
from nlpbench.worker.messages import AdapterSpec, DescribeRequest, OpenRequest
from nlpbench_adapters.protocol import Traits
from nlpbench_adapters.registry import BUILT_IN_ADAPTERS, get_adapter_references
from nlpbench_corpora.errors import InputError, format_suggestion
from nlpbench_corpora.extras import format_install_advice
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_digest, compute_file_digest, compute_tree_digest
from nlpbench_corpora.util.paths import is_installed_file
from nlpbench_corpora.util.source_files import list_python_files

_DEFAULT_TIMEOUT_SECONDS = 600
_DEFAULT_BATCH_SIZE = 64
_PACKAGE_EXTRAS = {"cupy": "spacy-cuda"}


@dataclass(frozen=True, kw_only=True)
class AdapterDescription:
    traits: Traits
    missing_packages: list[str]
    unavailable_reasons: dict[str, str]
    """By device, the reason why the adapter cannot run on this machine."""
    has_prepare: bool
    has_facts: bool
    source: str
    import_path: list[str]
    python: str


def format_missing_packages(traits: Traits, missing: list[str]) -> str:
    advice = f"Missing package: {', '.join(missing)}. "
    if not traits.extra:
        return advice + "Install it in the environment that runs nlpbench."
    return advice + format_install_advice(*(_PACKAGE_EXTRAS.get(name, traits.extra) for name in missing))


class System:
    def __init__(
        self, suite: Suite, name: str, *, gpu: GpuDevice | None, core_count: int, variant: Variant = ()
    ) -> None:
        """`variant` overrides the settings that a sweep varies. `core_count` caps `threads`."""
        self._gpu = gpu
        self.variant = variant
        self.suite = suite
        self.name = name
        self.config = suite.config.systems[name].model_copy(update=dict(variant))
        self.reference = self._resolve_reference(self.config.adapter)
        self.is_built_in = self.reference in BUILT_IN_ADAPTERS.values()
        self.threads: int = min(suite.get_setting(self.config, "threads") or core_count, core_count)
        max_memory_mb = suite.get_setting(self.config, "max_memory_mb")
        self.limits = WorkerLimits(
            call_timeout_seconds=suite.get_setting(self.config, "timeout") or _DEFAULT_TIMEOUT_SECONDS,
            training_seconds=suite.get_setting(self.config, "train_timeout"),
            memory_bytes=max_memory_mb and max_memory_mb * 1e6,
        )
        self.public_names = list(self.config.publish_options)
        """The options and facts whose strings a record may show."""
        if self.is_built_in:
            self._validate_built_in_options()
            self.public_names += getattr(resolve_name(self.reference), "public_options", ())

    def create_error(self, message: str) -> InputError:
        return self.suite.create_error(f"systems.{self.name}", message)

    def _resolve_reference(self, adapter: str) -> str:
        if adapter in BUILT_IN_ADAPTERS:
            return BUILT_IN_ADAPTERS[adapter]
        module_name, colon, _ = adapter.rpartition(":")
        if not colon:
            references = get_adapter_references()
            if adapter not in references:
                raise self.create_error(
                    f"there is no adapter {adapter!r}. {format_suggestion(adapter, references)} "
                    "Specify a custom adapter as file.py:Class or package.module:Class."
                )
            return references[adapter]
        if module_name.endswith(".py") and not (self.suite.directory / module_name).is_file():
            raise self.create_error(f"there is no file {self.suite.directory / module_name}.")
        return adapter

    def _validate_built_in_options(self) -> None:
        adapter = resolve_name(self.reference)
        hints = get_type_hints(adapter.__init__)
        inference_options = ("model", *getattr(adapter, "options_with_model", ()))
        for option, value in self.config.options.items():
            if "model" in self.config.options and option in hints and option not in inference_options:
                raise self.create_error(
                    f"option {option} is for training, but the option model names a trained model. "
                    "Remove one of them."
                )
            try:
                TypeAdapter(hints.get(option, Any)).validate_json(json.dumps(value), strict=True)
            except ValidationError as error:
                raise self.create_error(f"option {option}: {format_validation_error(error)}") from None

    def get_log_path(self, corpus_name: str, stage: str) -> Path:
        """Return a path in the cache: a log may quote the corpus, and the output directory is published."""
        return (
            get_cache_directory()
            / "logs"
            / compute_digest(str(self.suite.directory))[:8]
            / f"{build_cell_name(corpus_name, self.name, stage, variant=self.variant)}.log"
        )

    @contextmanager
    def start_worker(
        self,
        log: Path,
        gpu: GpuDevice | None = None,
        *,
        tagger: System | None = None,
        tracks_dependencies: bool = False,
        allows_downloads: bool = False,
    ) -> Iterator[tuple[Worker, int]]:
        """Yield a new worker that has constructed the adapter, and the duration of that in nanoseconds."""
        is_offline = self.is_built_in and (tagger or self).is_built_in and not allows_downloads
        request = OpenRequest(
            adapter=self._build_adapter_spec(),
            tagger=tagger._build_adapter_spec() if tagger else None,
            tracks_dependencies=tracks_dependencies,
            heartbeat_seconds=self.limits.heartbeat_seconds,
            relocation=list(map(str, self.suite.relocation)) if self.suite.relocation else None,
        )
        with Worker(
            directory=self.suite.directory,
            log=log,
            limits=self.limits,
            threads=self.threads,
            gpu=gpu,
            environment={"HF_HUB_OFFLINE": "1"} if is_offline else {},
            python=self.python,
        ) as worker:
            yield worker, worker.call(request)["duration_ns"]

    @cached_property
    def python(self) -> Path | None:
        """The interpreter of the system's separate environment, built on first use. None if it has none."""
        try:
            return resolve_interpreter(self.suite, self.config.python, self.config.requirements)
        except InputError as error:
            raise self.create_error(str(error)) from None

    def _build_adapter_spec(self) -> AdapterSpec:
        return {"reference": self.reference, "options": self.config.options, "is_built_in": self.is_built_in}

    @cached_property
    def _description(self) -> AdapterDescription | CellFailedError:
        log = self.get_log_path("all", "describe")
        log.unlink(missing_ok=True)
        try:
            with self.start_worker(log, self._gpu) as (worker, _):
                return TypeAdapter(AdapterDescription).validate_python(worker.call(DescribeRequest()))
        except ValidationError as error:
            raise self.create_error(
                f"the adapter declares {format_validation_error(error).removeprefix('traits.')}"
            ) from None
        except AdapterRaisedError as failure:
            if failure.error_type == "InputError" or (
                self.is_built_in and failure.error_type == "ValueError"
            ):
                raise self.create_error(failure.message) from None
            return failure
        except CellFailedError as failure:
            return failure

    @property
    def description(self) -> AdapterDescription:
        if isinstance(self._description, CellFailedError):
            raise self._description
        return self._description

    @property
    def traits(self) -> Traits:
        return self.description.traits

    def validate_availability(self, device: str) -> None:
        description, traits = self.description, self.traits
        if missing := [
            name for name in description.missing_packages if device == "cuda" or name in traits.packages
        ]:
            if self.python:
                raise CellSkippedError(
                    f"The system's environment lacks {', '.join(missing)}. Add that to its requirements."
                )
            error_class = MissingExtraError if self.is_built_in else CellSkippedError
            raise error_class(format_missing_packages(traits, missing))
        if device in description.unavailable_reasons:
            raise CellSkippedError(description.unavailable_reasons[device])

    def supports_device(self, device: str) -> bool:
        try:
            self.validate_availability(device)
        except CellSkippedError:
            return False
        return device in (self.traits.devices or ("cpu",))

    @property
    def batch_size(self) -> int:
        return self.suite.get_setting(self.config, "batch_size") or _DEFAULT_BATCH_SIZE

    def build_identity(self, *, includes_label_map: bool = True) -> list[object]:
        """List the values that determine the outputs, except for a trained model and imported modules."""
        config = self.config
        label_map = config.label_map if includes_label_map else {}
        parts = [config.adapter, self.source_digest, config.options, label_map, self.artifacts]
        return [*parts, *self.environment]

    @property
    def environment(self) -> list[object]:
        return [self.config.python, self.config.requirements] if self.python else []

    @cached_property
    def source_digest(self) -> str:
        return compute_content_digest(Path(self.description.source))

    @cached_property
    def importable_code_digest(self) -> str:
        """A digest of all code that the adapter could import, since a failed cell cannot list its imports."""
        directories = [Path(entry) for entry in self.description.import_path if Path(entry).is_dir()]
        sources = [
            path
            for directory in directories
            if not is_installed_file(str(directory))
            for path in list_python_files(directory)
        ]
        installed = [
            path / "RECORD" for directory in directories for path in sorted(directory.glob("*.dist-info"))
        ]
        return compute_digest([compute_file_digest(path) for path in sources + installed if path.is_file()])

    @property
    def artifact_paths(self) -> list[Path]:
        """The declared artifacts, and the file or directory that the option `model` names."""
        paths = [
            self.suite.directory / Path(name).expanduser()
            for name in (*self.config.artifacts, *self.traits.artifacts)
        ]
        for path in paths:
            if not path.exists():
                raise self.create_error(f"the artifact {path} does not exist.")
        # No other option is treated as a path: it may name a log, whose growth would make records stale.
        model = self.config.options.get("model")
        if isinstance(model, str) and 0 < len(model) < 256 and (self.suite.directory / model).exists():
            paths.append(self.suite.directory / model)
        return paths

    @cached_property
    def artifacts(self) -> list[str]:
        """The digest of each of `artifact_paths`."""
        return list(map(compute_tree_digest, self.artifact_paths))
