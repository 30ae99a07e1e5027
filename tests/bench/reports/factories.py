"""Creates synthetic records, whose scores are computed by the real metrics."""

import numpy as np

from nlpbench.metrics.base import Statistics
from nlpbench.metrics.evaluation import evaluate_metric
from nlpbench.metrics.span_f import SpanF
from nlpbench.records.schema import MetricResult, Record, SeedResult
from nlpbench.records.store import RecordStore

MACHINE = {"cpu": "Z80", "instruction_sets": [], "cores": 2, "usable_cores": 2, "memory_bytes": 1}
MACHINE |= {"system": "CP/M", "python": "CPython 3.11", "governor": None, "on_battery": None}


def sample_hit_counts(probability, seed=0, document_count=400):
    """Return, for each document, how many of its three entities are predicted correctly."""
    return np.random.default_rng(seed).binomial(3, probability, document_count)


def create_metric_result(*hit_counts_by_seed, labels=("PER",)):
    statistics_by_seed = [
        Statistics(
            {
                "types.correct": list(map(int, hit_counts)),
                "types.predicted": [3] * len(hit_counts),
                "types.gold": [3] * len(hit_counts),
            },
            dict.fromkeys(labels, (int(sum(hit_counts)), 3 * len(hit_counts), 3 * len(hit_counts))),
        )
        for hit_counts in hit_counts_by_seed
    ]
    evaluation = evaluate_metric(SpanF(), statistics_by_seed)
    seeds = [
        SeedResult(seed=seed, score=evaluation.seed_scores[seed], statistics=statistics.columns)
        for seed, statistics in enumerate(statistics_by_seed)
    ]
    return MetricResult(
        metric="span-f",
        signature=evaluation.signature,
        scores=evaluation.scores,
        labels=evaluation.labels,
        seeds=seeds,
    )


def create_record(
    name,
    metric_result,
    *,
    batched_ms=1.0,
    ram_mb=100,
    corpus="tiny",
    fingerprint="f",
    run_factors=(1, 1.02, 0.98, 1.01, 0.99, 1),
    threads=2,
    batch_size=64,
    call_count=20,
    output_checksums=(),
    **fields,
):
    """Each run takes `batched_ms` times its factor per document. `fields` override the record's fields.

    A single call takes twice the batched time, and every tenth call ten times.
    """

    def create_run(factor):
        common_fields = {
            "documents": call_count,
            "cpu_ns": 1,
            "waited_ns": 0,
            "peak_ram_bytes": int(ram_mb * 1e6),
            "outputs_digest": "",
        }
        latencies_ns = [
            int(2e6 * batched_ms * factor * (5 if index % 10 == 0 else 1)) for index in range(call_count)
        ]
        passes = {
            "latency": common_fields | {"call_ns": latencies_ns},
            "batched": common_fields | {"call_ns": [int(call_count * 1e6 * batched_ms * factor)]},
        }
        return {"load_ns": 1e6, "first_call_ns": 1, "loaded_ram_bytes": 1, "passes": passes}

    split = {
        "fingerprint": fingerprint,
        "documents": len(metric_result.seeds[0].statistics["types.gold"]),
        "verified": False,
        "difference": None,
    }
    settings = {
        "runs": len(run_factors),
        "seeds": len(metric_result.seeds),
        "timed_documents": call_count,
        "warm_up_documents": 1,
        "threads": threads,
        "batch_size": batch_size,
    }
    quality = {
        "metrics": [metric_result],
        "outputs_digest": str(output_checksums),
        "output_checksums": output_checksums,
    }
    return Record.model_validate(
        {
            "nlpbench": "0",
            "created": "2020-01-01",
            "status": "ok",
            "system": {"name": name, "adapter": "a.py:A", "options": {name: name}, "label_map": {}},
            "corpus": {"name": corpus, "test_splits": ["test"], "task": "ner", "splits": {"test": split}},
            "device": "cpu",
            "settings": settings,
            "machine": MACHINE,
            "quality": {"test": quality},
            "timing": {"split": "test", "runs": list(map(create_run, run_factors))},
        }
        | fields
    )


def save_records(directory, *records):
    for record in records:
        RecordStore(directory).save_record(record)
    return directory
