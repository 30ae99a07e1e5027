"""The record of one cell: a system on a corpus on a device. docs/records.md describes the format."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

from nlpbench.metrics.scores import LabelScore, MetricInfo, Score
from nlpbench_corpora.documents import TaskName

FORMAT_VERSION = 1

Status = Literal["ok", "skipped", "failed"]
Mode = Literal["latency", "batched"]
MODES: tuple[Mode, ...] = ("latency", "batched")


class _RecordModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class SystemInfo(_RecordModel):
    name: str
    adapter: str
    options: dict[str, JsonValue]
    label_map: dict[str, str]
    python: str | None = None
    requirements: list[str] = []
    artifacts: list[str] = []
    """The digest of each artifact."""
    facts: dict[str, JsonValue] = {}
    """The values that the adapter reported about itself."""
    publish_options: list[str] = []


class SplitInfo(_RecordModel):
    fingerprint: str
    documents: int
    verified: bool
    difference: str | None


class CorpusInfo(_RecordModel):
    name: str
    test_splits: list[str]
    task: TaskName | None = None
    language: str | None = None
    fields: tuple[str, str] | None = None
    """The source and target fields of a summarization corpus in a row format."""
    raw_text: bool = False
    """Whether the NER inputs were raw texts instead of tokenized sentences."""
    note: str | None = None
    splits: dict[str, SplitInfo] = {}
    """The splits that the cell used."""


class TaggerInfo(_RecordModel):
    system: SystemInfo
    trained_on: CorpusInfo | None
    model_digest: str | None


class Settings(_RecordModel):
    runs: int
    seeds: int
    threads: int
    batch_size: int
    timed_documents: int | Literal["all"]
    warm_up_documents: int


class Gpu(_RecordModel):
    name: str
    memory_bytes: int | None
    driver: str


class Machine(_RecordModel):
    cpu: str
    instruction_sets: list[str]
    cores: int
    usable_cores: int
    memory_bytes: int
    system: str
    python: str
    governor: str | None
    on_battery: bool | None
    gpu: Gpu | None = None


class Dependencies(_RecordModel):
    files: dict[str, str] = {}
    """Digests of the code and data that the adapter read."""
    packages: dict[str, str] = {}
    """Versions of the distributions that it imported."""
    frameworks: list[str] = []
    """The machine learning frameworks among `packages`."""
    builds: dict[str, str] = {}
    """Content digests of the distributions that were installed from a file or a URL."""


class Training(_RecordModel):
    seed: int
    device: str
    threads: int
    seconds: float
    peak_ram_bytes: int
    peak_gpu_bytes: int | None = None
    model_digest: str


class SeedResult(_RecordModel):
    seed: int
    score: float
    statistics: dict[str, list[int] | list[float]]
    """The metric's values for each document, in the order of the split."""
    pseudo_values: list[float] = []
    """For a plug-in metric: each document's jackknife pseudo-value, which paired tests resample."""


class MetricResult(_RecordModel):
    metric: str
    signature: str
    scores: dict[str, Score]
    labels: dict[str, LabelScore]
    seeds: list[SeedResult]
    info: MetricInfo | None = None
    """The description of a plug-in metric, so that reports do not need the plug-in. None if built in."""

    @property
    def headline(self) -> Score:
        return next(iter(self.scores.values()))


class Quality(_RecordModel):
    metrics: list[MetricResult]
    """The headline metric first."""
    outputs_digest: str
    output_checksums: list[int] = []
    """A 16-bit checksum of each output: enough to count equal outputs, too short to recover one."""


class TimingPass(_RecordModel):
    documents: int
    call_ns: list[int]
    cpu_ns: int
    waited_ns: int
    """The time spent waiting for a CPU core, if the operating system reports it."""
    peak_ram_bytes: int
    outputs_digest: str

    @property
    def total_ns(self) -> int:
        return sum(self.call_ns)

    @property
    def ns_per_document(self) -> float:
        return self.total_ns / self.documents

    @property
    def ms_per_document(self) -> float:
        return self.ns_per_document / 1e6

    @property
    def cpu_ms_per_document(self) -> float:
        return self.cpu_ns / self.documents / 1e6


class GpuUsage(_RecordModel):
    peak_bytes: int | None
    allocator_peak_bytes: int | None
    joules_per_document: float | None
    unread: dict[str, str]
    """For each field that is None, the reason why it could not be read."""


class Run(_RecordModel):
    load_ns: int
    first_call_ns: int
    loaded_ram_bytes: int
    passes: dict[Mode, TimingPass]
    gpu: GpuUsage | None = None

    @property
    def peak_ram_bytes(self) -> int:
        return max(timing_pass.peak_ram_bytes for timing_pass in self.passes.values())


class Timing(_RecordModel):
    split: str
    runs: list[Run]


class Record(_RecordModel):
    format: Literal[1] = 1
    nlpbench: str
    created: str
    status: Status
    reason: str | None = None
    expected_failure: bool = False
    log: str | None = None
    """A path relative to the cache directory."""
    warnings: list[str] = []
    system: SystemInfo
    corpus: CorpusInfo
    trained_on: CorpusInfo | None = None
    """The training corpus, if it differs from `corpus`."""
    tagger: TaggerInfo | None = None
    """The NER system that ran inside this summarizer."""
    device: str
    settings: Settings
    swept: list[Literal["threads", "batch_size"]] = []
    """The settings that the suite's `sweep` varies."""
    suite: str | None = None
    """A built-in suite's name, or the suite's path relative to the working directory."""
    suite_key: str | None = None
    """A digest of the suite's path relative to the output directory."""
    machine: Machine
    subject_key: str | None = None
    """A digest of the system, the corpus, the model and the metric signatures."""
    inference_key: str | None = None
    """The same without the label map and the metrics, which do not affect the timing."""
    predictions_digest: str | None = None
    """A digest of every seed's outputs before the label map."""
    conditions_key: str | None = None
    """A digest of the settings, the machine and the harness's code."""
    limits_key: str | None = None
    """A digest of the limits on time and memory and, for a failed cell, of the code that it could import."""
    dependencies: Dependencies = Dependencies()
    training: list[Training] = []
    quality: dict[str, Quality] = {}
    """Kept if the cell failed while it was being timed."""
    timing: Timing | None = None
    """Missing from an `ok` record only with a `reason`."""
