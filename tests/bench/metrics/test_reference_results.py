"""Scores on real corpora, against the results of the reference scorers and published baselines."""

import json

import pytest

import nlpbench
from tests.support import run_cli


def assert_approximately_equal(actual, expected, tolerance):
    for key, value in expected.items():
        if isinstance(value, dict):
            assert_approximately_equal(actual[key], value, tolerance)
        else:
            assert actual[key] == pytest.approx(value, abs=tolerance), key


@pytest.mark.parametrize(
    ("metric", "case_count"),
    [
        ("CNEC 2.0 rules", 1),
        ("strict span F-score", 3),
        ("ROUGE-RAW", 4),
        ("ROUGE", 6),
        ("ROUGE with Lsum", 1),
    ],
)
def test_score_command_reproduces_reference_scorers(shared, metric, case_count):
    cases = [
        case for case in json.loads((shared / "scored/expected.json").read_text()) if case["metric"] == metric
    ]
    assert len(cases) == case_count
    for case in cases:
        if metric == "ROUGE-RAW":
            arguments = [
                "summaries",
                case["gold"],
                "--predicted",
                case["predicted"],
                "--field",
                case["field"],
                "--metric=rouge-raw",
            ]
        elif metric.startswith("ROUGE"):
            script = case["reference_scorer"]
            options = ["--metric=rouge"]
            if " -m" in script:
                options.append("--stem")
            if "-b 75" in script:
                options.append("--max-bytes=75")
            arguments = ["summaries", *case["gold"], "--predicted", case["predicted"], *options]
        else:
            files = [case[key] for key in ("gold_and_predicted", "gold", "predicted") if key in case]
            arguments = ["ner", *files, *(["--rules", "cnec2.0"] if "CNEC" in metric else [])]
        result = run_cli("score", *arguments, "--json", cwd=shared)
        assert_approximately_equal(json.loads(result.stdout), case["expected"], case["tolerance"])


def test_first_sentence_baseline_matches_published_scores(shared, tmp_path):
    rows = nlpbench.run("baselines", out=tmp_path, runs=1, only=["first"], progress=False).rows
    test, out_of_domain = rows
    assert (test.score, test.rouge_2_f1, test.rouge_l_f1) == pytest.approx((9.0, 1.3, 8.0), abs=0.3)
    assert (out_of_domain.split, out_of_domain.score_low) == ("oodtest", None)
    assert all("A sample of SumeCzech" in row.corpus_note for row in rows)
