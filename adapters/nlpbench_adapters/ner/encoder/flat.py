"""The `transformers` adapter: one tag for each word."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from nlpbench_adapters.ner.encoder.base import EncoderTagger
from nlpbench_adapters.ner.encoder.config import IOB2_CONFIG_KEY, Decoder
from nlpbench_adapters.ner.label_sets import normalize_labels
from nlpbench_adapters.protocol import TaggedSentences

if TYPE_CHECKING:
    from nlpbench_adapters.ner.encoder.heads import Head


class TransformersTagger(EncoderTagger):
    """A Hugging Face token classifier, fine-tuned on the corpus or loaded.

    model: The name or directory of a token classifier. If omitted, `encoder` is fine-tuned.
    """

    nested = False

    def _create_head(self, train: TaggedSentences) -> "Head":
        from nlpbench_adapters.ner.encoder.heads import TagHead

        return TagHead(train)

    def _load_decoder(self, model_directory: Path) -> Decoder:
        from nlpbench_adapters.ner.encoder.tag_decoders import ArgmaxDecoder, Iob2ViterbiDecoder

        config = json.loads((model_directory / "config.json").read_text(encoding="utf-8"))
        id_to_label = config.get("id2label")
        if not id_to_label or id_to_label["0"] == "LABEL_0":
            raise ValueError("the model's config.json does not name its labels. Set its id2label")
        labels = [str(id_to_label[str(index)]) for index in range(len(id_to_label))]
        if config.get(IOB2_CONFIG_KEY):
            return Iob2ViterbiDecoder(labels)
        # A third-party model may have been trained on IOB1, where an entity can start with I-X.
        return ArgmaxDecoder(normalize_labels(labels))
