"""The VERT metric: its two formulas, its options, and the calibration of alpha."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import combinations
from math import ceil, floor, log10, tanh
from pathlib import Path

import numpy as np

from nlpbench.metrics.base import MetricContext, PercentageMetric, Sample, Statistics
from nlpbench.metrics.rouge import detect_language
from nlpbench.metrics.scores import Measure, MetricInfo, ScoreColumn
from nlpbench.metrics.sentences import replace_sentence_markers
from nlpbench.metrics.vert.distance import WordMover
from nlpbench.metrics.vert.models import load_sentence_encoder, load_word_vectors
from nlpbench.metrics.vert.stop_words import STOP_WORDS
from nlpbench.stats.bootstrap import Floats
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.extras import format_install_advice
from nlpbench_corpora.scoring import VertOptions
from nlpbench_corpora.util.hashing import compute_tree_digest

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The result of `calibrate_alpha` for each model's word embeddings on the references of DUC 2004.
ALPHAS = {ENGLISH_ENCODER: 1.8, MULTILINGUAL_ENCODER: 0.64}
_STATISTIC_UNIT = 1e-6  # records store the statistics as integer multiples of this


def compute_linear_vert(similarity: float, distance: float, alpha: float) -> float:
    return (1 + similarity - min(distance, alpha) / alpha) / 2


def compute_tanh_vert(similarity: float, distance: float) -> float:
    return tanh(similarity / distance ** (1 / 3)) if distance else 1.0


def _format_source(source: str) -> str:
    """Return a hub model's name, or a local path's file name and content digest."""
    path = Path(source)
    return f"{path.name}@{compute_tree_digest(path)[:8]}" if path.exists() else source


class VertModels:
    """The names of the sentence encoder and the word vectors that `options` and `language` select."""

    def __init__(self, options: VertOptions, language: str) -> None:
        self.language = language
        default = ENGLISH_ENCODER if language == "en" else MULTILINGUAL_ENCODER
        self.encoder = options.encoder or default
        self.vectors = options.vectors or (default if options.glove else self.encoder)
        if not all(map(find_spec, ("ot", "sentence_transformers"))):
            raise InputError(f"VERT needs POT and sentence-transformers. {format_install_advice('vert')}")
        if options.glove and not Path(self.encoder).is_file():
            raise InputError(
                f"glove is set, so encoder must be a file of InferSent weights, not {self.encoder!r}."
            )
        if Path(self.encoder).is_file() and not options.glove:
            raise InputError(
                f"encoder {self.encoder!r} is a file, so it is read as InferSent weights. "
                "Set glove to the file of its GloVe vectors."
            )

    def load_word_mover(self) -> WordMover:
        return WordMover(load_word_vectors(self.vectors), STOP_WORDS.get(self.language, frozenset()))


def calibrate_alpha(references: Iterable[Sequence[str]], models: VertModels) -> float:
    """Return the largest distance between two references of one document, rounded up, as the paper does."""
    mover = models.load_word_mover()
    pairs = (pair for texts in references for pair in combinations(texts, 2))
    max_distance = max((distance for pair in pairs if (distance := mover(*pair)) is not None), default=0)
    if not max_distance:
        raise InputError("Calibrating alpha needs documents with two or more different references.")
    digits = 1 - floor(log10(max_distance))
    return float(ceil(max_distance * 10**digits) / 10**digits)


class Vert(PercentageMetric):
    """Each view is a mean over the documents. `distance` is not a percentage."""

    name = "vert"
    version = 2
    option_names = ("vert",)
    views = ("vert", "similarity", "distance")

    def __init__(self, context: MetricContext) -> None:
        super().__init__(context)
        options = context.options.vert
        language = detect_language(context.language, context.read_references())
        models = self._models = VertModels(options, language)
        alpha = options.alpha or ALPHAS.get(models.vectors)
        if not alpha:
            raise InputError(
                f"VERT needs an alpha for the vectors of {models.vectors}. The paper's is 5, for GoogleNews. "
                "Run `nlpbench score alpha` to calibrate one for other vectors."
            )
        self._alpha = alpha
        encoder = "+".join(map(_format_source, filter(None, [models.encoder, options.glove])))
        self.signature += (
            f"|formula:{options.formula}|encoder:{encoder}|vectors:{_format_source(models.vectors)}"
            f"|alpha:{alpha:g}|stop:{language if language in STOP_WORDS else 'none'}"
            f"|refs:{context.reference_count}"
        )

    def compute_statistics(self, samples: Sequence[Sample]) -> Statistics:
        options = self.context.options.vert
        pairs = [
            (list(map(replace_sentence_markers, references)), replace_sentence_markers(summary))
            for _, references, summary in samples
        ]
        texts = sorted({text for references, summary in pairs for text in (*references, summary)})
        vectors = load_sentence_encoder(self._models.encoder, options.glove)(texts).astype(np.float64)
        unit_vectors = dict(
            zip(texts, vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12), strict=True)
        )
        mover = self._models.load_word_mover()

        def score_pair(reference: str, summary: str) -> tuple[float, float, float]:
            is_blank = not (reference.strip() and summary.strip())
            similarity = 0.0 if is_blank else float(unit_vectors[reference] @ unit_vectors[summary])
            distance = mover(reference, summary)
            distance = self._alpha if distance is None else distance
            if options.formula == "tanh":
                return compute_tanh_vert(similarity, distance), similarity, distance
            score = compute_linear_vert(similarity, distance, self._alpha)
            return score, similarity, min(distance, self._alpha)

        means = [
            np.mean([score_pair(reference, summary) for reference in references], axis=0)
            for references, summary in pairs
        ]
        columns = np.rint(np.reshape(means, (-1, 3)).T / _STATISTIC_UNIT).astype(int).tolist()
        return Statistics(dict(zip(self.views, columns, strict=True)))

    @classmethod
    def compute_terms(cls, columns: Mapping[str, Floats], view: str) -> Sequence[Floats]:
        return [columns[view] * (_STATISTIC_UNIT if view == "distance" else 100 * _STATISTIC_UNIT)]

    @classmethod
    def build_info(cls, measure: Measure) -> MetricInfo:
        return replace(
            super().build_info(measure),
            label=cls.name,
            title="VERT",
            headline_columns=(),
            secondary_columns=(ScoreColumn(field="vert", heading="VERT", view="vert"),),
            detail_columns=tuple(
                ScoreColumn(field=f"vert_{view}", heading=f"VERT {view}", view=view) for view in cls.views[1:]
            ),
        )
