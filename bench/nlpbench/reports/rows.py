"""Flattens a record into one row for each test split: the columns of the CSV and of `--json`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from statistics import median, median_low
from typing import Any

from nlpbench.records.schema import MODES, CorpusInfo, Machine, MetricResult, Quality, Record, Status, Timing
from nlpbench.scoring.record_comparison import get_metric_info
from nlpbench.stats.quantiles import compute_percentile, estimate_median
from nlpbench.tasks.units import DOCUMENT_UNITS


@dataclass(frozen=True, kw_only=True)
class Row:
    system: str
    corpus: str
    split: str
    device: str
    threads: int
    batch_size: int
    status: Status
    reason: str | None
    rank: int | None = None
    worst_rank: int | None = None
    metric: str | None = None
    score: float | None = None
    score_low: float | None = None
    score_high: float | None = None
    precision: float | None = None
    recall: float | None = None
    rouge_1_precision: float | None = None
    rouge_1_recall: float | None = None
    rouge_1_f1: float | None = None
    rouge_2_precision: float | None = None
    rouge_2_recall: float | None = None
    rouge_2_f1: float | None = None
    rouge_l_precision: float | None = None
    rouge_l_recall: float | None = None
    rouge_l_f1: float | None = None
    rouge_lsum_precision: float | None = None
    rouge_lsum_recall: float | None = None
    rouge_lsum_f1: float | None = None
    vert: float | None = None
    vert_similarity: float | None = None
    vert_distance: float | None = None
    latency_ms: float | None = None
    latency_ms_low: float | None = None
    latency_ms_high: float | None = None
    latency_p50_ms: float | None = None
    latency_p95_ms: float | None = None
    batched_ms: float | None = None
    batched_ms_low: float | None = None
    batched_ms_high: float | None = None
    batched_cpu_ms: float | None = None
    load_ms: float | None = None
    first_call_ms: float | None = None
    peak_ram_bytes: int | None = None
    peak_gpu_bytes: int | None = None
    gpu_allocator_bytes: int | None = None
    gpu_joules: float | None = None
    train_seconds: float | None = None
    document: str | None
    documents: int | None = None
    timed_split: str | None = None
    timed_documents: int | None = None
    runs: int | None = None
    seeds: int
    embeddings: str | None
    trained_on: str | None
    machine: str
    signature: str | None = None
    fingerprint: str | None = None
    corpus_note: str | None
    warnings: str | None
    measured_at: str | None = None
    extra_scores: dict[str, float | None] = field(default_factory=dict, hash=False)
    """The metrics' columns that have no attribute above, such as `metric_compression_low`."""
    extra_signatures: dict[str, str] = field(default_factory=dict, hash=False)
    """The signature of each plug-in metric but the headline, as in `metric_compression_signature`."""

    @property
    def extra_columns(self) -> dict[str, float | str | None]:
        return {**self.extra_scores, **self.extra_signatures}

    def get_value(self, name: str) -> Any:
        """Return the attribute or extra column `name`, or None if the row lacks it."""
        return self.extra_columns.get(name, getattr(self, name, None))

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FIXED_FIELDS} | self.extra_columns


FIXED_FIELDS = tuple(row_field.name for row_field in fields(Row) if not row_field.name.startswith("extra_"))
"""The columns that every row has, in order."""


def describe_machine(machine: Machine) -> str:
    gpu = f", {machine.gpu.name}" if machine.gpu else ""
    power = ", on battery" if machine.on_battery else ""
    cores = f"{machine.usable_cores} core{'s' if machine.usable_cores > 1 else ''}"
    return f"{machine.cpu}, {cores}{gpu}, {machine.system}, {machine.python}{power}"


def list_corpus_notes(corpus: CorpusInfo) -> list[str]:
    """Return how `corpus` differs from its release, which affects comparison with published scores."""
    differences = [split.difference for split in corpus.splits.values()]
    return [note for note in (corpus.note, *differences) if note]


def _list_system_warnings(record: Record) -> list[str]:
    warnings = list(record.warnings)
    if record.system.label_map:
        renames = (f"{old} → {new or 'dropped'}" for old, new in record.system.label_map.items())
        warnings.append(f"Labels mapped: {', '.join(renames)}.")
    if record.trained_on:
        warnings.append(
            " ".join([f"Trained on {record.trained_on.name}.", *list_corpus_notes(record.trained_on)])
        )
    if tagger := record.tagger:
        source = f", trained on {tagger.trained_on.name}" if tagger.trained_on else ""
        warnings.append(f"Tagged by {tagger.system.name}{source}; time and memory include that.")
    gpu = record.timing.runs[0].gpu if record.timing else None
    if gpu and "peak_bytes" in gpu.unread:
        warnings.append(f"Peak GPU memory could not be read: {gpu.unread['peak_bytes']}.")
    return warnings


def _get_metric_values(result: MetricResult) -> dict[str, float | None]:
    """Return the value of each column that the metric of `result` declares."""
    info = get_metric_info(result)
    values: dict[str, float | None] = {}
    for column in (*info.secondary_columns, *info.headline_columns, *info.detail_columns):
        score = result.scores.get(column.view)
        values[column.field] = getattr(score, column.measure) if score else None
        if score and column.has_interval:
            values[f"{column.field}_low"], values[f"{column.field}_high"] = score.interval or (None, None)
    return values


def _build_quality_columns(quality: Quality) -> dict[str, Any]:
    result = quality.metrics[0]
    headline = result.headline
    low, high = headline.interval or (None, None)
    metric_values: dict[str, float | None] = {}
    for metric_result in quality.metrics:
        for name, value in _get_metric_values(metric_result).items():
            metric_values.setdefault(name, value)  # of two variants of ROUGE, the first is shown
    columns: dict[str, Any] = {name: value for name, value in metric_values.items() if name in FIXED_FIELDS}
    columns |= {
        "extra_scores": {name: value for name, value in metric_values.items() if name not in FIXED_FIELDS},
        "extra_signatures": {
            f"metric_{secondary.metric}_signature": secondary.signature
            for secondary in quality.metrics[1:]
            if secondary.info
        },
        "metric": get_metric_info(result).label,
        "signature": result.signature,
        "score": headline.value,
        "score_low": low,
        "score_high": high,
    }
    if headline.measure != "value":
        columns |= {"precision": headline.precision, "recall": headline.recall}
    return columns


def _compute_timing_columns(timing: Timing) -> dict[str, Any]:
    runs = timing.runs
    columns: dict[str, Any] = {"runs": len(runs), "timed_split": timing.split}
    for mode in MODES:
        estimate = estimate_median(run.passes[mode].ms_per_document for run in runs)
        columns |= zip((f"{mode}_ms", f"{mode}_ms_low", f"{mode}_ms_high"), estimate, strict=True)
    call_times_ms = [ns / 1e6 for run in runs for ns in run.passes["latency"].call_ns]
    batched_passes = [run.passes["batched"] for run in runs]
    gpu_usages = [run.gpu for run in runs if run.gpu]
    return columns | {
        "timed_documents": batched_passes[0].documents,
        "latency_p50_ms": compute_percentile(call_times_ms, 50),
        "latency_p95_ms": compute_percentile(call_times_ms, 95),
        "batched_cpu_ms": median(timing_pass.cpu_ms_per_document for timing_pass in batched_passes),
        "load_ms": median(run.load_ns / 1e6 for run in runs),
        "first_call_ms": median(run.first_call_ns / 1e6 for run in runs),
        "peak_ram_bytes": median_low(run.peak_ram_bytes for run in runs),
        "peak_gpu_bytes": _compute_median_ignoring_none(usage.peak_bytes for usage in gpu_usages),
        "gpu_allocator_bytes": _compute_median_ignoring_none(
            usage.allocator_peak_bytes for usage in gpu_usages
        ),
        "gpu_joules": _compute_median_ignoring_none(usage.joules_per_document for usage in gpu_usages),
    }


def _compute_median_ignoring_none(values: Iterable[float | None]) -> float | None:
    present_values = [value for value in values if value is not None]
    return median_low(present_values) if present_values else None


def build_row(record: Record, split: str) -> Row:
    columns: dict[str, Any] = {}
    if record.quality:
        columns |= _build_quality_columns(record.quality[split]) | {"measured_at": record.created}
    if record.timing:
        columns |= _compute_timing_columns(record.timing)
    if info := record.corpus.splits.get(split):
        columns |= {"documents": info.documents, "fingerprint": info.fingerprint}
    task = record.corpus.task
    return Row(
        system=record.system.name,
        corpus=record.corpus.name,
        split=split,
        device=record.device,
        threads=record.settings.threads,
        batch_size=record.settings.batch_size,
        status=record.status,
        reason=record.reason,
        train_seconds=_compute_median_ignoring_none(training.seconds for training in record.training),
        document=DOCUMENT_UNITS[task, record.corpus.raw_text].name if task else None,
        seeds=record.settings.seeds,
        embeddings=str(record.system.facts.get("embeddings") or "") or None,
        trained_on=(record.trained_on or record.corpus).name if record.training else None,
        machine=describe_machine(record.machine),
        corpus_note=" ".join(list_corpus_notes(record.corpus)) or None,
        warnings=" ".join(_list_system_warnings(record)) or None,
        **columns,
    )
