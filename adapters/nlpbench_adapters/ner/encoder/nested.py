"""The `nested` adapter: any number of tags for each word."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from nlpbench_adapters.ner.encoder.base import EncoderTagger
from nlpbench_adapters.ner.encoder.config import Decoder
from nlpbench_adapters.protocol import TaggedSentences

if TYPE_CHECKING:
    from nlpbench_adapters.ner.encoder.heads import Head


class NestedTagger(EncoderTagger):
    """An encoder with an LSTM decoder that emits each word's tags, outermost first, until end-of-word.

    model: The directory of a model that this adapter trained. If omitted, `encoder` is fine-tuned.
    """

    def _create_head(self, train: TaggedSentences) -> "Head":
        from nlpbench_adapters.ner.encoder.heads import StackHead

        return StackHead(train)

    def _load_decoder(self, model_directory: Path) -> Decoder:
        # The decoder's matrices are small, and busy-waiting OpenBLAS threads would slow the encoder down.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        from nlpbench_adapters.ner.encoder.stack_decoder import StackDecoder

        return StackDecoder.load(model_directory)
