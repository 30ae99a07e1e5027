"""An NER system of the suite as a summarizer's tagger."""

import json

import pytest

from nlpbench import InputError
from tests.support import run_cli

TAGGER = """
def train(self, train, dev, context):
    note("train tagger")
    (context.model_dir / "label").write_text("PER")
def load(self, context):
    self.label = (context.model_dir / "label").read_text()
def predict(self, batch):
    import rule
    note(batch)
    return [[(index, index + 1, self.label) for index, token in enumerate(tokens) if rule.is_entity(token)]
            for tokens in batch]
"""
SUMMARIZER = """
tagger = None  # a common name for an adapter's own model
def train(self, train, dev, context):
    note("train summarizer")
    (context.model_dir / "seen").write_text(str(context.tagger([["Training", text] for text, _ in train])))
def load(self, context):
    self.tag = context.tagger
def predict(self, batch):
    return [" ".join(label for _, _, label in spans) for spans in self.tag([text.split() for text in batch])]
"""


@pytest.fixture
def write_news_suite(project):
    line = json.dumps({"text": "It rained all day long. Ann met Bob.", "headline": "Ann met Bob."})
    project.write("news.jsonl", f"{line}\n" * 4)
    project.write("old.jsonl", json.dumps({"text": "old", "headline": "old"}))
    project.write("rule.py", "is_entity = str.istitle")
    project.write_adapter(TAGGER)
    project.write_adapter(SUMMARIZER, "summarizer")

    def write_suite(adapter, keys='tagger = "mine"', tagger_keys=""):
        corpus = '[corpora.news]\ntrain = "old.jsonl"\ntest = "news.jsonl"'
        project.write_suite(
            f'{tagger_keys}\n{corpus}\n[systems.summary]\nadapter = "{adapter}"\ncorpora = ["news"]\n{keys}'
        )

    return write_suite


def test_tagger_is_trained_first_and_tags_training_data_once(project, write_news_suite):
    write_news_suite("summarizer.py:Tagger", 'tagger = "mine"\nseeds = 3\nreuse = "trust"')
    (record,) = project.run(only=["summary"]).records
    notes = project.pop_notes()
    assert [note for note in notes if isinstance(note, str)] == ["train tagger"] + ["train summarizer"] * 3
    assert notes.count([["Training", "old"]]) == 1
    assert (record.tagger.system.name, record.tagger.trained_on.name) == ("mine", "tiny")
    project.run(only=["summary"])
    assert not project.pop_notes()


@pytest.mark.parametrize("change", ["module", "label_map"])
def test_changed_tagger_retrains_the_summarizer_on_new_tags(project, write_news_suite, change):
    write_news_suite("summarizer.py:Tagger")
    (before,) = project.run(only=["summary"]).records
    if change == "module":
        project.write("rule.py", "is_entity = str.islower")
    else:
        write_news_suite("summarizer.py:Tagger", tagger_keys='label_map = { PER = "WHO" }')
    (after,) = project.run(only=["summary"]).records
    assert before.training[0].model_digest != after.training[0].model_digest


def test_time_and_memory_include_tagging(project, write_news_suite):
    project.write_adapter("""
        def load(self, context): self.weights = b"x" * 100_000_000
        def predict(self, batch):
            time.sleep(0.02 * len(batch))
            return [[(0, 3, "PER")] if "Ann" in tokens else [] for tokens in batch]
    """)
    write_news_suite("entity-density")
    (row,) = project.run(only=["summary"]).rows
    assert row.score == 100
    assert min(row.latency_ms, row.batched_ms) >= 40
    assert row.peak_ram_bytes > 100e6
    assert "Tagged by mine" in row.warnings


@pytest.mark.parametrize(
    ("adapter", "keys", "message"),
    [
        ("entity-density", "", "it needs a tagger"),
        ("entity-density", 'tagger = "min"', "Did you mean 'mine'"),
        ("entity-density", 'tagger = "summary"', "not an NER system"),
        ("entity-density", 'options = { tagger = "mine" }', "Move it out of options"),
        ("textrank", 'tagger = "mine"', "this adapter does not use a tagger"),
    ],
)
def test_run_rejects_invalid_tagger(project, write_news_suite, adapter, keys, message):
    write_news_suite(adapter, keys)
    with pytest.raises(InputError, match=message):
        project.run(only=["summary"])


def test_failed_tagger_fails_the_cell_and_is_named_in_the_reason(project, write_news_suite):
    project.write_adapter("def train(self, *_): raise KeyError('oops')\ndef predict(self, batch): ...")
    write_news_suite("entity-density")
    assert project.run(only=["summary"]).rows[0].reason.startswith("its tagger failed in train with KeyError")


def test_corpus_train_on_selects_the_training_corpus(project, write_news_suite):
    write_news_suite("summarizer.py:Tagger")
    suite = (
        (project.directory / "nlpbench.toml").read_text().replace('train = "old.jsonl"', 'train_on = "old"')
    )
    project.write("nlpbench.toml", f'{suite}\n[corpora.old]\ntrain = "old.jsonl"\ntest = "old.jsonl"')
    (row,) = project.run(only=["summary"]).rows
    assert (row.status, row.trained_on) == ("ok", "old")


def test_corpora_unknown_reports_word_and_subword_rates(data_directory):
    (data_directory / "news").mkdir()
    for split, headline in (("train", "a a b"), ("test", "A b c ž")):
        (data_directory / "news" / f"{split}.jsonl").write_text(
            json.dumps({"text": "a c c", "headline": headline})
        )
    word_rates, subword_rates = json.loads(
        run_cli("corpora", "unknown", "news", "--words=2", "--pieces=100", "--json").stdout
    )
    assert word_rates["unknown_percent"] == pytest.approx({"train": 100 / 3, "test": 50})
    assert subword_rates["unknown_percent"] == pytest.approx({"train": 0, "test": 20})
