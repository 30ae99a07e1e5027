"""Loads sentence encoders and word vectors from a sentence-transformers model, or the paper's files."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from nlpbench.metrics.vert.distance import VectorLookup
from nlpbench_corpora.errors import InputError

_OUTER_PUNCTUATION = re.compile(r"^\W+|\W+$")
_MAX_VOCABULARY_SIZE = 10_000_000


@cache
def _load_hub_model(name: str) -> Any:
    from sentence_transformers import SentenceTransformer

    from nlpbench_adapters.common.legacy_checkpoints import accept_legacy_checkpoints

    try:
        with accept_legacy_checkpoints():
            # The GPU is left to the measured systems. transformers 5 keeps the dtype of the checkpoint.
            return SentenceTransformer(name, device="cpu").float()
    except (OSError, ValueError) as error:
        raise InputError(f"{name} is neither a file nor a model that can be loaded: {error}") from None


@cache
def _read_vector_file(path: str) -> dict[str, Any]:
    from nlpbench_adapters.common.vectors import read_vectors

    return dict(zip(*read_vectors(path, _MAX_VOCABULARY_SIZE), strict=True))


def load_sentence_encoder(source: str, glove: str | None) -> Callable[[list[str]], Any]:
    if glove:
        from nlpbench.metrics.vert.infersent import InferSent

        return InferSent(source, _read_vector_file(glove))
    return lambda texts: _load_hub_model(source).encode(texts, batch_size=64, show_progress_bar=False)


def load_word_vectors(source: str) -> VectorLookup:
    """Load the vectors of the file `source`, or the model's input embeddings averaged over subword tokens."""
    if Path(source).is_file():
        vectors = _read_vector_file(source)

        def get_file_vector(word: str) -> tuple[str, Any] | None:
            word = word if word in vectors else _OUTER_PUNCTUATION.sub("", word)
            return (word, vectors[word]) if word in vectors else None

        return get_file_vector
    model = _load_hub_model(source)
    tokenizer = model.tokenizer
    matrix = model[0].auto_model.get_input_embeddings().weight.detach().numpy()

    def embed_word(word: str) -> tuple[str, Any] | None:
        # Otherwise the embedding of adjacent punctuation would be averaged into the word's.
        word = _OUTER_PUNCTUATION.sub("", word)
        ids = tokenizer.convert_tokens_to_ids(tokenizer.tokenize(word))
        return (word, matrix[ids].mean(axis=0)) if ids and tokenizer.unk_token_id not in ids else None

    return embed_word
