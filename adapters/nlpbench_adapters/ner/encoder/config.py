"""The fine-tuning options, types and constants that the encoder taggers share with their training code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from nlpbench_corpora.documents import Span

if TYPE_CHECKING:
    from nlpbench_adapters.ner.encoder.word_vectors import Vectors

Precision = Literal["fp32", "bf16", "fp16", "int8"]
Decoder = Callable[["Vectors", list[int]], list[list[Span]]]
"""Takes the concatenated word vectors of a batch and the sentence lengths. Returns each sentence's spans."""

IOB2_CONFIG_KEY = "learned_iob2"
"""The key in a model's config.json that is true if the model was trained on IOB2 tags."""


@dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    """Which encoder to fine-tune, and which of its weights. `EncoderTagger` documents the fields."""

    encoder: str
    layers: int | None
    frozen_layers: int
    rank: int
    freeze_embeddings: bool
