"""The `crf` adapter: a linear-chain CRF on python-crfsuite."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from nlpbench_adapters.common.embedding_facts import build_embedding_facts
from nlpbench_adapters.common.option_validation import require_positive
from nlpbench_adapters.protocol import Context, TaggedSentences
from nlpbench_corpora.documents import Span
from nlpbench_corpora.tags import decode_tags, encode_iob2

_MODEL_FILE = "model.crfsuite"
_REPEATS = re.compile(r"(.)\1+")
_OFFSETS = (-2, -1, 0, 1, 2)


class _WordFeatures(NamedTuple):
    shape: str
    by_offset: tuple[list[str], ...]
    """For each of `_OFFSETS`, the features that the word contributes when at that offset from a token."""


@lru_cache(maxsize=20_000)
def _compute_word_features(token: str) -> _WordFeatures:
    lowercase = token.lower()
    full_shape = "".join(
        "X" if char.isupper() else "x" if char.isalpha() else "9" if char.isdigit() else char
        for char in token
    )
    shape = _REPEATS.sub(r"\1", full_shape)
    center_features = ["bias", f"w={lowercase}", f"s={shape}", f"S={full_shape[:6]}"]
    # Prefixes approximate lemmas in inflected languages.
    center_features += [f"p={lowercase[:size]}" for size in (2, 3, 4, 5, 6) if size <= len(lowercase)]
    center_features += [f"e={lowercase[-size:]}{shape[:1]}" for size in (1, 2, 3, 4) if size < len(lowercase)]

    def create_context_features(offset: int) -> list[str]:
        return [
            f"{offset}w={lowercase}",
            f"{offset}s={shape}",
            f"{offset}p={lowercase[:4]}",
            f"{offset}e={lowercase[-2:]}",
        ]

    return _WordFeatures(
        shape,
        (
            create_context_features(-2)[:2],
            create_context_features(-1),
            center_features,
            create_context_features(1),
            create_context_features(2)[:2],
        ),
    )


_BOUNDARY = _WordFeatures("|", tuple([f"{offset}edge"] for offset in _OFFSETS))


def _extract_features(tokens: list[str]) -> list[list[str]]:
    words = [_BOUNDARY, _BOUNDARY, *map(_compute_word_features, tokens), _BOUNDARY, _BOUNDARY]
    shifted_words = (words[shift:] for shift in range(5))
    return [
        [
            *far_left.by_offset[0],
            *left.by_offset[1],
            *word.by_offset[2],
            *right.by_offset[3],
            *far_right.by_offset[4],
            f"shapes={left.shape} {word.shape} {right.shape}",
        ]
        for far_left, left, word, right, far_right in zip(*shifted_words, strict=False)
    ]


def _validate_model_file(path: Path) -> None:
    """CRFsuite ignores write errors, so check the file size and the last chunk's offset in the header."""
    model = path.read_bytes()
    expected_size = int.from_bytes(model[4:8], "little")
    last_chunk_offset = int.from_bytes(model[44:48], "little")
    if expected_size != len(model) or not model.startswith(b"AFRF", last_chunk_offset):
        raise OSError(f"The model file {path} is truncated. The disk may be full.")


class CrfTagger:
    """A linear-chain CRF over word, affix and shape features.

    l1: Weight of the L1 penalty, which makes the model small.
    l2: Weight of the L2 penalty.
    steps: The maximum number of L-BFGS iterations.
    """

    task = "ner"
    devices = ("cpu",)
    packages = ("pycrfsuite",)
    nested = False
    recipe_version = "1"

    def __init__(self, l1: float = 0.01, l2: float = 0.1, steps: int = 100) -> None:
        require_positive(steps=steps)
        if min(l1, l2) < 0:
            raise ValueError(f"l1 and l2 must be 0 or more, not {l1} and {l2}")
        self._parameters = {"c1": l1, "c2": l2, "max_iterations": steps, "feature.possible_transitions": True}
        self._steps = steps

    def train(self, train: TaggedSentences, dev: TaggedSentences, context: Context) -> None:
        import pycrfsuite

        trainer = pycrfsuite.Trainer(params=self._parameters)
        for tokens, spans in train:
            trainer.append(_extract_features(tokens), encode_iob2(spans, len(tokens)))
        trainer.on_iteration = lambda _, iteration: context.progress(iteration["num"], self._steps)
        trainer.train(str(context.model_dir / _MODEL_FILE))
        _validate_model_file(context.model_dir / _MODEL_FILE)

    def load(self, context: Context) -> None:
        import pycrfsuite

        self._tagger = pycrfsuite.Tagger()
        self._tagger.open(str(context.model_dir / _MODEL_FILE))

    def predict(self, batch: list[list[str]]) -> Iterator[list[Span]]:
        return (decode_tags(self._tagger.tag(_extract_features(tokens))) for tokens in batch)

    def facts(self) -> dict[str, str]:
        return build_embedding_facts()
