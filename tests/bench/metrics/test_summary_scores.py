"""Long references, writing systems, sentence boundaries and language codes."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from nlpbench import InputError, score_summaries, score_summary_files
from nlpbench.metrics.rouge_raw import tokenize_full
from nlpbench.suite.loader import Suite
from nlpbench_adapters.common.sentences import SentenceSplitter
from nlpbench_corpora.catalogue import CATALOGUE
from tests.corpora import writers
from tests.support import run_cli

LONG_REFERENCE = (
    "The council met on Monday and agreed after a long debate to open the new bridge to cars, buses, "
    "bikes, and trams."
)


def test_default_metric_tokenizes_a_long_reference_and_reports_the_script_score(write):
    files = [write("a.txt", LONG_REFERENCE), "--predicted", write("b.txt", "cars buses bikes trams")]
    result = json.loads(run_cli("score", "summaries", *files, "--json").stdout)
    assert (result["metric"], result["1"]["f1"]) == ("rouge-raw-full", pytest.approx(26.67, abs=0.01))
    assert result["rouge-raw"]["1"]["f1"] == 0
    output = " ".join(run_cli("score", "summaries", *files).stdout.split())
    assert "--metric rouge-raw, which gives F 1 / 2 / L: 0.00 / 0.00 / 0.00" in output


@pytest.mark.parametrize(("reference", "summary"), [("Rain fell.", "Rain"), ("किसान पानी", "माता दिन")])
def test_score_summary_files_omits_script_score_if_equal_or_unsupported(write, reference, summary):
    assert (
        "rouge-raw" not in score_summary_files(write("a.txt", reference), write("b.txt", summary)).as_json()
    )


def test_catalogue_uses_rouge_raw_as_headline_only_for_sumeczech():
    names = {name for name, entry in CATALOGUE.items() if entry.scoring.metrics[:1] == ("rouge-raw",)}
    assert names == {"sumeczech", "sumeczech-abstract-headline", "sumeczech-text-abstract"}


@pytest.mark.parametrize(
    ("reference", "summary", "f1"),
    [
        ("किसान पानी लाया", "माता दिन खाना", 0),
        ("كَتَبَ الوَلَدُ", "ذَهَبَ الرَجُلُ", 0),
        ("新桥今天正式通车了", "新桥明天正式通车", 82.35),
        ("<t> Rain fell </t> <t> Roads closed </t>", "<t> Prices rose </t> <t> Shops opened </t>", 0),
    ],
)
def test_full_tokenizer_scores_text_that_rouge_raw_rejects(reference, summary, f1):
    assert score_summaries([reference], [summary]).headline.f1 == pytest.approx(f1, abs=0.01)
    with pytest.raises(InputError, match="Use rouge-raw-full"):
        score_summaries([reference], [summary], metric="rouge-raw")


def test_rouge_raw_accepts_a_few_foreign_characters():
    references = ["Most je otevřen"] * 20 + ["Peking je 北京"]
    assert score_summaries(references, references, metric="rouge-raw").headline.f1 == 100


def test_full_tokenizer_separates_scripts_and_attaches_marks():
    texts = ["iPhone15を買う。", "น้ำ ๒๕", "\u0301a \u0301", "서울에 간다", "می\u200cروم", "", "北"]
    assert list(tokenize_full(texts)) == [
        ["iphone15", "を", "買", "う", "。"],
        ["น้", "ำ", "๒๕"],
        ["\u0301", "a", "\u0301"],
        ["서울에", "간다"],
        ["می\u200cروم"],
        [],
        ["北"],
    ]


@pytest.mark.parametrize(
    "template",
    ["{}.\n{}.", "{}\r\n{}", "<t> {} . </t> <t> {} . </t>", "{}<n>{}", "{}<q>{}", "{}. {}.\n", '"{}!" {}'],
)
def test_lsum_ignores_sentence_order(template):
    sentences = ["heavy rain fell", "main roads closed"]
    result = score_summaries(
        [template.format(*sentences)], [template.format(*reversed(sentences))], metric="rouge"
    )
    assert [result.scores[view].f1 for view in ("1", "L", "Lsum")] == [100, 50, 100]


@pytest.mark.parametrize(
    ("reference", "summary", "f1"),
    [
        ("Mr. Lee", "Lee Mr.", 50),
        ("U.S. a b", "a b U.S.", 50),
        ("<t> a . b </t>", "<t> b . a </t>", 50),
        ("It's. Ann's.", "Ann's. It's.", 100),
    ],
)
def test_lsum_splits_neither_abbreviations_nor_marked_sentences(reference, summary, f1):
    assert score_summaries([reference], [summary], metric="rouge").scores["Lsum"].f1 == f1


def test_max_bytes_excludes_sentence_markers():
    assert score_summaries(["<t> ab cd </t>"], ["ab cd"], metric="rouge", max_bytes=5).headline.f1 == 100


MULTILINE_TEXTS = st.lists(st.text("abcde", max_size=12).map(" ".join), max_size=4).map("\n".join)


@settings(max_examples=500)
@given(MULTILINE_TEXTS, MULTILINE_TEXTS)
def test_lsum_agrees_with_rouge_score(reference, summary):
    expected = RougeScorer(["rougeLsum"]).score(reference, summary)["rougeLsum"]
    score = score_summaries([reference], [summary], metric="rouge").scores["Lsum"]
    assert (score.precision, score.recall, score.f1) == pytest.approx([100 * value for value in expected])


def test_run_reports_lsum(project):
    article = {
        "text": "Main roads closed. Heavy rain fell.",
        "headline": "Heavy rain fell.\nMain roads closed.",
    }
    writers.write_rows(project.directory / "news.jsonl", [article] * 2)
    project.write(
        "nlpbench.toml",
        'runs = 1\n[corpora.news]\ntest = "news.jsonl"\nlanguage = "en_US"\nmetrics = ["rouge"]\n'
        '[systems.lead]\nadapter = "lead"\ncorpora = ["news"]',
    )
    (row,) = project.run().rows
    assert (row.rouge_l_f1, row.rouge_lsum_f1) == (50, 100)
    assert "-Lsum F" in (project.output_directory / "leaderboard.md").read_text()


def open_corpus_with_language(project, language):
    project.write_suite(f'[corpora.sample-news]\nlanguage = "{language}"')
    return Suite("nlpbench.toml").open_corpus("sample-news")


@pytest.mark.parametrize("language", ["CS", "cs_CZ", "cs-CZ", "cs_CZ.UTF-8", "ces"])
def test_open_corpus_normalizes_language_code(project, language):
    assert open_corpus_with_language(project, language).language == "cs"
    sentences = SentenceSplitter(language).split("Hovořil prof. Novák o mostu. Pak odešel.")
    assert next(sentences) == "Hovořil prof. Novák o mostu."


def test_suite_rejects_language_name(project):
    with pytest.raises(InputError, match=r"sample-news\.language: .*ISO 639 code.*'Czech'"):
        open_corpus_with_language(project, "Czech")


@pytest.mark.parametrize("metric", ["rouge-raw", "rouge"])
def test_run_rejects_unsupported_references_before_measuring(project, metric):
    writers.write_rows(
        project.directory / "news.jsonl", [{"text": "新桥今天正式通车了", "headline": "新桥通车"}]
    )
    project.write(
        "nlpbench.toml",
        f'runs = 1\n[corpora.news]\ntest = "news.jsonl"\nmetrics = ["{metric}"]\n'
        '[systems.first]\nadapter = "first"\ncorpora = ["sample-news", "news"]',
    )
    with pytest.raises(InputError, match=r"The corpus news: .*Use rouge-raw-full"):
        project.run()
    assert not list(project.output_directory.rglob("*.json"))


def test_rouge_raw_does_not_count_sentence_markers_in_predictions():
    result = score_summaries(["Rain fell . Roads closed"], ["Rain fell .<n>Roads closed"], metric="rouge-raw")
    assert result.scores["2"].f1 == 100


@pytest.mark.parametrize("emoji", ["❤\ufe0f", "1\ufe0f\u20e3", "👩\u200d💻"])
def test_rouge_raw_accepts_emoji_sequences(emoji):
    texts = [f"Most je otevřen {emoji}"]
    assert score_summaries(texts, texts, metric="rouge-raw").headline.f1 == 100


@pytest.mark.parametrize("metric", ["rouge-raw", "rouge-raw-full"])
def test_rouge_raw_accepts_language_option(metric):
    assert score_summaries(["Most"], ["Most"], metric=metric, language="cs").headline.f1 == 100
