import pytest

from nlpbench import score_spans
from nlpbench_adapters.ner.flat import flatten_spans, rebuild_containers
from nlpbench_corpora.cnec import CONTAINER_PARTS, CONTAINERS, SCORED_TAGS
from nlpbench_corpora.locate import open_corpus


def test_flatten_spans_keeps_outermost_non_containers():
    spans = [(0, 2, "P"), (0, 1, "pf"), (1, 2, "ps"), (3, 5, "gu"), (3, 4, "pf"), (4, 6, "crossing")]
    assert flatten_spans(spans) == [(0, 2, "P"), (3, 5, "gu")]
    assert flatten_spans(spans, CONTAINERS) == [(0, 1, "pf"), (1, 2, "ps"), (3, 5, "gu")]


def test_rebuild_containers_wraps_only_adjacent_parts():
    spans = [(0, 1, "pf"), (1, 2, "ps"), (2, 4, "td"), (4, 5, "tm"), (6, 7, "ty"), (7, 8, "ps")]
    assert set(rebuild_containers(spans, CONTAINER_PARTS, {})) - set(spans) == {(0, 2, "P"), (2, 5, "T")}


def test_rebuild_containers_applies_label_map():
    spans = [(0, 1, "GIVEN"), (1, 2, "FAMILY"), (2, 3, "product")]
    label_map = {"GIVEN": "pf", "FAMILY": "ps", "product": "op"}
    assert rebuild_containers(spans, CONTAINER_PARTS, label_map) == [*spans, (0, 2, "P")]


def test_flattened_gold_reaches_documented_upper_bounds(shared):
    test = open_corpus("cnec2.0").splits["test"]
    gold = [[span for span in sentence.gold if span[2] in SCORED_TAGS["cnec2.0"]] for sentence in test]
    inner_spans = [flatten_spans(spans, CONTAINERS) for spans in gold]
    outputs = [
        list(map(flatten_spans, gold)),
        inner_spans,
        [rebuild_containers(spans, CONTAINER_PARTS, {}) for spans in inner_spans],
    ]
    scores = [score_spans(gold, output, rules="cnec2.0").headline.f1 for output in outputs]
    assert scores == pytest.approx([80.9, 89.5, 94.7], abs=0.05)


def test_runner_flattens_spans_and_rebuilds_containers_for_flat_adapter(project):
    project.write("a.txt", "<segm <P<pf Ann> <ps Suba>>> left\n")
    project.write_adapter("""
        nested = False
        def train(self, train, dev, context):
            note([spans for _, spans in train])
        def predict(self, batch):
            return [[(0, 1, "pf"), (1, 2, "ps")] for _ in batch]
    """)
    project.write(
        "nlpbench.toml",
        """
        runs = 1
        corpora.c = { train = "a.txt", test = "a.txt", rules = "cnec2.0" }
        systems.mine = { adapter = "mine.py:Tagger", corpora = ["c"] }
    """,
    )
    assert project.measure_row().score == 100
    assert project.pop_notes() == [[[[0, 1, "pf"], [1, 2, "ps"]]]]
    project.write("mine.py", (project.directory / "mine.py").read_text().replace("def train", "def unused"))
    assert project.measure_row().score == 100
