"""NER on raw text, which the worker splits into sentences and tokens."""

import json

import pytest

from nlpbench import InputError
from nlpbench_adapters.ner.raw_text import Segmenter
from tests.corpora import writers
from tests.support import run_cli

TITLE_CASE_TAGGER = """
def train(self, train, dev, context):
    note(list(train)[:3])

def predict(self, batch):
    assert len(batch) <= 4
    return [[(index, index + 1, "NAME") for index in range(1, len(tokens)) if tokens[index].istitle()]
            for tokens in batch]
"""


def build_row(number, end_shift=0):
    text = f"Then 😀 Žofie left {number}.\r\n\r\n  She saw\xa0Brno, twice. " + "It rained. " * (number % 7)
    names = ["Žofie", "Brno"]
    return {
        "text": text,
        "label": [[text.index(name), text.index(name) + len(name) - end_shift, "NAME"] for name in names],
    }


@pytest.fixture
def raw_project(project):
    for split_index, split in enumerate(("train", "dev", "test")):
        writers.write_rows(
            project.directory / f"{split}.jsonl",
            [build_row(100 * split_index + number) for number in range(35)],
        )
    project.write_adapter(TITLE_CASE_TAGGER)
    project.write_suite("batch_size = 4")
    suite = project.directory / "nlpbench.toml"
    suite.write_text(suite.read_text().replace(".conll", ".jsonl"))
    return project


def test_sentence_tagger_is_trained_scored_and_timed_on_whole_texts(raw_project):
    result = raw_project.measure_row()
    assert (result.score, result.document, result.documents, result.warnings) == (100, "text", 35, None)
    assert "unit:character" in result.signature
    assert raw_project.pop_notes()[0][:2] == [
        [["Then", "😀", "Žofie", "left", "0", "."], [[2, 3, "NAME"]]],
        [["She", "saw", "Brno", ",", "twice", "."], [[2, 3, "NAME"]]],
    ]


def test_misaligned_entities_are_counted_and_stay_in_the_gold(raw_project):
    for split, first_number in (("train", 0), ("test", 200)):
        writers.write_rows(
            raw_project.directory / f"{split}.jsonl",
            [build_row(first_number + number, end_shift=1 if number == 0 else 0) for number in range(10)],
        )
    result = raw_project.measure_row()
    assert result.score == 90
    assert "2 of the 20 entities in the test split of tiny" in result.warnings
    assert "the first at line 1. Training left out their sentences." in result.warnings
    assert raw_project.pop_notes()[0][0][0][4] == "1"
    splits = json.loads(run_cli("corpora", "describe", "tiny", "--json").stdout)["splits"]
    assert [split["off_token_boundaries"] for split in splits.values()] == [2, 0, 2]
    assert run_cli("errors", "--out", "errors.html").returncode == 0
    assert (
        '[Brn]<sub data-kind="wrong boundary">NAME</sub></mark>o, twice'
        in (raw_project.directory / "errors.html").read_text()
    )


def test_run_rejects_inclusive_end_offsets(raw_project):
    writers.write_rows(
        raw_project.directory / "test.jsonl", [build_row(number, end_shift=1) for number in range(10)]
    )
    with pytest.raises(InputError, match=r'test\.jsonl: .* offsets = "inclusive"'):
        raw_project.run()


def test_only_the_train_split_may_be_tokenized(raw_project):
    suite = raw_project.directory / "nlpbench.toml"
    suite.write_text(suite.read_text().replace("train.jsonl", "train.conll"))
    assert raw_project.measure_row().score == 100
    suite.write_text(suite.read_text().replace("dev.jsonl", "dev.conll"))
    with pytest.raises(InputError, match="one is raw text and the other is tokenized"):
        raw_project.run()


def test_timing_includes_segmentation(raw_project):
    raw_project.write_adapter("""
        def load(self, context):
            from nlpbench_adapters.ner.raw_text import Segmenter
            segment_text = Segmenter.segment_text
            Segmenter.segment_text = lambda self, text: time.sleep(0.01) or segment_text(self, text)
        def predict(self, batch):
            return [[] for _ in batch]
    """)
    result = raw_project.measure_row()
    assert min(result.latency_ms, result.batched_ms) >= 10


def test_span_outside_its_sentence_fails_the_cell(raw_project):
    raw_project.write_adapter("def predict(self, batch):\n    return [[(-1, 1, 'NAME')] for _ in batch]")
    assert "the span (-1, 1) for a sentence of 6 tokens" in raw_project.measure_row().reason


def test_segmenter_preserves_offsets_of_special_characters():
    text = "a\0b \ud83d 😀\u0301 Brno. Next"
    start = text.index("Brno")
    entities = [(start, start + 4, "LOC"), (start, len(text), "ACROSS")]
    assert Segmenter("en").align(text, entities) == ([], entities[1:])
    assert Segmenter("en").tag(["", " \n"], lambda sentences: [[] for _ in sentences]) == [[], []]


def test_tokens_used_as_labels_are_not_published(raw_project):
    names = ["Zdenka", "Bohumil", "Ludmila", "Kryštof"]
    writers.write_rows(
        raw_project.directory / "test.jsonl",
        [{"text": f"To {name}, twice.", "label": [[0, 2, "NAME"]]} for name in names],
    )
    raw_project.write_adapter(
        "def predict(self, batch):\n    return [[(1, 2, tokens[1])] for tokens in batch]"
    )
    assert "words of the text as labels" in raw_project.measure_row().reason
    assert "Zdenka" not in raw_project.read_published_text()
