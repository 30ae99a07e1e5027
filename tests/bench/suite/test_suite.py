"""Validation of suite files, and the effect of their keys on a run."""

import json

import pytest

import nlpbench
from nlpbench import InputError
from tests.support import PERFECT_PREDICT, build_conll_text

CRF_SYSTEM = '[systems.a]\nadapter = "crf"\ncorpora = ["sample-en"]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"run = 3\n{CRF_SYSTEM}", "unknown key 'run'. Did you mean 'runs'"),
        (f"runs = 0\n{CRF_SYSTEM}", "runs: Input should be greater than 0"),
        (f"{CRF_SYSTEM}option = {{}}", "systems.a: unknown key 'option'. Did you mean 'options'"),
        (
            f"{CRF_SYSTEM}options = {{ step = 3 }}",
            "systems.a: the adapter has no option 'step'. Did you mean 'steps'",
        ),
        (
            f"{CRF_SYSTEM}options = {{ steps = '3' }}",
            "systems.a: option steps: Input should be a valid integer",
        ),
        (f"{CRF_SYSTEM}options = {{ steps = 0 }}", "systems.a: steps must be above 0"),
        (
            CRF_SYSTEM.replace("crf", "flair") + "options = { model = 'ner', steps = 3 }",
            "steps is for training",
        ),
        (f"{CRF_SYSTEM}artifacts = ['missing']", "missing does not exist"),
        (CRF_SYSTEM.replace('"crf"', '"crff"'), "Did you mean 'crf'"),
        (CRF_SYSTEM.replace('"crf"', '"missing.py:Tagger"'), "there is no file"),
        (CRF_SYSTEM.replace('"crf"', '"mine.py:Taggr"'), "Did you mean 'Tagger'"),
        (CRF_SYSTEM.replace('"crf"', '"no.such:Tagger"'), "there is no module 'no.such'"),
        (CRF_SYSTEM.replace("sample-en", "sample-news"), "the adapter is for ner"),
        (
            f"{CRF_SYSTEM}[corpora.sample-en]\ntest = 'missing.conll'",
            "corpora.sample-en.test: there is no file",
        ),
        (f"{CRF_SYSTEM}[corpora.x]\ntrain = 'train.conll'", "corpora.x: the test split is missing"),
        ("[systems.a]\nadapter = 'crf'", "systems.a.corpora: this key is required"),
        ("runs = \n", "not valid TOML.*line 1"),
    ],
)
def test_run_rejects_invalid_suite_before_writing_output(project, text, message):
    project.write("nlpbench.toml", text)
    with pytest.raises(InputError, match=message):
        project.run()
    assert not project.output_directory.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["mime"]}, "Did you mean 'mine'"),
        ({"devices": ["gpu"]}, "no device"),
        ({"runs": 0}, "at least 1"),
    ],
)
def test_run_rejects_invalid_arguments(project, options, message):
    with pytest.raises(InputError, match=message):
        project.run(**options)


def test_run_resolves_paths_relative_to_suite_file(project, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    result = nlpbench.run(project.directory / "nlpbench.toml", progress=False)
    assert result.rows[0].score == 100
    assert result.out.as_posix() == "results/nlpbench"


def test_run_loads_adapters_from_modules_and_entry_points(project, monkeypatch):
    project.write_adapter(PERFECT_PREDICT, "site/plugin/taggers")
    project.write("site/plugin-1.0.dist-info/METADATA", "Name: plugin\nVersion: 1.0")
    project.write(
        "site/plugin-1.0.dist-info/entry_points.txt",
        "[nlpbench.adapters]\nregistered = plugin.taggers:Tagger",
    )
    monkeypatch.syspath_prepend(project.directory / "site")
    monkeypatch.setenv("PYTHONPATH", "site")
    tables = (
        f'[systems."{name}"]\nadapter = "{name}"\ncorpora = ["tiny"]'
        for name in ("registered", "plugin.taggers:Tagger")
    )
    project.write_suite("\n".join(tables))
    assert [row.score for row in project.run().rows] == [100, 100, 100]


def test_run_passes_examples_to_train_and_only_tokens_to_predict(project):
    project.write_adapter("""
        def train(self, train, dev, context):
            note([len(train), len(list(train)), len(list(train)), next(iter(dev)), context.language])
        def predict(self, batch):
            assert all(type(token) is str for tokens in batch for token in tokens)
            return [[] for _ in batch]
    """)
    assert project.measure_row().score == 0
    assert project.pop_notes() == [
        [20, 20, 20, [["Dev0", "quietly", "left", "Brno"], [[0, 1, "PER"], [3, 4, "LOC"]]], "und"]
    ]


def test_train_on_shares_one_model_between_corpora(project):
    project.write_adapter(f"def train(self, train, dev, context):\n    note(len(train))\n{PERFECT_PREDICT}")
    project.write("more/test.conll", build_conll_text(7, "More"))
    project.write("more/ood.conll", build_conll_text(4, "Ood"))
    project.write_suite("""
        [corpora.more]
        test = "more/test.conll"
        oodtest = "more/ood.conll"
        [systems.transfer]
        adapter = "mine.py:Tagger"
        corpora = ["more"]
        train_on = "tiny"
    """)
    rows = project.run().rows
    assert [(row.corpus, row.documents, row.trained_on) for row in rows] == [
        ("more", 7, "tiny"),
        ("more", 4, "tiny"),
        ("tiny", 35, "tiny"),
    ]
    assert project.pop_notes() == [20]


def test_run_reads_source_and_target_fields_named_in_suite(project):
    article = {
        "body": "Not this. Nor this.",
        "lead": "Rain is coming. Take a coat.",
        "title": "Rain is coming",
    }
    project.write("news.jsonl", (json.dumps(article) + "\n") * 3)
    project.write(
        "nlpbench.toml",
        """
        runs = 1
        [corpora.news]
        test = "news.jsonl"
        source = "lead"
        target = "title"
        [systems.mine]
        adapter = "first"
        corpora = ["news"]
        options = { full_stop = false }
    """,
    )
    row = project.measure_row()
    assert (row.metric, row.score, row.document) == ("rouge-raw-full-1", 100, "article")
