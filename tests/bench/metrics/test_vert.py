"""VERT: its formulas, Word Mover's Distance, the paper's file formats and the default models."""

import math
import shutil

import pytest

import nlpbench
from nlpbench import VertOptions
from nlpbench.metrics.vert.distance import WordMover
from nlpbench.metrics.vert.metric import (
    ALPHAS,
    VertModels,
    calibrate_alpha,
    compute_linear_vert,
    compute_tanh_vert,
)
from nlpbench.metrics.vert.models import _load_hub_model, load_word_vectors
from nlpbench_corpora.locate import open_corpus
from tests.support import GENSIM_DIRECTORY, GENSIM_RESULTS

pytest.importorskip("ot")
torch = pytest.importorskip("torch")


@pytest.fixture
def model_files(tmp_path):
    """Small InferSent, GloVe and word2vec files, as `(options, glove_vectors, lstm)`."""
    for name in ("word2vec.bin", "glove.txt"):
        shutil.copy(GENSIM_DIRECTORY / name, tmp_path)
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(6, 5, bidirectional=True)
    weights = torch.nn.ModuleDict({"enc_lstm": lstm}).state_dict()
    torch.save(weights, tmp_path / "infersent1.pkl", _use_new_zipfile_serialization=False)
    paths = [str(tmp_path / name) for name in ("infersent1.pkl", "glove.txt", "word2vec.bin")]
    return VertOptions(*paths, alpha=5), GENSIM_RESULTS["vectors"]["glove.txt"], lstm


@pytest.fixture
def default_model():
    try:
        return _load_hub_model(next(iter(ALPHAS)))
    except nlpbench.InputError as error:
        pytest.skip(str(error))


def test_vert_formulas_match_known_values():
    assert 100 * compute_linear_vert(0.979, 0.418, 5) == pytest.approx(94.77)
    assert compute_linear_vert(0.5, 9, 5) == 0.25
    assert (compute_tanh_vert(0.5, 8), compute_tanh_vert(0.5, 0)) == pytest.approx((math.tanh(0.25), 1))


def test_word_mover_matches_gensim(model_files):
    mover = WordMover(load_word_vectors(model_files[0].vectors), {"the"})
    for pair, expected in GENSIM_RESULTS["distances"].items():
        left, right = pair.split("|")
        assert mover(f"The {left}", right.upper()) == pytest.approx(expected, abs=1e-6)
    assert mover("the unknown", "mice") is None


def test_word_mover_strips_punctuation_for_file_vectors(model_files):
    mover = WordMover(load_word_vectors(model_files[0].vectors), {"the"})
    assert mover("dogs sleep", '"The dogs sleep."') == 0


def test_vert_scores_with_infersent_glove_and_word2vec_files(model_files):
    options, vectors, lstm = model_files

    def encode_words(*words):
        return lstm(torch.tensor([vectors[word] for word in ("<s>", *words, "</s>")]))[0].amax(0)

    similarity = torch.cosine_similarity(
        encode_words("Cats", "chase", "mice"), encode_words("dogs", "sleep"), dim=0
    ).item()
    distance = GENSIM_RESULTS["distances"]["cats chase mice|dogs sleep"]
    references = [["Cats chase odd mice", "dogs sleep"], ["mice"]]
    evaluation = nlpbench.score_summaries(references, ["dogs sleep", ""], metric="vert", vert=options)
    assert evaluation.as_json()["vert"] == pytest.approx(
        100 * (compute_linear_vert(similarity, distance, 5) + 1) / 4, abs=1e-3
    )
    assert "|encoder:infersent1.pkl@" in evaluation.signature
    with pytest.raises(nlpbench.InputError, match="needs an alpha"):
        nlpbench.score_summaries(["a"], ["a"], metric="vert", vert=VertOptions(vectors=options.vectors))


def test_vert_ignores_sentence_markers(model_files):
    marked, plain = (
        nlpbench.score_summaries([reference], ["dogs sleep"], metric="vert", vert=model_files[0]).scores
        for reference in ("cats<n>chase mice", "cats chase mice")
    )
    assert marked == plain


def test_run_reports_vert_without_local_paths(model_files, project):
    project.write("in.txt", "cats chase mice\ndogs sleep\n" * 20)
    project.write("out.txt", "cats chase\nbirds sleep\n" * 20)
    project.write_suite("""
        [corpora.news]
        test = ["in.txt", "out.txt"]
        metrics = ["vert", "rouge"]
        vert = { encoder = "infersent1.pkl", glove = "glove.txt", vectors = "word2vec.bin", alpha = 5.0 }
        [systems.baseline]
        adapter = "lead"
        corpora = ["news"]
        options = { words = 2 }
    """)
    (row,) = project.run(only=["baseline"]).rows
    assert (
        row.score_low
        < row.score
        == row.vert
        == pytest.approx(100 * compute_linear_vert(row.vert_similarity / 100, row.vert_distance, 5), abs=1e-3)
    )
    assert (row.rouge_1_f1, row.precision) == (75, None)
    assert "|stop:en|" in project.read_published_text()
    assert str(project.directory) not in project.read_published_text()


def test_default_models_score_synonym_above_antonym(default_model):
    target = "Endeavour astronauts join two segments of International Space Station."
    summaries = target, target.replace("segments", "sections"), target.replace("join", "remove")
    identical, synonym, antonym = (
        nlpbench.score_summaries([target], [summary], metric="vert").headline.value for summary in summaries
    )
    assert identical == pytest.approx(100)
    assert identical > synonym > antonym


def test_calibrate_alpha_reproduces_default_alpha(default_model, shared):
    models = VertModels(VertOptions(), "en")
    assert (
        calibrate_alpha((article.gold for article in open_corpus("duc2004").splits["test"]), models)
        == ALPHAS[models.vectors]
    )
