"""Runs the encoder on a batch of sentences and selects the output at each word's first subword token."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlpbench_adapters.common.batching import build_padded_batches
from nlpbench_adapters.ner.encoder.subword_tokenizer import SubwordTokenizer

Ids = NDArray[np.int64]
Vectors = NDArray[np.float32]

# The overhead of an encoder call and its maximum size, both in subword tokens.
# Padding is almost free on a GPU, but costs as much as real tokens on a CPU.
_BATCHING_PARAMETERS = {"cpu": (24, 1024), "cuda": (2048, 16_384)}


class WindowBatches:
    """The windows of `sentences`, grouped into padded batches whose sizes suit `device`."""

    def __init__(
        self, tokenizer: SubwordTokenizer, sentences: list[list[str]], *, device: str, training: bool = False
    ) -> None:
        self._pad_id = tokenizer.layout.pad
        self._windows = [window for words in sentences for window in tokenizer.split_into_windows(words)]
        # Training uses large batches on any device, since each encoder call adds a pass over all gradients.
        parameters = _BATCHING_PARAMETERS["cuda" if training else device]
        self._batches = build_padded_batches([len(window.ids) for window in self._windows], *parameters)

    def _pad_batches(self) -> Iterator[tuple[list[int], Ids, Ids]]:
        """Yield the window indices, token IDs and attention mask of each batch."""
        for indices in self._batches:
            ids = np.full((len(indices), len(self._windows[indices[0]].ids)), self._pad_id, dtype=np.int64)
            mask = np.zeros_like(ids)
            for row, index in enumerate(indices):
                window_ids = self._windows[index].ids
                ids[row, : len(window_ids)] = window_ids
                mask[row, : len(window_ids)] = 1
            yield indices, ids, mask

    def run_encoder(self, encode: Callable[[Ids, Ids], Any]) -> list[Any]:
        """Return a matrix for each window. Concatenated, they have one row per word, in input order."""
        matrices: dict[int, Any] = {}
        for indices, ids, mask in self._pad_batches():
            outputs = encode(ids, mask)
            matrices |= {
                index: outputs[row, self._windows[index].positions] for row, index in enumerate(indices)
            }
        return [matrices[index] for index in range(len(matrices))]


def encode_words(
    tokenizer: SubwordTokenizer,
    sentences: list[list[str]],
    *,
    device: str,
    encode: Callable[[Ids, Ids], Vectors],
) -> Vectors:
    """Return one row for each word of `sentences`. `encode` takes token IDs and an attention mask."""
    vectors = np.concatenate(WindowBatches(tokenizer, sentences, device=device).run_encoder(encode))
    if not np.isfinite(vectors).all():  # the decoders would silently return no entities
        raise ValueError(
            "the encoder's output is not finite. Train with a lower learning_rate, or set precision to fp32"
        )
    return vectors
