"""The metrics that each task creates for a corpus of a suite."""

from typing import get_args

import pytest

from nlpbench import InputError
from nlpbench.suite.loader import Suite
from nlpbench.tasks.registry import TASKS, create_task
from nlpbench.tasks.units import DOCUMENT_UNITS
from nlpbench_corpora.documents import TaskName


def create_metrics(corpus_name, keys):
    table = {"corpora": {corpus_name: keys}, "systems": {"a": {"adapter": "lead", "corpora": [corpus_name]}}}
    return create_task(Suite("nlpbench.toml", table).open_corpus(corpus_name)).create_metrics()


def test_registry_covers_every_task_name():
    assert set(TASKS) == {name for name, _ in DOCUMENT_UNITS} == set(get_args(TaskName))


@pytest.mark.parametrize(
    ("corpus_name", "keys", "expected"),
    [
        ("sample-en", {}, ["span-f"]),
        ("sample-en", {"metrics": ["span-f"]}, ["span-f"]),
        ("sample-news", {}, ["rouge-raw-full"]),
        (
            "sample-news",
            {"metrics": ["rouge-raw", "rouge-raw-full", "rouge-raw"]},
            ["rouge-raw", "rouge-raw-full"],
        ),
    ],
)
def test_create_metrics_lists_headline_first(corpus_name, keys, expected):
    assert [metric.name for metric in create_metrics(corpus_name, keys)] == expected


@pytest.mark.parametrize(
    ("corpus_name", "keys", "message"),
    [
        ("sample-news", {"metrics": ["rogue"]}, "There is no metric 'rogue'. Did you mean 'rouge'"),
        ("sample-news", {"metrics": ["span-f"]}, "The metric 'span-f' is for ner, not summarization"),
        ("sample-en", {"metrics": ["rouge"]}, "The metric 'rouge' is for summarization, not ner"),
        ("sample-news", {"stem": True}, "The option stem is for the metric rouge, not for rouge-raw-full"),
        ("sample-en", {"vert": {}}, "The option vert is for the metric vert, not for span-f"),
    ],
)
def test_create_metrics_rejects_inapplicable_keys(corpus_name, keys, message):
    with pytest.raises(InputError, match=f"The corpus {corpus_name}: {message}"):
        create_metrics(corpus_name, keys)
