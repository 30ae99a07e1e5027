"""English ROUGE: agreement with rouge-score, stemming, truncation and corpus defaults."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.stem.porter import PorterStemmer
from rouge_score.rouge_scorer import RougeScorer

import nlpbench

WORDS = [
    "the",
    "The",
    "cats",
    "cat",
    "running",
    "runs",
    "U.S.",
    "3rd",
    "co-op",
    "was",
    "agreed",
    "ponies",
    "!",
    "\n",
]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=25).map(" ".join)


@given(TEXTS, TEXTS, st.booleans())
def test_rouge_matches_rouge_score(reference, summary, stem):
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL", "rougeLsum"], use_stemmer=stem)
    # rouge-score splits sentences at line breaks only.
    expected = scorer.score(
        *(text if "\n" in text.strip() else text.replace("!", "\n") for text in (reference, summary))
    )
    for view, actual in nlpbench.score_summaries(
        [reference], [summary], metric="rouge", stem=stem
    ).scores.items():
        assert (actual.precision, actual.recall, actual.f1) == pytest.approx(
            [100 * value for value in expected[f"rouge{view}"]]
        )


def test_rouge_uses_porter_stemmer_without_nltk_extensions():
    assert PorterStemmer().stem("dying") == PorterStemmer().stem("died") == "die"
    assert nlpbench.score_summaries(["dying"], ["died"], metric="rouge", stem=True).headline.f1 == 0


def test_rouge_truncates_bytes_before_normalizing_whitespace():
    actual = nlpbench.score_summaries(["a b cd"], ["a   b c"], metric="rouge", max_bytes=5).headline
    assert (actual.precision, actual.recall) == pytest.approx((100, 200 / 3))


def test_rouge_rejects_non_english_text_and_stem_requires_rouge(project):
    with pytest.raises(nlpbench.InputError, match="not English"):
        nlpbench.score_summaries(["být"], ["bít"], metric="rouge")
    with pytest.raises(nlpbench.InputError, match="for the metric rouge"):
        nlpbench.score_summaries(["a"], ["a"], stem=True)
    project.write_suite(
        '[corpora.sample-news]\nmetrics = ["rouge"]\n'
        '[systems.baseline]\nadapter = "lead"\ncorpora = ["sample-news"]'
    )
    with pytest.raises(
        nlpbench.InputError, match="sample-news: ROUGE is for English, but the language is cs"
    ):
        project.run(only=["baseline"])


def test_run_scores_duc_by_recall_at_75_bytes_and_gigaword_by_f1(shared, project):
    project.write(
        "nlpbench.toml", 'runs = 1\n[systems.baseline]\nadapter = "prefix"\ncorpora = ["duc2004", "gigaword"]'
    )
    duc, gigaword = project.run().rows
    assert duc.score_low < duc.score == duc.recall == pytest.approx(22.35, abs=0.5)
    assert "stem:porter|bytes:75|refs:4" in duc.signature
    assert gigaword.score == gigaword.rouge_1_f1
    assert "stem:porter|bytes:all|refs:1" in gigaword.signature
    assert "ROUGE-1 R" in (project.output_directory / "leaderboard.md").read_text()
