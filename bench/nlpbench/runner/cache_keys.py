"""The digests that decide whether a record or cached predictions still describe a cell."""

from collections.abc import Mapping
from pathlib import Path

from nlpbench.metrics.evaluation import format_signature
from nlpbench.runner.cell import Cell
from nlpbench.runner.harness_digest import compute_harness_digest
from nlpbench.runner.models.model import Manifest, Model
from nlpbench_corpora.util.hashing import compute_digest


def _list_inputs(cell: Cell, *, includes_label_map: bool) -> list[object]:
    tagger = cell.tagger
    return [
        cell.system.build_identity(includes_label_map=includes_label_map),
        *([tagger.system.build_identity(), tagger.system.batch_size] if tagger else []),
        [info and info.model_dump(mode="json") for info in (cell.corpus_info, cell.trained_on)],
    ]


def _list_host_conditions(cell: Cell) -> list[object]:
    return [cell.machine.model_dump(), cell.system.traits.runtime, compute_harness_digest()]


def compute_subject_key(cell: Cell) -> str:
    """Identify what is measured: the system, the data and the metrics."""
    signatures = [format_signature(metric) for metric in cell.metrics]
    return compute_digest([*_list_inputs(cell, includes_label_map=True), [cell.models[0].key, signatures]])


def compute_inference_key(cell: Cell) -> str:
    """Identify the subject without what only scoring reads: the label map and the metrics."""
    # In raw text, containers are rebuilt from mapped labels before token spans become character spans.
    rule = cell.container_rule if cell.corpus.is_raw else None
    return compute_digest(
        [*_list_inputs(cell, includes_label_map=False), cell.models[0].key, cell.corpus.rules, rule]
    )


def compute_conditions_key(cell: Cell) -> str:
    """Identify how and where it is measured."""
    return compute_digest([cell.settings.model_dump(), *_list_host_conditions(cell)])


def compute_failure_key(cell: Cell) -> str:
    """Identify what may make an expected failure pass: the limits and the code."""
    return compute_digest([cell.system.limits.key, cell.system.importable_code_digest])


def compute_prediction_key(cell: Cell, model: Model, manifests: Mapping[Path, Manifest]) -> str:
    """Identify the outputs of `model`. `manifests` has those of the trained models, by directory."""
    weights: list[object] = [model.key]
    for trained in (model, cell.tagger):
        if trained and trained.corpus:
            manifest = manifests[trained.directory]
            weights += [
                manifest.training.model_digest,
                manifest.dependencies.model_dump(),
                manifest.variables,
            ]
    settings = [cell.spec.device, cell.settings.threads, cell.settings.batch_size]
    return compute_digest([compute_inference_key(cell), weights, settings, *_list_host_conditions(cell)])
