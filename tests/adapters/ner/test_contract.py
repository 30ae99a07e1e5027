"""Every tagger must tag the edge cases correctly, using its real framework and the runner."""

import json
from pathlib import Path

import psutil
import pytest

from nlpbench.host.worker_client import Worker
from nlpbench.worker.messages import PredictRequest
from nlpbench_adapters.registry import BUILT_IN_ADAPTERS
from tests.adapters import toy_corpus

# Runs in each measured worker, and logs Python's network access to network.log.
NETWORK_AUDIT_HOOK = """
import os, sys
def log_network_event(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        open("network.log", "a").write(f"{arguments}\\n")
if os.environ.get("HF_HUB_OFFLINE"):
    sys.addaudithook(log_network_event)
"""


@pytest.fixture
def sockets(monkeypatch):
    """The worker's open sockets, including those of native code, after each `predict` call."""
    connections = []
    original_call = Worker.call

    def call_and_record_sockets(worker, request, **arguments):
        result = original_call(worker, request, **arguments)
        if isinstance(request, PredictRequest):
            connections.append(psutil.Process(worker._process.pid).net_connections("inet"))
        return result

    monkeypatch.setattr(Worker, "call", call_and_record_sockets)
    return connections


SMALL_OPTIONS = {"steps": 150, "train_batch_size": 8, "learning_rate": 0.01}
ENCODER_OPTIONS = {
    "encoder": "{encoder}",
    "steps": 500,
    "max_epochs": 50,
    "learning_rate": 0.002,
    "freeze_embeddings": False,
}
# Each case is (adapter, options, the frameworks that the worker imports, or None to skip that check).
CASES = {
    "crf": ("crf", {}, set()),
    "spacy": ("spacy", {**SMALL_OPTIONS, "width": 32, "depth": 2, "vectors": "{vectors}"}, {"spacy"}),
    "spacy-subwords": (
        "spacy",
        {**SMALL_OPTIONS, "width": 32, "depth": 2, "vectors_from": "{encoder}"},
        {"spacy"},
    ),
    "spancat": (
        "spacy",
        {**SMALL_OPTIONS, "steps": 400, "width": 32, "depth": 2, "component": "spancat"},
        {"spacy"},
    ),
    "flair": (
        "flair",
        {
            **SMALL_OPTIONS,
            "hidden_size": 32,
            "embeddings": ["word", "chars", "word:{vectors}", "transformer:{encoder}"],
        },
        None,
    ),
    "stanza": (
        "stanza",
        {**SMALL_OPTIONS, "hidden_size": 32, "vectors": "{vectors}", "transformer": "{encoder}"},
        None,
    ),
    "corenlp": ("corenlp", {"steps": 60, "heap_mb": 300}, {"jpype"}),
    "transformers": ("transformers", ENCODER_OPTIONS, {"torch", "transformers"}),
    "nested": ("nested", {**ENCODER_OPTIONS, "precision": "int8"}, {"onnxruntime"}),
    "lora": ("transformers", {**ENCODER_OPTIONS, "rank": 8, "layers": 1}, {"torch", "transformers"}),
}


def format_inline_table(table):
    return "{ " + ", ".join(f"{key} = {json.dumps(value)}" for key, value in table.items()) + " }"


def test_cases_cover_every_trainable_tagger():
    taggers = {name for name, reference in BUILT_IN_ADAPTERS.items() if ".ner." in reference}
    assert {adapter for adapter, _, _ in CASES.values()} == taggers - {"nametag"}


def write_suite(project, case, *, encoder, vectors, **overrides):
    """Write the corpus and the suite, and return the number of entities in each test sentence."""
    adapter, options, _ = CASES[case]
    nested = case in ("nested", "spancat")
    project.write("train.conll", toy_corpus.format_conll(toy_corpus.generate_examples(400, 0, nested)))
    project.write("dev.conll", toy_corpus.format_conll(toy_corpus.generate_examples(40, 1, nested)))
    project.write("test.conll", toy_corpus.format_conll(toy_corpus.create_edge_cases(nested)))
    table = (
        format_inline_table({key: value for key, value in (options | overrides).items() if value is not None})
        .replace("{encoder}", encoder)
        .replace("{vectors}", vectors)
    )
    project.write_suite(
        f'[systems.it]\nadapter = "{adapter}"\ncorpora = ["tiny"]\nthreads = 1\noptions = {table}'
    )
    return [1, 2, 1, 2, 1 + nested]


@pytest.mark.parametrize("case", CASES)
def test_tagger_handles_edge_cases_offline(project, monkeypatch, encoder, vectors, sockets, case):
    adapter, options, frameworks = CASES[case]
    expected_counts = write_suite(project, case, encoder=encoder, vectors=vectors)
    project.write("site/sitecustomize.py", NETWORK_AUDIT_HOOK)
    monkeypatch.setenv("PYTHONPATH", "site")

    (record,) = project.run(only=["it"]).records
    assert record.status == "ok", record.reason
    counts = record.quality["test"].metrics[0].seeds[0].statistics
    assert counts["types.correct"] == counts["types.predicted"] == expected_counts
    assert not Path("network.log").exists()
    assert sockets
    assert not any(sockets)
    assert record.training[0].seconds > 0
    fixture_paths = {"toy.vec": "{vectors}", Path(encoder).name: "{encoder}"}
    for name, template in fixture_paths.items():
        assert (name in record.system.facts["embeddings"]) == (template in format_inline_table(options))
    assert frameworks is None or set(record.dependencies.frameworks) == frameworks
    if adapter == "corenlp":
        assert record.system.facts["max_heap_bytes"] == pytest.approx(300 * 2**20, rel=0.1)


@pytest.mark.parametrize(
    ("case", "overrides"),
    [
        *((case, {}) for case in ("spacy-subwords", "spancat", "transformers")),
        ("flair", {"embeddings": ["word", "chars", "transformer:{encoder}"]}),
        ("stanza", {"vectors": None}),
        ("nested", {"precision": "fp16"}),
        ("lora", {"precision": "bf16"}),
    ],
)
def test_tagger_handles_edge_cases_on_gpu(project, gpu, encoder, vectors, case, overrides):
    expected_counts = write_suite(project, case, encoder=encoder, vectors=vectors, **overrides)
    (record,) = project.run(only=["it"], devices=["cuda"]).records
    assert record.status == "ok", record.reason
    counts = record.quality["test"].metrics[0].seeds[0].statistics
    assert counts["types.correct"] == counts["types.predicted"] == expected_counts
    assert record.training[0].device == "cuda"
