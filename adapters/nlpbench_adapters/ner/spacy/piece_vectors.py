"""Static spaCy vectors for any word, computed from a transformer's subword embeddings.

The transformer itself never runs, and neither torch nor transformers is imported.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from spacy.util import registry
from spacy.vectors import BaseVectors
from spacy.vocab import Vocab
from thinc.api import get_current_ops

from nlpbench_adapters.ner.spacy.config import PIECE_VECTORS

_TOKENIZER_FILE = "pieces.json"
_TABLE_FILE = "pieces.npy"
_DIMENSIONS = 300
_TARGET_STANDARD_DEVIATION = 0.3  # of the vectors' elements, similar to GloVe


def _resolve_model_file(encoder: str, name: str) -> str:
    from huggingface_hub import hf_hub_download

    return str(Path(encoder, name)) if Path(encoder).is_dir() else hf_hub_download(encoder, name)


def _load_input_embeddings(encoder: str) -> Any:
    from safetensors import safe_open

    with safe_open(_resolve_model_file(encoder, "model.safetensors"), "numpy") as weights:
        for name in weights.keys():  # noqa: SIM118
            if name.endswith(("word_embeddings.weight", "tok_embeddings.weight")):
                return weights.get_tensor(name).astype(np.float32, copy=False)
    raise ValueError(
        f"{encoder} has no weights named word_embeddings. Set vectors_from to an encoder like BERT"
    )


class PieceVectors(BaseVectors):  # type: ignore[misc]
    """A word's vector is the mean of its subword tokens' vectors, weighted by their character counts."""

    # spaCy writes these to the pipeline's meta.json.
    name = None
    mode = "pieces"
    n_keys = -1  # an open vocabulary, as with floret

    def __init__(self, strings: Any) -> None:
        self.strings = strings
        self._table: Any = np.zeros((0, 0), dtype=np.float16)
        self._tokenize_word_cached = lru_cache(maxsize=20_000)(self._tokenize_word)

    def distill_embeddings(self, encoder: str, words: Iterable[str]) -> None:
        """Project the embeddings of `encoder` onto the principal components of the tokens of `words`."""
        self._read_tokenizer(_resolve_model_file(encoder, "tokenizer.json"))
        embeddings = _load_input_embeddings(encoder)
        token_ids = {token_id for word in set(words) for token_id in self._tokenize_word(word)[0]}
        used_embeddings = embeddings[sorted(token_ids)]
        mean = used_embeddings.mean(axis=0)
        components = np.linalg.svd(used_embeddings - mean, full_matrices=False)[2][:_DIMENSIONS].T
        components *= _TARGET_STANDARD_DEVIATION / ((used_embeddings - mean) @ components).std()
        self._table = (embeddings @ components - mean @ components).astype(np.float16)

    def _read_tokenizer(self, path: str) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(path)
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True

    def _tokenize_word(self, word: str) -> tuple[list[int], list[float]]:
        """Return the subword token IDs that `word` has in the middle of a sentence, and their weights."""
        encoding = self._tokenizer.encode(f" {word}", add_special_tokens=False)
        lengths = [max(end - start, 1) for start, end in encoding.offsets]
        total_length = sum(lengths)
        return (encoding.ids, [length / total_length for length in lengths]) if lengths else ([0], [0.0])

    def get_batch(self, keys: Any) -> Any:
        words = [self._tokenize_word_cached(self.strings[key]) for key in keys.tolist()]
        rows = self._table[[token_id for token_ids, _ in words for token_id in token_ids]]
        weights = np.array([weight for _, word_weights in words for weight in word_weights], dtype=np.float32)
        ops = get_current_ops()
        counts = ops.asarray1i([len(token_ids) for token_ids, _ in words])
        return ops.reduce_sum(ops.asarray2f(rows * weights[:, None]), counts)

    def __getitem__(self, key: int) -> Any:
        return self.get_batch(np.array([key], dtype=np.uint64))[0]

    def __contains__(self, key: int) -> bool:
        return True

    def __len__(self) -> int:
        return len(self._table)

    @property
    def shape(self) -> Any:
        return self._table.shape

    @property
    def size(self) -> Any:
        return self._table.size

    def to_disk(self, path: Path, **_: Any) -> None:
        self._tokenizer.save(str(path / _TOKENIZER_FILE))
        np.save(path / _TABLE_FILE, self._table)

    def from_disk(self, path: Path, **_: Any) -> Self:
        self._read_tokenizer(str(path / _TOKENIZER_FILE))
        self._table = np.load(path / _TABLE_FILE)
        return self


def _create_vectors_factory() -> Callable[[Vocab], PieceVectors]:
    return lambda vocab: PieceVectors(vocab.strings)


registry.vectors.register(PIECE_VECTORS, func=_create_vectors_factory)
