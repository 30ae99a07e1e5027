import sys
from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from nlpbench.analysis.errors.classification import match_spans, split_into_segments
from nlpbench_corpora.documents import Sentence

SPANS = st.sets(
    st.builds(
        lambda start, length, label: (start, start + length, label),
        st.integers(0, 8),
        st.integers(1, 4),
        st.sampled_from("AB"),
    )
)


def count_executed_lines(entity_count):
    gold = [(3 * index, 3 * index + 2, "PER") for index in range(entity_count)]
    predicted = [(start, end - 1, label) for start, end, label in gold]
    line_count = 0

    def count_line(frame, event, argument):
        nonlocal line_count
        line_count += 1
        return count_line

    previous_trace = sys.gettrace()
    sys.settrace(count_line)
    try:
        matches = match_spans(gold, predicted)
        split_into_segments(
            Sentence(["w"] * 3 * entity_count, gold, 1), [(match.gold, match.kind) for match in matches]
        )
    finally:
        sys.settrace(previous_trace)
    assert [match.kind for match in matches] == ["wrong boundary"] * entity_count
    return line_count


def test_classification_scales_linearly_with_entity_count():
    assert count_executed_lines(400) < 5 * count_executed_lines(100)


@given(SPANS, SPANS)
def test_match_spans_leaves_no_overlapping_spans_unmatched(gold, predicted):
    matches = match_spans(gold, predicted)
    assert sorted(match.gold for match in matches if match.gold) == sorted(gold)
    assert sorted(match.predicted for match in matches if match.predicted) == sorted(predicted)
    missed = [match.gold for match in matches if match.kind == "missed"]
    spurious = [match.predicted for match in matches if match.kind == "spurious"]
    assert all(left[1] <= right[0] or right[1] <= left[0] for left, right in product(missed, spurious))


def test_segment_takes_kind_of_shortest_covering_span():
    segments = split_into_segments(
        Sentence(list("abcd"), [], 1), [((0, 3, "P"), "missed"), ((1, 2, "p"), "correct")]
    )
    assert [
        (segment.text, segment.kind, segment.start_count, segment.ending_spans) for segment in segments
    ] == [
        ("a", "missed", 1, []),
        ("b", "correct", 1, [("p", "correct")]),
        ("c", "missed", 0, [("P", "missed")]),
        ("d", None, 0, []),
    ]
