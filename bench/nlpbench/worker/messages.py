"""The typed messages between the runner and a worker, which are sent as one JSON object per line.

A request is a dataclass whose type parameter is its reply. Replies and nested values are `TypedDict`s.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, NotRequired, TypedDict, TypeVar

from nlpbench_adapters.protocol import Device

Reply = TypeVar("Reply")


class AdapterSpec(TypedDict):
    reference: str
    """`file.py:Class` or `package.module:Class`."""
    options: dict[str, Any]
    is_built_in: bool


class ContextSpec(TypedDict):
    """The serializable fields of an adapter's `Context`."""

    model_dir: str
    device: Device
    threads: int
    seed: int
    language: str
    tagger: "TaggerSpec | None"


class TaggerSpec(TypedDict):
    context: ContextSpec
    label_map: dict[str, str]
    batch_size: int
    database_path: NotRequired[str]
    """An SQLite file that caches the tagger's outputs during training."""


class ExampleFileSpec(TypedDict):
    path: str
    count: int


class ContainerRule(TypedDict):
    """The arguments of `rebuild_containers`."""

    parts: dict[str, str]
    label_map: dict[str, str]


class DurationReply(TypedDict):
    duration_ns: int


class DescribeReply(TypedDict):
    traits: dict[str, Any]
    missing_packages: list[str]
    unavailable_reasons: dict[str, str]
    has_prepare: bool
    has_facts: bool
    source: str
    import_path: list[str]
    python: str


class PredictReply(TypedDict):
    outputs: list[list[Any]]
    """The outputs of each batch."""
    call_ns: list[int]
    cpu_ns: int
    waited_ns: int


class DependencyReport(TypedDict):
    files: list[str]
    """Absolute paths."""
    packages: list[str]
    """Top-level import names."""


class AccessReport(TypedDict):
    files: dict[str, int]
    """Maps each path to its `st_mtime_ns` when it was first read."""
    modules: list[str]
    has_child_processes: bool


class TrainingInputsReply(TypedDict):
    dependencies: DependencyReport
    variable_names: list[str]
    script_paths: list[str]
    has_child_processes: bool


class AttentionReply(TypedDict):
    summary: str
    rows: list[str]
    columns: list[str]
    weights: list[list[list[list[float]]]]
    """Indexed by layer, head, row and column."""


@dataclass(kw_only=True)
class Request(Generic[Reply]):
    phase: ClassVar[str]
    """Names the request in the reason of a failure."""


@dataclass(kw_only=True)
class OpenRequest(Request[DurationReply]):
    """Import and construct the adapter, and a summarizer's tagger."""

    phase = "import or construction"
    adapter: AdapterSpec
    tagger: AdapterSpec | None
    tracks_dependencies: bool
    heartbeat_seconds: float
    relocation: list[str] | None
    """The working tree, and the checkout of another revision to import from instead."""


class DescribeRequest(Request[DescribeReply]):
    phase = "describe"


@dataclass(kw_only=True)
class TrainRequest(Request[None]):
    phase = "train"
    train: ExampleFileSpec
    dev: ExampleFileSpec
    context: ContextSpec


class TrainingInputsRequest(Request[TrainingInputsReply]):
    phase = "dependencies"


@dataclass(kw_only=True)
class PrepareRequest(Request[DependencyReport]):
    phase = "prepare"
    context: ContextSpec


@dataclass(kw_only=True)
class LoadRequest(Request[DurationReply]):
    phase = "load"
    context: ContextSpec
    container_rule: ContainerRule | None = None
    raw_text_language: str | None = None
    """If set, inputs are whole texts, which are split into sentences and tokens inside the timed call."""
    batch_size: int = 1
    """The number of sentences of a raw text in one call of the adapter."""


@dataclass(kw_only=True)
class PredictRequest(Request[PredictReply]):
    phase = "predict"
    batches: list[list[Any]]


class DependenciesRequest(Request[DependencyReport]):
    phase = "dependencies"


class AccessesRequest(Request[AccessReport]):
    phase = "dependencies"


class FactsRequest(Request[dict[str, Any]]):
    phase = "facts"


@dataclass(kw_only=True)
class AttentionRequest(Request[AttentionReply]):
    phase = "attention"
    text: str
    kind: str


class AllowSuspensionRequest(Request[None]):
    """Have Linux resume the worker if the runner dies, which a suspended process could not notice."""

    phase = "suspension"


class ExitRequest(Request[None]):
    phase = "exit"


class Usage(TypedDict):
    """The memory statistics that only the worker can read. Sizes are in bytes."""

    has_forked: bool
    worker_maxrss: int
    exited_child_maxrss: int
    gpu_allocator_bytes: int | None


class ResultMessage(TypedDict):
    kind: Literal["result"]
    reply: Any
    usage: Usage


class ErrorMessage(TypedDict):
    kind: Literal["error"]
    error_type: str
    message: str
    is_public: bool
    """Whether nlpbench wrote `message`, so that a record may show it."""


class HeartbeatMessage(TypedDict):
    kind: Literal["heartbeat"]
    step: int
    total: int


WorkerMessage = ResultMessage | ErrorMessage | HeartbeatMessage


def serialize_request(request: Request[Any]) -> dict[str, Any]:
    return {"type": type(request).__name__, "fields": vars(request)}


def deserialize_request(message: dict[str, Any]) -> Request[Any]:
    request: Request[Any] = globals()[message["type"]](**message["fields"])
    return request
