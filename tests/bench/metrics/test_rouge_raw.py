"""ROUGE-RAW's tokenizers and counts, against their definitions and rouge-score."""

import json
import os
import unicodedata
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from nlpbench import score_summaries
from nlpbench.metrics.rouge_raw import tokenize_full, tokenize_sumeczech
from nlpbench.metrics.sentences import replace_sentence_markers
from tests.support import run_cli, tokenize_by_substitution


@pytest.mark.parametrize(
    ("reference", "summary", "f1"),
    [
        ("být", "bít", 0),
        ("мир", "Мир", 100),
        ("káva", unicodedata.normalize("NFD", "káva"), 100),
        ("A dog ate a cat.", "A dog ate dog.", 800 / 11),
        ("", "", 0),
        ("a", " \t", 0),
        ("word " * 5000, "word " * 5000, 100),
    ],
    ids=range(7),
)
def test_rouge_raw_full_computes_unigram_f1(reference, summary, f1):
    assert score_summaries([reference], [summary]).headline.f1 == pytest.approx(f1)


def test_tokenize_sumeczech_separates_punctuation_for_first_16_words_only():
    text = "w, " * 16 + "late, end."
    assert next(tokenize_sumeczech([text]))[-4:] == ["w", ",", "late,", "end."]
    assert next(tokenize_full([text]))[-4:] == ["late", ",", "end", "."]
    summaries = [text], [text.replace("late,", "late;")]
    limited, full = (score_summaries(*summaries, metric=name) for name in ("rouge-raw", "rouge-raw-full"))
    assert limited.headline.f1 != full.headline.f1
    assert limited.signature != full.signature


@settings(max_examples=400)
@given(
    st.lists(
        st.lists(st.sampled_from("aΣİé_1  \t\n\xa0\x1c,.|\u0301😀\ud800")).map("".join) | st.text(),
        max_size=4,
    ),
    st.sampled_from([1, 2, 5, 32]),
)
def test_tokenize_sumeczech_matches_limited_regex_substitutions(texts, limit):
    expected = [tokenize_by_substitution(replace_sentence_markers(text), limit) for text in texts]
    with patch("nlpbench.metrics.rouge_raw._SCRIPT_LIMIT", limit):
        assert list(tokenize_sumeczech(texts)) == expected


@settings(max_examples=400)
@given(st.lists(st.text("aΣİé_1  \t\n\xa0\x1c,.|😀"), max_size=4))
def test_tokenize_full_matches_unlimited_regex_substitutions(texts):
    assert list(tokenize_full(texts)) == [tokenize_by_substitution(text, 0) for text in texts]


def test_rouge_raw_full_pools_counts_over_references():
    score = score_summaries([["a b", "a c d e"]], ["a b"]).headline
    assert (score.precision, score.recall) == (75, 50)


def test_score_command_ignores_reference_order_and_hash_seed(write):
    first_reference, second_reference, predicted = (
        write(name, "".join(f"w{index % step} a b{index % 5} c\n" for index in range(40)))
        for name, step in (("a", 2), ("b", 3), ("c", 7))
    )
    first, second = (
        run_cli(
            "score",
            "summaries",
            *files,
            "--predicted",
            predicted,
            "--json",
            env={**os.environ, "PYTHONHASHSEED": seed},
        )
        for seed, files in (
            ("1", (first_reference, second_reference)),
            ("2", (second_reference, first_reference)),
        )
    )
    assert json.loads(first.stdout)["1"]["interval"]
    assert first.stdout == second.stdout


TEXTS = st.lists(st.sampled_from(["a", "b", "cé", "dům", "e"]), max_size=40).map(" ".join)


@given(TEXTS, TEXTS)
def test_rouge_raw_full_matches_rouge_score_counts(reference, summary):
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], tokenizer=SimpleNamespace(tokenize=str.split))
    actual_scores = score_summaries([reference], [summary], metric="rouge-raw-full").scores
    for name, expected in scorer.score(reference, summary).items():
        score = actual_scores[name[-1]]
        assert (score.precision, score.recall, score.f1) == pytest.approx([100 * value for value in expected])
