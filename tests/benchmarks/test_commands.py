"""Benchmarks whole commands: start-up time, scaling with the input size, and the runner's overhead."""

import subprocess
import sys
import time
from itertools import cycle, islice
from statistics import median

import pytest

from nlpbench.host.worker_client import Worker
from nlpbench.worker.messages import LoadRequest, OpenRequest, PredictRequest, PrepareRequest, TrainRequest
from nlpbench_corpora.locate import open_corpus
from tests.corpora import writers

# Starts the command from a small process, because a direct child of pytest would inherit pytest's peak RSS.
LAUNCHER_CODE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, "-m", "nlpbench", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def measure_command(*arguments):
    """Return the wall-clock seconds and the peak megabytes of `nlpbench` with `arguments`."""
    seconds, megabytes = subprocess.check_output([sys.executable, "-c", LAUNCHER_CODE, *arguments]).split()
    return float(seconds), float(megabytes)


@pytest.mark.parametrize(
    ("arguments", "max_seconds"),
    [
        ("--help", 0.2),
        ("score ner test.conll test.conll", 0.5),
        ("score summaries a.txt --predicted a.txt", 0.5),
    ],
)
def test_command_meets_start_up_target(
    benchmark, project, report_metrics, monkeypatch, arguments, max_seconds
):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    project.write("a.txt", "Prší a prší.\n" * 100)
    durations = benchmark.pedantic(lambda: [measure_command(*arguments.split())[0] for _ in range(11)])
    report_metrics(seconds=median(durations))
    assert median(durations) < max_seconds


def load_rows(file_name):
    """Return real training documents in the form that the writer for `file_name` takes."""
    if file_name.startswith("articles"):
        articles = open_corpus("czech-leads").splits["train"]
        return [{"text": article.input, "headline": article.gold[0]} for article in articles]
    sentences = [
        (sentence.input, sentence.gold) for sentence in open_corpus("cnec2.0-extended").splits["train"]
    ]
    if file_name != "raw.jsonl":
        return sentences
    return [
        {
            "text": " ".join(tokens),
            "label": [
                [len(" ".join([*tokens[:start], ""])), len(" ".join(tokens[:end])), label]
                for start, end, label in spans
            ],
        }
        for tokens, spans in sentences
    ]


@pytest.mark.parametrize(
    "file_name",
    ["a.conll", "a.txt", "a.xml", "a.jsonl", "a.parquet", "raw.jsonl", "articles.csv", "articles.parquet"],
)
def test_describe_and_score_scale_linearly(
    benchmark, shared, tmp_path, report_metrics, monkeypatch, file_name
):
    """`describe` streams, so its memory must also be constant. `score` keeps the spans or summaries."""
    rows = load_rows(file_name)
    write_corpus = writers.SENTENCE_WRITERS.get(file_name, writers.write_rows)
    monkeypatch.setenv("NLPBENCH_DATA", str(tmp_path))

    def measure_commands():
        metrics = {}
        for row_count in (10_000, 100_000):
            path = tmp_path / str(row_count) / f"test-{file_name}"
            path.parent.mkdir()
            write_corpus(path, list(islice(cycle(rows), row_count)))
            if file_name.startswith("articles"):
                score_arguments = ["score", "summaries", path, "--predicted", path]
            else:
                score_arguments = ["score", "ner", path, path]
            commands = {"describe": ["corpora", "describe", str(row_count)], "score": score_arguments}
            for command, arguments in commands.items():
                seconds, megabytes = measure_command(*arguments)
                metrics[f"{command}_{row_count}_s"] = seconds
                metrics[f"{command}_{row_count}_mb"] = megabytes
        return metrics

    metrics = benchmark.pedantic(measure_commands)
    report_metrics(**metrics)
    for command in ("describe", "score"):
        for unit in ("s", "mb"):
            assert metrics[f"{command}_100000_{unit}"] <= 10.5 * metrics[f"{command}_10000_{unit}"]
    assert metrics["describe_100000_mb"] < 1.2 * metrics["describe_10000_mb"]


@pytest.mark.parametrize(("adapter", "steps"), [("spacy", 30), ("crf", 100)])
def test_runner_adds_at_most_ten_percent_overhead(
    benchmark, shared, project, report_metrics, monkeypatch, adapter, steps
):
    """spaCy trains for fewer `steps` than by default, which only increases the overhead's percentage."""
    framework_durations_ns = []
    original_call = Worker.call

    def call_and_record_duration(worker, request, **options):
        start = time.perf_counter_ns()
        reply = original_call(worker, request, **options)
        if isinstance(request, TrainRequest | PrepareRequest):
            framework_durations_ns.append(time.perf_counter_ns() - start)
        elif isinstance(request, OpenRequest | LoadRequest):
            framework_durations_ns.append(reply["duration_ns"])
        elif isinstance(request, PredictRequest):
            framework_durations_ns.append(sum(reply["call_ns"]))
        return reply

    monkeypatch.setattr(Worker, "call", call_and_record_duration)
    project.write(
        "nlpbench.toml",
        f'[systems.it]\nadapter = "{adapter}"\ncorpora = ["conll2003"]\noptions.steps = {steps}',
    )
    assert benchmark.pedantic(project.run).exit_status == 0
    seconds = benchmark.stats["max"]
    overhead_percent = 100 * (1 - sum(framework_durations_ns) / 1e9 / seconds)
    report_metrics(seconds=seconds, outside_percent=overhead_percent)
    assert overhead_percent <= 10
