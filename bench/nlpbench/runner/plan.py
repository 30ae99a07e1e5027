"""Expands a suite into cells, and finds those that cannot run."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product
from typing import Protocol

from nlpbench.host.errors import CellSkippedError
from nlpbench.host.gpu import GpuDevice, NvmlUnavailableError, find_gpu
from nlpbench.host.machine import describe_machine
from nlpbench.records.schema import Machine, Settings
from nlpbench.records.store import Variant
from nlpbench.runner.cell import Cell, CellSpec
from nlpbench.runner.models.model import Model
from nlpbench.runner.system import System
from nlpbench.suite.loader import Suite
from nlpbench.tasks.registry import TAGGER_TASK, TASKS
from nlpbench_adapters.protocol import Traits
from nlpbench_corpora.corpus import Corpus
from nlpbench_corpora.errors import CorpusMissingError, InputError, format_suggestion

DEVICES = ("cpu", "cuda")


def convert_to_list(values: Sequence[str] | None) -> list[str]:
    """Accept a single string where the Python API takes several."""
    return [values] if isinstance(values, str) else list(values or ())


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    runs: int | None = None
    """Overrides the suite's number of timed runs."""
    devices: Sequence[str] = ()
    """By default the CPU, and a GPU if there is one."""
    only: Sequence[str] = ()
    """Glob patterns of the systems and corpora to select. By default all are."""
    expands_sweeps: bool = True

    def __post_init__(self) -> None:
        if self.runs is not None and self.runs < 1:
            raise InputError(f"The number of runs must be at least 1, not {self.runs}.")
        for device in self.devices:
            if device not in DEVICES:
                raise InputError(f"There is no device {device!r}. {format_suggestion(device, DEVICES)}")

    def allows_device(self, device: str) -> bool:
        return not self.devices or device in self.devices


class CorpusSource(Protocol):
    def open_corpus(self, name: str, *, fetch: bool) -> Corpus:
        """Raise CorpusMissingError if the corpus is absent. `fetch` allows a download."""


def select_gpu(options: PlanOptions) -> GpuDevice | None:
    try:
        return find_gpu() if options.allows_device("cuda") else None
    except NvmlUnavailableError as error:
        if options.devices:
            raise InputError(
                f"The device cuda was requested, but no NVIDIA GPU was found ({error})."
            ) from None
        return None


class Plan:
    def __init__(
        self,
        suite: Suite,
        options: PlanOptions,
        *,
        corpus_source: CorpusSource | None = None,
        remote_machine: Machine | None = None,
    ) -> None:
        """`corpus_source` replaces the suite's corpora. `remote_machine` describes the cluster's workers."""
        self.suite = suite
        self._options = options
        self._corpus_source = corpus_source or suite
        self._is_remote = remote_machine is not None
        self._machine = remote_machine or describe_machine()
        self.gpu = None if remote_machine else select_gpu(options)
        if remote_machine and remote_machine.gpu and options.allows_device("cuda"):
            self.gpu = GpuDevice("", None, remote_machine.gpu)
        self.devices: list[GpuDevice | None] = [None] if options.allows_device("cpu") else []
        """None stands for the CPU."""
        if self.gpu:
            self.devices.append(self.gpu)
        pairs = [
            (system, corpus) for system, config in suite.config.systems.items() for corpus in config.corpora
        ]
        self.pairs = list(dict.fromkeys(pairs))
        """The names of the system and the corpus of all cells, selected or not."""
        self._corpora: dict[str, Corpus | CorpusMissingError] = {}
        self._systems: dict[tuple[str, Variant], System] = {}

    def is_selected(self, system_name: str, corpus_name: str) -> bool:
        patterns = self._options.only
        return not patterns or any(_matches_cell(pattern, system_name, corpus_name) for pattern in patterns)

    @cached_property
    def specs(self) -> list[CellSpec]:
        """The selected cells. Raises InputError if the configuration of any system is invalid."""
        for name in self.suite.config.systems:
            self._get_system(name)
        for pattern in self._options.only:
            if not any(_matches_cell(pattern, *pair) for pair in self.pairs):
                names = {name for pair in self.pairs for name in pair}
                raise InputError(
                    f"{pattern!r} matches no system or corpus of the suite. "
                    f"{format_suggestion(pattern, names)}"
                )
        return [
            self.create_spec(system_name, corpus_name, gpu=gpu, variant=variant)
            for system_name, corpus_name in self.pairs
            if self.is_selected(system_name, corpus_name)
            for gpu in self.devices
            for variant in self.list_variants(system_name, self._machine.usable_cores)
        ]

    def list_variants(self, system_name: str, core_count: int) -> list[Variant]:
        """List the variants by descending thread count, since the first variant trains the model."""
        sweep = self._options.expands_sweeps and self.suite.get_setting(
            self.suite.config.systems[system_name], "sweep"
        )
        if not sweep:
            return [()]
        axes = {
            "threads": {min(count, core_count) for count in sweep.threads},
            "batch_size": set(sweep.batch_size),
        }
        settings = [
            [(key, value) for value in sorted(values, reverse=True)] for key, values in axes.items() if values
        ]
        return list(product(*settings))

    def create_spec(
        self, system_name: str, corpus_name: str, *, gpu: GpuDevice | None = None, variant: Variant = ()
    ) -> CellSpec:
        system = self._get_system(system_name, variant)
        suite = self.suite
        settings = Settings(
            runs=self._options.runs or suite.config.runs,
            seeds=suite.get_setting(system.config, "seeds") or 1,
            threads=system.threads,
            batch_size=system.batch_size,
            timed_documents=suite.config.timed_documents,
            warm_up_documents=suite.get_setting(system.config, "warm_up_documents")
            or Traits.warm_up_documents,
        )
        machine = self._machine.model_copy(update={"gpu": gpu and gpu.description})
        return CellSpec(system=system, corpus_name=corpus_name, gpu=gpu, settings=settings, machine=machine)

    def create_cell(self, spec: CellSpec, *, fetch: bool = True, seed_count: int | None = None) -> Cell:
        """Raise CellSkippedError if the corpus is missing, and CellFailedError if the adapter is broken."""
        system = spec.system
        corpus = self.get_corpus(spec.corpus_name, fetch=fetch)
        traits = system.traits
        if traits.task not in (None, corpus.task):
            raise system.create_error(
                f"the adapter is for {traits.task}, but {corpus.name} is a corpus for {corpus.task}."
            )
        if system.config.label_map and not TASKS[corpus.task].accepts_label_map:
            raise system.create_error(
                f"label_map is for entities, but {corpus.name} is a corpus for {corpus.task}."
            )
        if system.config.train_on and not traits.trains:
            raise system.create_error("train_on is set, but this system does not train.")
        tagger = self._create_tagger(system, corpus, fetch)
        training_corpus = self._get_training_corpus(system, corpus.name, task=corpus.task, fetch=fetch)
        seed_count = (seed_count or spec.settings.seeds) if traits.trains or traits.seeded else 1
        models = [Model(system, training_corpus, seed=seed, tagger=tagger) for seed in range(seed_count)]
        return Cell(spec, corpus, models)

    def create_runnable_cell(self, spec: CellSpec, *, seed_count: int | None = None) -> Cell:
        cell = self.create_cell(spec, seed_count=seed_count)
        self.validate_cell(cell)
        return cell

    def validate_cell(self, cell: Cell) -> None:
        """Raise CellSkippedError if `cell` cannot run. A cluster's workers check their own packages."""
        supported_devices = cell.system.traits.devices
        if supported_devices is None and cell.spec.gpu and not self._options.devices:
            raise CellSkippedError("The adapter declares no devices. Use --device cuda to run it on the GPU.")
        if supported_devices is not None and cell.spec.device not in supported_devices:
            raise CellSkippedError(f"The adapter runs only on: {', '.join(supported_devices)}.")
        if not self._is_remote:
            cell.validate_environment()

    def get_corpus(self, name: str, *, fetch: bool = True) -> Corpus:
        if name not in self._corpora:
            try:
                self._corpora[name] = self._corpus_source.open_corpus(name, fetch=fetch)
            except CorpusMissingError as error:
                self._corpora[name] = error
        corpus = self._corpora[name]
        if isinstance(corpus, CorpusMissingError):
            raise CellSkippedError(str(corpus))
        return corpus

    def _get_system(self, name: str, variant: Variant = ()) -> System:
        if (name, variant) not in self._systems:
            gpu = None if self._is_remote else self.gpu
            self._systems[name, variant] = System(
                self.suite, name, gpu=gpu, core_count=self._machine.usable_cores, variant=variant
            )
        return self._systems[name, variant]

    def _get_training_corpus(
        self, system: System, test_corpus_name: str, *, task: str, fetch: bool
    ) -> Corpus | None:
        if not system.traits.trains:
            return None
        corpus = self.get_corpus(
            self.suite.get_training_corpus_name(system.config, test_corpus_name), fetch=fetch
        )
        if corpus.task != task:
            raise system.create_error(
                f"it would be trained on {corpus.name}, a corpus for {corpus.task}, not {task}."
            )
        if "train" not in corpus.splits:
            raise CellSkippedError(
                f"{corpus.name} has no train split here. Add one, or name another corpus with train_on."
            )
        return corpus

    def _create_tagger(self, summarizer: System, corpus: Corpus, fetch: bool) -> Model | None:
        """Return seed 0 of the NER system that the key `tagger` names, as `system` or `system/corpus`."""
        name = summarizer.config.tagger
        if name is None:
            if summarizer.traits.tagger_use == "required":
                raise summarizer.create_error(
                    'it needs a tagger. Add tagger = "NAME", with an NER system of the suite.'
                )
            return None
        if summarizer.traits.tagger_use == "unused" or not TASKS[corpus.task].accepts_tagger:
            raise summarizer.create_error(
                "tagger is set, but this adapter does not use a tagger. Remove the key."
            )
        pairs = [pair for pair in self.pairs if name in (pair[0], "/".join(pair))]
        if not pairs:
            raise summarizer.create_error(
                f"tagger names no system of the suite. {format_suggestion(name, self.suite.config.systems)}"
            )
        tagger = self._get_system(pairs[0][0])
        if tagger.traits.task not in (None, TAGGER_TASK) or tagger.config.tagger:
            raise summarizer.create_error(f"tagger names {tagger.name}, which is not an NER system.")
        if tagger.environment != summarizer.environment:
            raise summarizer.create_error(
                f"its tagger runs in its process, so {name} needs the same python and requirements."
            )
        corpus_names = {
            self.suite.get_training_corpus_name(tagger.config, corpus_name) for _, corpus_name in pairs
        }
        if tagger.traits.trains and len(corpus_names) > 1:
            raise summarizer.create_error(
                f'{name} is trained on several corpora. Choose one, as in tagger = "{"/".join(pairs[0])}".'
            )
        return Model(
            tagger, self._get_training_corpus(tagger, pairs[0][1], task=TAGGER_TASK, fetch=fetch), seed=0
        )


def _matches_cell(pattern: str, system_name: str, corpus_name: str) -> bool:
    names = (system_name, corpus_name, f"{system_name}/{corpus_name}")
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)
