"""The strict span F-score, against known counts, seqeval and seqscore."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities, precision_recall_fscore_support
from seqscore.encoding import get_encoding
from seqscore.model import Mention, Span
from seqscore.scoring import score_label_sequences

from nlpbench import InputError, score_spans, score_tags
from nlpbench_corpora.tags import decode_tags


@pytest.mark.parametrize(
    ("gold", "predicted", "expected_counts"),
    [
        ("I-PER O I-LOC", "I-PER O I-LOC", (2, 2, 2)),
        ("I-PER O I-LOC", "B-PER O S-LOC", (2, 2, 2)),
        ("U-LOC U-LOC", "B-LOC L-LOC", (0, 1, 2)),
        ("B-PER E-PER B-PER E-PER", "B-PER I-PER I-PER E-PER", (0, 1, 2)),
        ("B-home-city", "B-work-city", (0, 1, 1)),
        ("B-LOC I-LOC I-LOC", "B-LOC B-LOC B-LOC", (0, 3, 1)),
        ("B-O O", "I-O O", (1, 1, 1)),
        ("B-P|B-pf I-P|B-ps", "B-pf B-ps", (2, 2, 3)),
        ("O", "O", (0, 0, 0)),
    ],
)
def test_score_tags_counts_correct_predicted_and_gold_entities(gold, predicted, expected_counts):
    result = score_tags([gold.split()], [predicted.split()])
    labels = result.labels.values()
    correct_count, predicted_count, gold_count = expected_counts
    assert (
        tuple(sum(getattr(label, key) for label in labels) for key in ("correct", "predicted", "gold"))
        == expected_counts
    )
    assert result.headline.f1 == pytest.approx(
        200 * correct_count / (predicted_count + gold_count) if correct_count else 0
    )


def test_score_spans_ignores_order_and_duplicates():
    gold = [(0, 2, "P"), (0, 1, "pf"), (1, 2, "ps")]
    assert score_spans([gold], [[*reversed(gold), gold[0]]]).headline.f1 == 100


def test_cnec_rules_filter_tags_before_computing_views():
    gold = [(0, 3, "segm"), (0, 1, "pf"), (0, 1, "ps"), (1, 3, "P"), (4, 5, "nc")]
    predicted = [(0, 1, "pm"), (1, 3, "p_"), (3, 4, "cap")]
    scores = score_spans([gold], [predicted], rules="cnec1.0").scores
    assert [scores[view].f1 for view in ("types", "supertypes", "spans")] == [0, 50, 100]
    assert score_spans([gold], [predicted], rules="cnec2.0").scores["spans"].f1 == 80


def test_score_tags_warns_about_unknown_labels_unless_mapped():
    gold, predicted = [["B-LOC", "B-PER", "O"]], [["B-GPE", "B-PER", "B-DATE"]]
    (warning,) = score_tags(gold, predicted).warnings
    assert "System: DATE, GPE, PER. Corpus: LOC, PER." in warning
    assert "--map DATE= --map GPE=LOC" in warning
    mapped = score_tags(gold, predicted, label_map={"GPE": "LOC", "DATE": ""})
    assert (mapped.headline.f1, mapped.warnings) == (100, ())
    assert "GPE=LOC" in mapped.signature


@pytest.mark.parametrize(
    ("gold", "predicted", "message"),
    [
        ([["O"]], [], "1 gold documents and 0"),
        ([["O"]], [["O", "O"]], "Sentence 1 has 1 gold tags"),
        ([["O", "O"]], [["O", 3]], "Sentence 1, token 2: 3 is not a tag"),
        (["O"], ["O"], "not one flat list"),
        ([], [], "no documents"),
    ],
)
def test_score_tags_rejects_invalid_tag_lists(gold, predicted, message):
    with pytest.raises(InputError, match=message):
        score_tags(gold, predicted)


LABELS = st.sampled_from(["PER", "LOC", "home-city"])
ANY_TAG = st.one_of(st.just("O"), st.builds("{}-{}".format, st.sampled_from("BIES"), LABELS))


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.lists(st.tuples(ANY_TAG, ANY_TAG), min_size=1, max_size=8), min_size=1, max_size=6))
def test_score_tags_matches_seqeval_on_arbitrary_tags(sentences):
    gold, predicted = ([[pair[side] for pair in sentence] for sentence in sentences] for side in (0, 1))
    for tags in gold:
        assert decode_tags(tags) == [(start, last + 1, label) for label, start, last in get_entities(tags)]
    actual = score_tags(gold, predicted).headline
    expected = precision_recall_fscore_support(gold, predicted, average="micro", zero_division=0)[:3]
    assert (actual.precision, actual.recall, actual.f1) == pytest.approx([100 * value for value in expected])


@st.composite
def draw_mentions(draw):
    boundaries = sorted({0, 8, *draw(st.lists(st.integers(0, 8)))})
    spans = [Span(start, end) for start, end in pairwise(boundaries)]
    return [Mention(span, draw(LABELS)) for span in spans if draw(st.booleans())]


@pytest.mark.parametrize("scheme", ["IOB", "BIO", "BIOES", "BILOU"])
@given(pairs=st.lists(st.tuples(draw_mentions(), draw_mentions()), min_size=1, max_size=6))
def test_score_tags_matches_seqscore_in_every_scheme(scheme, pairs):
    encode = get_encoding(scheme).encode_mentions
    gold, predicted = ([encode(pair[side], 8) for pair in pairs] for side in (0, 1))
    expected, _ = score_label_sequences(predicted, gold, scheme, repair=None)
    actual = score_tags(gold, predicted)
    assert actual.headline.f1 == pytest.approx(100 * expected.f1)
    assert {name: score.f1 for name, score in actual.labels.items()} == pytest.approx(
        {name: 100 * score.f1 for name, score in expected.type_scores.items()}
    )


def test_cnec_rules_reject_non_cnec_labels():
    with pytest.raises(InputError, match="labels G, O, which CNEC's rules would drop"):
        score_tags([["B-P", "B-G", "B-O"]], [["B-P", "O", "O"]], rules="cnec2.0")


@pytest.mark.parametrize("span", [(1, 0, "A"), ("A", 0, 1), (0, 1), (0, 1, ""), (0.5, 1, "A")])
def test_score_spans_rejects_malformed_span(span):
    with pytest.raises(InputError, match="Sentence 2: "):
        score_spans([[], []], [[], [span]])


def test_score_spans_accepts_uint8_offsets_without_overflow():
    assert score_spans([[(0, 100, "A")]] * 9, [[(np.uint8(0), np.uint8(100), "A")]] * 9).headline.f1 == 100
