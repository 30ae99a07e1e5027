"""A cell is one system on one corpus on one device."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple

from nlpbench.host.errors import CellFailedError
from nlpbench.host.gpu import GpuDevice, get_device_name
from nlpbench.host.worker_client import Worker
from nlpbench.records.schema import CorpusInfo, Machine, Settings, SplitInfo
from nlpbench.records.store import build_cell_name
from nlpbench.runner.models.model import Model
from nlpbench.runner.system import System
from nlpbench.tasks.alignment import generate_alignment_warnings
from nlpbench.tasks.base import OutputError, Task
from nlpbench.tasks.registry import create_task
from nlpbench.worker.messages import ContainerRule, LoadRequest, PredictRequest
from nlpbench_adapters.protocol import Device
from nlpbench_corpora.corpus import Corpus
from nlpbench_corpora.documents import Document

# In tokens of sentences, or characters of texts. A larger request would add to the worker's peak RAM.
_MAX_REQUEST_SIZE = 20_000

Batch = Sequence[Document]


@dataclass(frozen=True, kw_only=True)
class CellSpec:
    """The part of a cell that needs no corpus or adapter, which is enough to record a skip."""

    system: System
    corpus_name: str
    gpu: GpuDevice | None
    settings: Settings
    machine: Machine

    @property
    def device(self) -> Device:
        return get_device_name(self.gpu)

    @property
    def name(self) -> str:
        return build_cell_name(self.corpus_name, self.system.name, self.device, variant=self.system.variant)

    @property
    def title(self) -> str:
        details = ["cuda"] if self.gpu else []
        details += [f"{key} {value}" for key, value in self.system.variant]
        return f"{self.system.name} on {self.corpus_name}" + (f" ({', '.join(details)})" if details else "")


class PredictionBatch(NamedTuple):
    """The validated reply to one request."""

    outputs: list[Any]
    call_ns: list[int]
    cpu_ns: int
    waited_ns: int


def take_request(batches: Iterator[Batch], max_batch_count: int | None = None) -> list[Batch]:
    """Consume the batches of one request from `batches`. The list is empty once they are exhausted."""
    request = []
    size = 0
    for batch in batches:
        request.append(batch)
        size += sum(len(document.input) for document in batch)
        if size >= _MAX_REQUEST_SIZE or len(request) == max_batch_count:
            break
    return request


def describe_corpus(corpus: Corpus, split_names: Sequence[str]) -> CorpusInfo:
    return CorpusInfo(
        name=corpus.name,
        test_splits=corpus.test_splits,
        task=corpus.task,
        language=corpus.language,
        fields=create_task(corpus).row_fields,
        raw_text=corpus.is_raw,
        note=corpus.note,
        splits={
            name: SplitInfo(
                fingerprint=split.content.fingerprint,
                documents=split.content.document_count,
                verified=corpus.is_verified(name),
                difference=corpus.describe_difference(name),
            )
            for name, split in corpus.splits.items()
            if name in split_names
        },
    )


class Cell:
    def __init__(self, spec: CellSpec, corpus: Corpus, models: list[Model]) -> None:
        """`models` has one entry for each seed."""
        self.spec = spec
        self.system = system = spec.system
        self.corpus = corpus
        self.models = models
        self.tagger = models[0].tagger
        # A GPU loads kernels and grows its memory pools for each new batch shape.
        default_warm_up = system.traits.warm_up_documents * (4 if spec.gpu else 1)
        warm_up = system.suite.get_setting(system.config, "warm_up_documents") or default_warm_up
        self.settings = spec.settings.model_copy(update={"seeds": len(models), "warm_up_documents": warm_up})
        self.machine = spec.machine.model_copy(
            update={"python": system.description.python} if system.python else {}
        )
        self.task: Task = create_task(corpus)
        self.metrics = self.task.create_metrics()
        self.log = system.get_log_path(corpus.name, spec.device)
        training_corpus = models[0].corpus
        self.corpus_info = describe_corpus(
            corpus, [name for name in corpus.splits if name != "train" or training_corpus is corpus]
        )
        self.warnings = [*generate_alignment_warnings(corpus, corpus.test_splits)]
        self.trained_on = None
        if training_corpus:
            self.warnings += generate_alignment_warnings(training_corpus, list(models[0].training_splits))
            if training_corpus is not corpus:
                self.trained_on = describe_corpus(training_corpus, ["train", "dev"])

    @property
    def has_user_code(self) -> bool:
        return not all(model.system.is_built_in for model in (self.models[0], self.tagger) if model)

    @property
    def needs_verification(self) -> bool:
        """A user's adapter can have untracked inputs, such as a database or a service."""
        return self.has_user_code and self.system.suite.get_setting(self.system.config, "reuse") != "trust"

    @property
    def container_rule(self) -> ContainerRule | None:
        """How to rebuild CNEC's containers around the spans of a flat tagger."""
        if self.system.traits.nested:
            return None
        # Containers need CNEC's labels: the model's own if it was trained on CNEC, or else the mapped ones.
        training_corpus = self.models[0].corpus
        if training_corpus and (parts := create_task(training_corpus).container_parts):
            return {"parts": dict(parts), "label_map": {}}
        if parts := self.task.container_parts:
            return {"parts": dict(parts), "label_map": self.system.config.label_map}
        return None

    @contextmanager
    def start_loaded_worker(
        self, model: Model, *, tracks_dependencies: bool = False, rebuilds_containers: bool = True
    ) -> Iterator[tuple[Worker, int]]:
        """Yield a new process that has loaded `model`, and the nanoseconds from import to ready."""
        request = LoadRequest(
            context=model.build_context(self.spec.device, self.corpus.language),
            container_rule=self.container_rule if rebuilds_containers else None,
            raw_text_language=self.corpus.language if self.corpus.is_raw else None,
            batch_size=self.settings.batch_size,
        )
        with model.start_worker(self.log, self.spec.gpu, tracks_dependencies=tracks_dependencies) as (
            worker,
            open_ns,
        ):
            yield worker, open_ns + worker.call(request)["duration_ns"]

    def predict_documents(
        self, worker: Worker, documents: Iterable[Document], batch_size: int
    ) -> list[PredictionBatch]:
        batches: Iterator[Batch] = batched(documents, batch_size)
        return [self.predict_batches(worker, request) for request in iter(lambda: take_request(batches), [])]

    def predict_batches(self, worker: Worker, batches: Sequence[Batch]) -> PredictionBatch:
        """Send `batches` as one request."""
        reply = worker.call(
            PredictRequest(batches=[[document.input for document in batch] for batch in batches])
        )
        outputs = []
        for batch, batch_outputs in zip(batches, reply["outputs"], strict=True):
            outputs += self.validate_outputs(batch, batch_outputs)
        return PredictionBatch(
            outputs=outputs, call_ns=reply["call_ns"], cpu_ns=reply["cpu_ns"], waited_ns=reply["waited_ns"]
        )

    def validate_outputs(self, documents: Batch, outputs: list[Any]) -> list[Any]:
        """Convert JSON `outputs` to the task's type, or raise CellFailedError."""
        if len(outputs) != len(documents):
            raise CellFailedError(
                f"predict returned {len(outputs)} outputs for {len(documents)} inputs", self.log
            )
        validated = []
        for document, output in zip(documents, outputs, strict=True):
            try:
                validated.append(self.task.validate_output(document.input, output))
            except OutputError as error:
                location = f"the {self.task.document_unit} at line {document.line}"
                raise CellFailedError(
                    f"predict returned an invalid output for {location}: {error}", self.log
                ) from None
        return validated

    def validate_environment(self) -> None:
        """Raise CellSkippedError if this machine lacks a package or a device that the cell needs."""
        self.system.validate_availability(self.spec.device)
        if self.tagger:
            self.tagger.system.validate_availability("cpu")

    def validate_device_use(self, worker: Worker) -> None:
        if worker.gpu_meter and worker.gpu_meter.is_gpu_unused(worker.gpu_allocator_bytes):
            raise CellFailedError("ran on the CPU, although its device is cuda", self.log)
