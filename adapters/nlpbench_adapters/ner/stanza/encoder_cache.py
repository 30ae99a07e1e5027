"""Caches a frozen encoder's output for each sentence, which Stanza would recompute in every epoch."""

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

from stanza.models.common.bert_embedding import extract_bert_embeddings
from torch import Tensor

from nlpbench_adapters.training.torch_learner import create_autocast


class EncoderCache:
    def __init__(self) -> None:
        self._embeddings: dict[tuple[str, ...], Tensor] = {}

    def patch_stanza(self) -> AbstractContextManager[object]:
        """Return a context in which Stanza's NER model uses this cache."""
        return patch("stanza.models.ner.model.extract_bert_embeddings", self._extract_embeddings)

    def _extract_embeddings(
        self, name: str, tokenizer: Any, model: Any, sentences: list[list[str]], device: Any, **options: Any
    ) -> list[Tensor]:
        """Has the signature of `extract_bert_embeddings`."""
        if uncached := [words for words in sentences if tuple(words) not in self._embeddings]:
            with create_autocast(model.device.type):
                outputs = extract_bert_embeddings(name, tokenizer, model.eval(), uncached, device, **options)
            self._embeddings |= {
                tuple(words): output.cpu() for words, output in zip(uncached, outputs, strict=True)
            }
        return [self._embeddings[tuple(words)].to(device) for words in sentences]
