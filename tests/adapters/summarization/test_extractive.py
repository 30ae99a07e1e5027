import math
import random

import numpy as np
import pytest

from nlpbench_adapters.summarization.extractive.density import EntityDensity
from nlpbench_adapters.summarization.extractive.forest import Forest
from nlpbench_adapters.summarization.extractive.sentence_features import FeatureExtractor
from nlpbench_adapters.summarization.extractive.textrank import TextRank, compute_text_ranks
from nlpbench_adapters.summarization.extractive.tree_ensemble import TreeEnsemble
from tests.adapters.summarization.headline_task import load_adapter, tag_capitalized_tokens, train_and_load


def test_compute_text_ranks_matches_networkx_pagerank():
    networkx = pytest.importorskip("networkx")
    generator = random.Random(0)
    sentences = [generator.choices("abcdefghijklmnop", k=generator.randint(3, 9)) for _ in range(12)]
    graph = networkx.Graph()
    for left, right in networkx.complete_graph(12).edges:
        shared_count = len({*sentences[left]} & {*sentences[right]})
        divisor = math.log(len(sentences[left])) + math.log(len(sentences[right]))
        graph.add_edge(left, right, weight=shared_count / divisor)
    expected = networkx.pagerank(graph, tol=1e-12)
    assert compute_text_ranks(sentences) == pytest.approx([12 * expected[index] for index in range(12)])


def test_textrank_preserves_text_order_and_accepts_degenerate_input(tmp_path):
    text = "Cats sleep. Dogs bark loudly. Rain fell. Dogs chase cats loudly."
    assert load_adapter(TextRank(), tmp_path).predict([text, "", "Yes. Yes.", "?!"]) == [
        text[41:],
        "",
        "Yes.",
        "?!",
    ]
    assert load_adapter(TextRank(sentences=2), tmp_path).predict([text]) == [
        "Dogs bark loudly. Dogs chase cats loudly."
    ]


def test_entity_density_counts_nested_token_once(tmp_path):
    def tag_with_duplicates(sentences):
        return [
            spans * (3 if "Rome" in tokens else 1)
            for tokens, spans in zip(sentences, tag_capitalized_tokens(sentences), strict=True)
        ]

    texts = ["", "It rained in Rome today. Ann met Bob. We left."]
    assert load_adapter(EntityDensity(), tmp_path, tagger=tag_with_duplicates).predict(texts) == [
        "",
        "Ann met Bob.",
    ]


def test_extract_features_returns_expected_row():
    extractor = FeatureExtractor("en", {"it": 0.0, "rose": 1.0}, highest_rarity=2.0)
    first_row, _ = extractor.extract_features([["It", "rose", "5", "However"], ["rose"]])
    assert first_row == pytest.approx([(0 + 2 / 5 + 2 / 5 + 2 / 5) / 4, 4, 1 / 2, 2, 1, 2])


def test_stored_tree_ensemble_matches_scikit_learn(tmp_path):
    ensemble = pytest.importorskip("sklearn.ensemble")
    rows = np.random.default_rng(0).random((400, 6), dtype=np.float32)
    classifier = ensemble.RandomForestClassifier(9, min_samples_leaf=3, random_state=0)
    classifier.fit(rows[:300], rows[:300, 1] + rows[:300, 4] > 1)
    TreeEnsemble.from_classifier(classifier).save(tmp_path / "trees.npz")
    assert TreeEnsemble.load(tmp_path / "trees.npz").predict_probabilities(rows) == pytest.approx(
        classifier.predict_proba(rows)[:, 1]
    )


def test_forest_learns_to_select_headline_sentences(tmp_path):
    pytest.importorskip("sklearn")
    train = [(f"We went out. Prices rose {n} percent. We came back.", f"prices up {n}") for n in range(40)]
    forest = train_and_load(Forest(trees=10), tmp_path, train)
    assert forest.predict(["We sat down. We ate. Wages fell 7 points.", ""]) == ["Wages fell 7 points.", ""]
    with pytest.raises(ValueError, match="no training text has more sentences than sentences = 3"):
        train_and_load(Forest(sentences=3), tmp_path, train)
