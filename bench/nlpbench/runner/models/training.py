"""Trains one model in a worker, and writes its manifest."""

import json
import shutil
import time
from contextlib import suppress
from modulefinder import ModuleFinder
from pathlib import Path

from filelock import FileLock

from nlpbench.console.progress import ProgressCallback
from nlpbench.host.gpu import GpuDevice, get_device_name
from nlpbench.records.schema import Dependencies, Training
from nlpbench.runner.dependency_tracking import DependencyTracker, merge_dependencies
from nlpbench.runner.models.model import Manifest, Model, compute_model_digest, compute_variable_digests
from nlpbench.runner.system import System
from nlpbench.tasks.registry import create_task
from nlpbench.worker.messages import (
    DependenciesRequest,
    DependencyReport,
    ExampleFileSpec,
    LoadRequest,
    PredictRequest,
    TrainingInputsRequest,
    TrainRequest,
)
from nlpbench_adapters.common.hidden_packages import FRAMEWORKS
from nlpbench_corpora.util.atomic_writes import write_atomically
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_digest

# The seconds and the peak RAM of interrupted attempts, which a resumed training adds to its own.
_USAGE_FILE = "spent.json"
_EXAMPLES_DIRECTORY = "examples"


def _filter_training_dependencies(report: DependencyReport, system: System) -> DependencyReport:
    """Keep the dependencies that invalidate a model. Upgrading a utility library must not retrain it."""
    declared_packages = {name.partition(".")[0] for name in system.traits.packages}
    return {
        "packages": [name for name in report["packages"] if name in declared_packages or name in FRAMEWORKS],
        "files": [
            file for file in report["files"] if not (system.traits.recipe_version and file.endswith(".py"))
        ],
    }


def _find_script_modules(paths: list[str], system: System) -> list[str]:
    """Return the Python scripts among `paths`, and the local modules that they import."""
    files: set[str] = set()
    for path in paths:
        if path.endswith(".py"):
            finder = ModuleFinder([str(Path(path).parent), str(system.suite.directory)])
            with suppress(OSError, SyntaxError, ImportError):
                finder.run_script(path)
            files.update(filter(None, (vars(module)["__file__"] for module in finder.modules.values())))
    return sorted(files)


def train_model(model: Model, gpu: GpuDevice | None, on_progress: ProgressCallback) -> Manifest:
    model.directory.mkdir(parents=True, exist_ok=True)
    with FileLock(model.directory / "lock"):
        if manifest := model.load_manifest():
            return manifest
        if model.manifest_path.exists() or not model.system.traits.resumes:
            shutil.rmtree(model.files_directory, ignore_errors=True)
            (model.directory / _USAGE_FILE).unlink(missing_ok=True)
            model.manifest_path.unlink(missing_ok=True)
        (model.directory / _EXAMPLES_DIRECTORY).mkdir(exist_ok=True)
        try:
            manifest = _run_training(model, gpu, on_progress)
        finally:
            shutil.rmtree(model.directory / _EXAMPLES_DIRECTORY)
        write_atomically(model.manifest_path, manifest.model_dump_json(indent=1))
        return manifest


def _run_training(model: Model, gpu: GpuDevice | None, on_progress: ProgressCallback) -> Manifest:
    assert model.corpus
    system = model.system
    log = system.get_log_path(model.corpus.name, f"train-{model.seed}")
    log.unlink(missing_ok=True)
    context = model.build_context(get_device_name(gpu), model.corpus.language)
    request = TrainRequest(
        train=_write_examples(model, "train"), dev=_write_examples(model, "dev"), context=context
    )
    tagger_dependencies = Dependencies()
    if model.tagger and context["tagger"]:
        context["tagger"]["database_path"], tagger_dependencies = _prepare_tag_database(
            model.tagger, log=log, gpu=model.tagger.select_gpu(gpu), language=model.corpus.language
        )
    usage_path = model.directory / _USAGE_FILE
    previous_seconds, previous_peak_bytes = (
        json.loads(usage_path.read_bytes()) if usage_path.exists() else (0, 0)
    )
    with model.start_worker(log, gpu, tracks_dependencies=True, allows_downloads=True) as (worker, _):
        start = time.monotonic()

        def get_training_usage() -> tuple[float, int]:
            return previous_seconds + time.monotonic() - start, max(previous_peak_bytes, worker.memory.peak)

        def report_progress(step: int, total: int) -> None:
            write_atomically(usage_path, json.dumps(get_training_usage()))
            on_progress(step, total)

        worker.call(request, on_progress=report_progress)
        seconds, peak_ram_bytes = get_training_usage()
        inputs = worker.call(TrainingInputsRequest())
    report = inputs["dependencies"]
    report["files"] += _find_script_modules(inputs["script_paths"], system)
    entries = sorted(path.name for path in model.files_directory.iterdir())
    tracker = DependencyTracker(system)
    dependencies = tracker.take_snapshot(_filter_training_dependencies(report, system), model.directories)
    if not system.traits.recipe_version:  # a package that is built from the user's code is training code
        builds = tracker.take_snapshot({"files": [], "packages": report["packages"]}, ()).builds
        dependencies = merge_dependencies([dependencies, Dependencies(builds=builds)])
    source_files = [file for file in report["files"] if file.endswith(".py")]
    return Manifest(
        entries=entries,
        training=Training(
            seed=model.seed,
            device=context["device"],
            threads=system.threads,
            seconds=seconds,
            peak_gpu_bytes=worker.gpu_meter.peak if worker.gpu_meter else None,
            peak_ram_bytes=peak_ram_bytes,
            model_digest=compute_model_digest(model.files_directory, entries),
        ),
        dependencies=merge_dependencies([tagger_dependencies, dependencies]),
        tagger_digest=model.tagger.get_digest() if model.tagger else None,
        code=tracker.take_snapshot({"files": source_files, "packages": []}, model.directories),
        variables=compute_variable_digests(inputs["variable_names"]),
        has_child_processes=inputs["has_child_processes"],
        comparison_id=model.comparison_id,
    )


def _prepare_tag_database(
    tagger: Model, *, log: Path, gpu: GpuDevice | None, language: str
) -> tuple[str, Dependencies]:
    """Return the path of the cache of `tagger`'s outputs, and its dependencies when it tags one sentence."""
    reports = tagger.prepare_files(log, gpu, language)
    with tagger.start_worker(log, gpu, tracks_dependencies=True) as (worker, _):
        worker.call(LoadRequest(context=tagger.build_context(get_device_name(gpu), language)))
        worker.call(PredictRequest(batches=[[["Praha", "."]]]))
        reports.append(worker.call(DependenciesRequest()))
    tracker = DependencyTracker(tagger.system)
    all_dependencies = merge_dependencies(
        tracker.take_snapshot(report, tagger.directories) for report in reports
    )
    dependencies = merge_dependencies(
        tracker.take_snapshot(_filter_training_dependencies(report, tagger.system), tagger.directories)
        for report in reports
    )
    if not tagger.system.is_built_in:  # `recipe_version` covers training, but `predict` produces the tags
        dependencies = dependencies.model_copy(update={"files": all_dependencies.files})
    directory = get_cache_directory() / "tags"
    directory.mkdir(exist_ok=True)
    key = compute_digest([tagger.tagging_recipe, tagger.get_digest(), all_dependencies.model_dump()])
    return str(directory / f"{key}.sqlite"), dependencies


def _write_examples(model: Model, split_name: str) -> ExampleFileSpec:
    assert model.corpus
    path = model.directory / _EXAMPLES_DIRECTORY / f"{split_name}.jsonl"
    example_count = 0
    with path.open("w", encoding="utf-8") as file:
        if split := model.training_splits.get(split_name):
            for example in create_task(model.corpus).generate_examples(split, model.system.traits.nested):
                file.write(json.dumps(example) + "\n")
                example_count += 1
    return {"path": str(path), "count": example_count}
