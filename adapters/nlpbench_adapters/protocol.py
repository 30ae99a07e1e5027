"""The adapter interface: the methods and attributes that an adapter defines, and their argument types.

An adapter is a plain class that inherits from nothing in this module. It must define the method of `Adapter`,
and may define any method of `OptionalAdapterMethods` and any attribute of `Traits`.

Its constructor receives the suite's `options` as keyword arguments. The constructor runs in every worker
process, including the one that plans the run, so it must be cheap. `train`, `prepare` and `load` run in
different processes, and share state only through files.

| Task          | Input       | Output                                                                |
|---------------|-------------|-----------------------------------------------------------------------|
| ner           | `list[str]` | `list[Span]`: `(start, end, label)` in token indices, `end` exclusive |
| summarization | `str`       | `str`                                                                 |
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

from nlpbench_corpora.documents import Span, TaskName

Device = Literal["cpu", "cuda"]
Input = TypeVar("Input")
Input_co = TypeVar("Input_co", covariant=True)
Input_contra = TypeVar("Input_contra", contravariant=True)
Output_co = TypeVar("Output_co", covariant=True)
Output_contra = TypeVar("Output_contra", contravariant=True)

TagFunction = Callable[[list[list[str]]], list[list[Span]]]
"""Maps tokenized sentences to the entity spans of each sentence."""


def _ignore_progress(step: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Context:
    """The run settings that `train`, `prepare` and `load` receive."""

    model_dir: Path
    """The directory that `train` writes the model to and `load` reads it from."""
    _: KW_ONLY
    device: Device = "cpu"
    threads: int = 1
    """The number of CPU threads that the adapter may use."""
    seed: int = 0
    """The seed for the adapter's random number generators."""
    language: str = "und"
    """The language code of the corpus, or "und" if it is undetermined."""
    progress: Callable[[int, int], None] = _ignore_progress
    """Call `progress(step, total)` with the completed and total step counts to update the progress bar."""
    tagger: TagFunction | None = None
    """The NER system that the suite names as this summarizer's `tagger`, or None."""


class Examples(Protocol[Input_co, Output_co]):
    """`(input, gold output)` pairs. Each iteration streams them from disk."""

    def __iter__(self) -> Iterator[tuple[Input_co, Output_co]]: ...

    def __len__(self) -> int: ...


TaggedSentences = Examples[list[str], list[Span]]
Summaries = Examples[str, str]


class Adapter(Protocol[Input, Output_co]):
    """The method that every adapter defines."""

    def predict(self, batch: list[Input]) -> Iterable[Output_co]:
        """Return one output per input, in order. This call is timed, including iteration over its result.

        Args:
            batch: The inputs, without their gold outputs.
        """


class OptionalAdapterMethods(Protocol[Input_contra, Output_contra]):
    """The methods that an adapter may define, in call order. Each is called only if it exists."""

    def unavailable(self, device: Device) -> str | None:
        """Return the reason to skip the cells on `device`, or None if the adapter can run on it.

        Called during planning, if every package in `Traits.packages` is importable.

        Args:
            device: A device that is visible to the worker.
        """

    def train(
        self,
        train: Examples[Input_contra, Output_contra],
        dev: Examples[Input_contra, Output_contra],
        context: Context,
    ) -> None:
        """Train a model, and write everything that `load` needs to `context.model_dir`.

        Called if `Traits.trains` is true and the model cache has no matching model.

        Args:
            train: The training split.
            dev: The validation split, which is empty if the corpus has none.
            context: The run settings. `model_dir` is empty, unless `Traits.resumes` is true and an
                earlier call was interrupted.
        """

    def prepare(self, context: Context) -> None:
        """Download or convert the model. Runs untimed, in a separate process, before any measurement.

        Args:
            context: The run settings. `model_dir` contains the output of `train`, if any.
        """

    def load(self, context: Context) -> None:
        """Load the model. Called once per worker process, before `predict`, and measured as load time.

        Args:
            context: The run settings. `model_dir` contains the output of `train` and `prepare`, if any.
        """

    def synchronize(self) -> None:
        """Block until asynchronous work has finished. Called before the timer is read.

        Without this method, the worker synchronizes torch and CuPy in GPU cells.
        """

    def facts(self) -> dict[str, Any]:
        """Return JSON-serializable metadata for the record. Called after the quality pass.

        Strings are masked in the record by default. The leaderboard shows the string `embeddings` and the
        counts `cut_inputs` and `cut_outputs`.
        """


@dataclass(frozen=True, kw_only=True)
class Traits:
    """The attributes that an adapter may declare on its class or instance, with their defaults.

    A built-in adapter may also declare two class attributes: `public_options`, the options whose strings a
    record may show, and `options_with_model`, the options that are valid together with the option `model`.
    """

    task: TaskName | None = None
    """The task that the adapter supports. None accepts either task."""
    devices: tuple[Device, ...] | None = None
    """The supported devices. If None, the adapter runs on a GPU only with `--device cuda`."""
    packages: tuple[str, ...] = ()
    """The import names of required packages. If one is missing, the system is skipped."""
    gpu_packages: tuple[str, ...] = ()
    """The import names of packages that only GPU cells require."""
    optional_packages: tuple[str, ...] = ()
    """The frameworks that a built-in adapter may import if they are installed."""
    extra: str | None = None
    """The nlpbench extra that installs `packages`."""
    nested: bool = True
    """If false, the adapter is trained on non-overlapping entities."""
    trains: bool = False
    """Whether to call `train`. Defaults to true for an adapter that defines `train`."""
    training_options: tuple[str, ...] | None = None
    """The names of the options that affect training. None means all options."""
    recipe_version: str | None = None
    """If set, cached models stay valid across edits to the adapter's source until this value changes."""
    resumes: bool = False
    """Whether `train` can resume from the files that an interrupted call left in `model_dir`."""
    artifacts: tuple[str, ...] = ()
    """The files and directories that the adapter reads, in addition to those that the suite lists."""
    runtime: str = ""
    """The version of any non-Python runtime that affects the timings. A change makes records stale."""
    warm_up_documents: int = 64
    """The number of documents to predict before timing. Raise it for a JIT-compiled runtime."""
    seeded: bool = False
    """Whether the outputs depend on `Context.seed` although the adapter does not train."""
    tagger_use: Literal["unused", "optional", "required"] = "optional"
    """Whether a summarizer calls `Context.tagger`. The suite's `tagger` key is validated against it."""


def get_traits(adapter: Any) -> Traits:
    declared = {name: getattr(adapter, name) for name in Traits.__annotations__ if hasattr(adapter, name)}
    return Traits(**{"trains": hasattr(adapter, "train"), **declared})
