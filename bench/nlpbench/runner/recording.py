"""Builds the record of a cell that was measured, skipped or failed."""

from datetime import UTC, datetime
from importlib import metadata
from statistics import median
from typing import Any

from nlpbench.host.errors import CellFailedError
from nlpbench.records.redaction import mask_values, redact_value
from nlpbench.records.schema import (
    MODES,
    CorpusInfo,
    Dependencies,
    Record,
    SystemInfo,
    TaggerInfo,
    Timing,
    TimingPass,
)
from nlpbench.runner.cache_keys import (
    compute_conditions_key,
    compute_failure_key,
    compute_inference_key,
    compute_subject_key,
)
from nlpbench.runner.cell import Cell, CellSpec, describe_corpus
from nlpbench.runner.dependency_tracking import DependencyTracker, merge_dependencies
from nlpbench.runner.pipeline import CellScores
from nlpbench.runner.record_redaction import redact_facts, redact_failure_reason, redact_skip_reason
from nlpbench.runner.system import System
from nlpbench_corpora.catalogue import CATALOGUE
from nlpbench_corpora.corpus import TEST_SPLITS
from nlpbench_corpora.util.directories import get_cache_directory

_MAX_WAIT_SHARE = 0.1
_MIN_PASS_NS = 10_000_000  # in a shorter pass, a single preemption would look like CPU contention


def _format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _describe_system(system: System, facts: dict[str, Any] | None = None) -> SystemInfo:
    config = system.config
    directory = system.suite.directory
    return SystemInfo(
        name=system.name,
        adapter=redact_value(config.adapter, directory),
        options=redact_value(mask_values(config.options, system.public_names), directory),
        label_map=config.label_map,
        python=redact_value(config.python, directory),
        requirements=redact_value(config.requirements, directory),
        artifacts=[] if facts is None else system.artifacts,
        facts=redact_facts(system, facts or {}),
        publish_options=config.publish_options,
    )


def _build_record(
    spec: CellSpec, cell: Cell | None, facts: dict[str, Any] | None = None, **fields: Any
) -> Record:
    if cell and (tagger := cell.tagger):
        fields["tagger"] = TaggerInfo(
            system=_describe_system(tagger.system),
            trained_on=tagger.corpus and describe_corpus(tagger.corpus, ["train", "dev"]),
            model_digest=tagger.get_digest(),
        )
    if cell:
        fields |= {"corpus": cell.corpus_info, "trained_on": cell.trained_on, "settings": cell.settings}
        fields |= {
            "subject_key": compute_subject_key(cell),
            "inference_key": compute_inference_key(cell),
            "conditions_key": compute_conditions_key(cell),
        }
        fields["limits_key"] = spec.system.limits.key
    else:
        splits = CATALOGUE[spec.corpus_name].files if spec.corpus_name in CATALOGUE else ["test"]
        corpus = CorpusInfo(
            name=spec.corpus_name, test_splits=[name for name in TEST_SPLITS if name in splits]
        )
        fields |= {"corpus": corpus, "settings": spec.settings}
    return Record(
        nlpbench=metadata.version("nlpbench"),
        created=_format_current_time(),
        system=_describe_system(spec.system, facts),
        device=spec.device,
        swept=[key for key, _ in spec.system.variant],
        suite=spec.system.suite.public_name,
        machine=(cell or spec).machine,
        **fields,
    )


def build_skipped_record(spec: CellSpec, cell: Cell | None, reason: str) -> Record:
    return _build_record(spec, cell, status="skipped", reason=redact_skip_reason(spec.system, reason))


def build_failed_record(
    spec: CellSpec, cell: Cell | None, failure: CellFailedError, *, scored: Record | None = None
) -> Record:
    """`scored` is the record of the quality pass, if the cell failed after it."""
    fields = {
        "status": "failed",
        "reason": redact_failure_reason(spec, failure),
        "expected_failure": spec.system.config.expects_failure(spec.corpus_name),
        "log": failure.log and failure.log.relative_to(get_cache_directory()).as_posix(),
    }
    record = scored or _build_record(spec, cell, status="failed")
    return record.model_copy(update=fields | {"limits_key": cell and compute_failure_key(cell)})


def merge_cell_dependencies(scores: CellScores) -> Dependencies:
    # `frameworks` lists only what the measured process imported, not what training imported.
    training = [manifest.dependencies.model_copy(update={"frameworks": []}) for manifest in scores.manifests]
    return merge_dependencies([*training, scores.quality.dependencies])


def build_scored_record(cell: Cell, scores: CellScores) -> Record:
    """Return the record of a finished quality pass, which has no timing yet."""
    return _build_record(
        cell.spec,
        cell,
        scores.quality.facts,
        status="ok",
        warnings=scores.quality.warnings,
        predictions_digest=scores.predictions_digest,
        dependencies=merge_cell_dependencies(scores),
        training=[manifest.training for manifest in scores.manifests],
        quality=scores.quality.splits,
    )


def find_changed_dependency(cell: Cell, scored: Record) -> CellFailedError | None:
    name = DependencyTracker(cell.system).find_changed_file(scored.dependencies, must_exist=False)
    return CellFailedError(f"{name} changed during the measurement. Run again.") if name else None


def _compute_wait_share(timing_pass: TimingPass) -> float:
    return timing_pass.waited_ns / max(timing_pass.total_ns, _MIN_PASS_NS)


def add_timing(scored: Record, timing: Timing) -> Record:
    warnings = list(scored.warnings)
    if any(len({run.passes[mode].outputs_digest for run in timing.runs}) > 1 for mode in MODES):
        warnings.append("Its outputs differ from run to run, so the score describes a single run.")
    wait_share = max(median(_compute_wait_share(run.passes[mode]) for run in timing.runs) for mode in MODES)
    if wait_share > _MAX_WAIT_SHARE:
        warnings.append(
            f"It waited for a free core for {min(wait_share, 1):.0%} of its time. If other work was running, "
            "measure again with --force."
        )
    return scored.model_copy(
        update={"created": _format_current_time(), "warnings": warnings, "timing": timing}
    )
