"""Holds a worker's adapter, and handles each request of `messages` with it."""

import atexit
import gc
import inspect
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from nlpbench.worker import devices, messages
from nlpbench.worker.examples import ExampleFile
from nlpbench.worker.file_tracker import FileTracker, list_imported_packages
from nlpbench.worker.imports import AdapterFinder, import_class, is_importable
from nlpbench.worker.relocation import Relocator
from nlpbench.worker.tagging import CachingTagger, create_batched_tagger, load_tagger
from nlpbench.worker.timing import Predict, materialize_outputs, read_run_queue_wait_ns, time_batches
from nlpbench.worker.variable_tracker import VariableTracker
from nlpbench_adapters.common.hidden_packages import FRAMEWORKS
from nlpbench_adapters.ner.flat import rebuild_containers
from nlpbench_adapters.protocol import Context, TagFunction, get_traits
from nlpbench_corpora.errors import InputError, format_suggestion

Reply = TypeVar("Reply")

_PR_SET_PDEATHSIG = 1


def _validate_options(adapter_class: Any, options: dict[str, Any]) -> None:
    signature = inspect.signature(adapter_class)
    unknown_names = sorted(options.keys() - signature.parameters.keys())
    if unknown_names and all(
        parameter.kind != parameter.VAR_KEYWORD for parameter in signature.parameters.values()
    ):
        name = unknown_names[0]
        raise InputError(
            f"the adapter has no option {name!r}. {format_suggestion(name, signature.parameters)}"
        )
    try:
        signature.bind(**options)
    except TypeError as error:
        raise InputError(f"the options do not match the adapter's constructor: {error}.") from None


def _construct_adapter(spec: messages.AdapterSpec, finder: AdapterFinder) -> Any:
    adapter_class = import_class(spec["reference"], finder)
    _validate_options(adapter_class, spec["options"])
    adapter = adapter_class(**spec["options"])
    if not hasattr(adapter, "predict"):
        raise InputError(f"{spec['reference']} has no predict method.")
    return adapter


def _is_gpu_visible() -> bool:
    return bool(os.environ["CUDA_VISIBLE_DEVICES"])


def _list_declared_packages(adapter: object) -> list[str]:
    traits = get_traits(adapter)
    return [*traits.packages, *traits.optional_packages, *(traits.gpu_packages if _is_gpu_visible() else ())]


def _create_predict(adapter: Any, request: messages.LoadRequest) -> Predict:
    def predict_batch(batch: list[Any]) -> list[Any]:
        return materialize_outputs(adapter.predict(batch))

    def predict_with_containers(batch: list[Any]) -> list[Any]:
        assert rule
        return [
            rebuild_containers(map(tuple, spans), rule["parts"], rule["label_map"])
            for spans in predict_batch(batch)
        ]

    rule = request.container_rule
    predict = predict_with_containers if rule else predict_batch
    if request.raw_text_language is None:
        return predict
    from nlpbench_adapters.ner.raw_text import Segmenter  # uses memory only for raw text

    if not is_importable("ufal.morphodita"):
        raise InputError("raw text needs ufal.morphodita. Install it in the system's environment.")
    tag = create_batched_tagger(predict, {}, request.batch_size)
    return partial(Segmenter(request.raw_text_language).tag, tag=tag)


class Session:
    def __init__(self, send: Callable[[messages.WorkerMessage], None]) -> None:
        self._send = send
        self._last_heartbeat = time.monotonic()
        self._has_forked = False
        self._device = "cpu"
        self._file_tracker: FileTracker | None = None
        self._variable_tracker: VariableTracker | None = None
        if sys.platform != "win32":
            os.register_at_fork(before=lambda: setattr(self, "_has_forked", True))
        self._handlers: dict[type, Callable[[Any], Any]] = {}
        self._add_handler(messages.OpenRequest, self._open_adapter)
        self._add_handler(messages.DescribeRequest, self._describe_adapter)
        self._add_handler(messages.TrainRequest, self._train_model)
        self._add_handler(messages.TrainingInputsRequest, self._list_training_inputs)
        self._add_handler(messages.PrepareRequest, self._prepare_model)
        self._add_handler(messages.LoadRequest, self._load_model)
        self._add_handler(messages.PredictRequest, self._predict_batches)
        self._add_handler(messages.DependenciesRequest, self._list_dependencies)
        self._add_handler(messages.AccessesRequest, self._list_accesses)
        self._add_handler(messages.FactsRequest, self._get_facts)
        self._add_handler(messages.AttentionRequest, self._compute_attention)
        self._add_handler(messages.AllowSuspensionRequest, self._allow_suspension)

    def _add_handler(
        self, request_type: type[messages.Request[Reply]], handler: Callable[[Any], Reply]
    ) -> None:
        self._handlers[request_type] = handler

    def handle_request(self, request: messages.Request[Any]) -> messages.ResultMessage:
        reply = self._handlers[type(request)](request)
        return {"kind": "result", "reply": reply, "usage": self._read_usage()}

    def _open_adapter(self, request: messages.OpenRequest) -> messages.DurationReply:
        self._heartbeat_seconds = request.heartbeat_seconds
        if request.tracks_dependencies:
            self._file_tracker = FileTracker()
        finder = AdapterFinder()
        if request.relocation:
            Relocator(finder, *request.relocation)
        is_built_in = all(spec["is_built_in"] for spec in (request.adapter, request.tagger) if spec)
        if is_built_in:
            # Runs after the frameworks' handlers. It skips their unloading, which is slow and crashes Java.
            atexit.register(os._exit, 0)
        else:
            if request.tracks_dependencies:
                package = request.adapter["reference"].partition(":")[0].partition(".")[0]
                self._variable_tracker = VariableTracker(package)
            finder.add_user_directory(Path.cwd())
        start_ns = time.perf_counter_ns()
        self._adapter = _construct_adapter(request.adapter, finder)
        self._tagger = request.tagger and _construct_adapter(request.tagger, finder)
        duration_ns = time.perf_counter_ns() - start_ns
        self._traits = get_traits(self._adapter)
        if is_built_in:
            finder.hidden_packages = FRAMEWORKS.difference(
                *map(_list_declared_packages, (self._adapter, self._tagger))
            )
        return {"duration_ns": duration_ns}

    def _describe_adapter(self, _: messages.DescribeRequest) -> messages.DescribeReply:
        import platform  # here, so that it does not count in the memory of timed workers

        traits = self._traits
        missing = [name for name in (*traits.packages, *traits.gpu_packages) if not is_importable(name)]
        reasons = {}
        if hasattr(self._adapter, "unavailable") and set(missing).isdisjoint(traits.packages):
            visible_devices = ["cpu", "cuda"] if _is_gpu_visible() else ["cpu"]
            reasons = {device: self._adapter.unavailable(device) for device in visible_devices}
        return {
            "traits": asdict(traits),
            "missing_packages": missing,
            "unavailable_reasons": {device: reason for device, reason in reasons.items() if reason},
            "has_prepare": hasattr(self._adapter, "prepare"),
            "has_facts": hasattr(self._adapter, "facts"),
            "source": cast(str, sys.modules[type(self._adapter).__module__].__file__),
            "import_path": sys.path,
            "python": f"{platform.python_implementation()} {platform.python_version()}",
        }

    def _train_model(self, request: messages.TrainRequest) -> None:
        context = self._create_context(request.context)
        self._adapter.train(ExampleFile(**request.train), ExampleFile(**request.dev), context)

    def _list_training_inputs(self, _: messages.TrainingInputsRequest) -> messages.TrainingInputsReply:
        variable_tracker = self._variable_tracker
        return {
            "dependencies": self._list_dependencies(messages.DependenciesRequest()),
            "variable_names": variable_tracker.list_names() if variable_tracker else [],
            "script_paths": list(map(str, variable_tracker.script_paths)) if variable_tracker else [],
            "has_child_processes": self._list_accesses(messages.AccessesRequest())["has_child_processes"],
        }

    def _prepare_model(self, request: messages.PrepareRequest) -> messages.DependencyReport:
        self._adapter.prepare(self._create_context(request.context))
        assert self._file_tracker
        return {"files": self._file_tracker.list_inputs(None, includes_downloads=True), "packages": []}

    def _load_model(self, request: messages.LoadRequest) -> messages.DurationReply:
        start_ns = time.perf_counter_ns()
        context = self._create_context(request.context)
        self._synchronize = devices.get_synchronizer(self._adapter, context.device)
        if hasattr(self._adapter, "load"):
            self._adapter.load(context)
        if self._synchronize:
            self._synchronize()
        self._predict = _create_predict(self._adapter, request)
        duration_ns = time.perf_counter_ns() - start_ns
        gc.collect()  # otherwise a timed call would scan the objects from importing and loading
        return {"duration_ns": duration_ns}

    def _predict_batches(self, request: messages.PredictRequest) -> messages.PredictReply:
        initial_wait_ns = read_run_queue_wait_ns()
        initial_cpu_ns = time.process_time_ns()
        outputs, call_ns = time_batches(
            self._predict, request.batches, synchronize=self._synchronize, between_calls=self._send_heartbeat
        )
        cpu_ns = time.process_time_ns() - initial_cpu_ns
        waited_ns = read_run_queue_wait_ns() - initial_wait_ns
        return {"outputs": outputs, "call_ns": call_ns, "cpu_ns": cpu_ns, "waited_ns": waited_ns}

    def _list_dependencies(self, _: messages.DependenciesRequest) -> messages.DependencyReport:
        assert self._file_tracker
        adapter_package = type(self._adapter).__module__.partition(".")[0]
        return {
            "files": self._file_tracker.list_inputs(adapter_package),
            "packages": list_imported_packages(),
        }

    def _list_accesses(self, _: messages.AccessesRequest) -> messages.AccessReport:
        assert self._file_tracker
        return self._file_tracker.get_accesses()

    def _get_facts(self, _: messages.FactsRequest) -> dict[str, Any]:
        return dict(self._adapter.facts()) if hasattr(self._adapter, "facts") else {}

    def _compute_attention(self, request: messages.AttentionRequest) -> messages.AttentionReply:
        return cast(
            messages.AttentionReply, dict(self._adapter.compute_attention_maps(request.text, request.kind))
        )

    def _allow_suspension(self, _: messages.AllowSuspensionRequest) -> None:
        if sys.platform == "linux":
            import ctypes  # here, so that it counts only in the memory of the gate's workers
            import signal

            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGCONT)

    def _read_usage(self) -> messages.Usage:
        usage: messages.Usage = {
            "has_forked": self._has_forked,
            "worker_maxrss": 0,
            "exited_child_maxrss": 0,
            "gpu_allocator_bytes": devices.get_allocator_peak_bytes() if self._device == "cuda" else None,
        }
        if sys.platform != "win32":
            import resource

            unit_bytes = 1 if sys.platform == "darwin" else 1024
            usage["worker_maxrss"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes
            usage["exited_child_maxrss"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit_bytes
        return usage

    def _create_context(self, spec: messages.ContextSpec) -> Context:
        tag = self._create_tagger(spec["tagger"]) if spec["tagger"] else None
        self._device = spec["device"]
        return Context(
            model_dir=Path(spec["model_dir"]),
            device=spec["device"],
            threads=spec["threads"],
            seed=spec["seed"],
            language=spec["language"],
            progress=self._send_heartbeat,
            tagger=tag,
        )

    def _create_tagger(self, spec: messages.TaggerSpec) -> TagFunction:
        context = self._create_context(spec["context"])
        load = partial(
            load_tagger, self._tagger, context, label_map=spec["label_map"], batch_size=spec["batch_size"]
        )
        return CachingTagger(spec["database_path"], load) if "database_path" in spec else load()

    def _send_heartbeat(self, step: int = 0, total: int = 0) -> None:
        if (now := time.monotonic()) - self._last_heartbeat > self._heartbeat_seconds:
            self._last_heartbeat = now
            self._send({"kind": "heartbeat", "step": step, "total": total})
