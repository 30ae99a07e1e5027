"""Loads a Flair model and runs it on gold tokens."""

from pathlib import Path
from typing import Any

import flair
import torch
from flair.data import Sentence
from flair.models import SequenceTagger, TARSTagger, TokenClassifier
from flair.nn import Classifier

from nlpbench_adapters.ner.label_sets import normalize_labels
from nlpbench_adapters.ner.precision import cast_to_float32
from nlpbench_adapters.ner.token_sanitization import sanitize_tokens
from nlpbench_corpora.documents import Span

_CPU_BATCH_SIZE = 32
_FLAIR_PREFIXES = ("B-", "I-", "E-", "S-")


def set_device(device: str) -> None:
    flair.device = torch.device(device)  # overrides the device that Flair selected on import


def load_tagger(model: str, device: str) -> Any:
    set_device(device)
    # Load a file's state directly. For a string, Flair queries the hub once per model class.
    tagger = Classifier.load(flair.file_utils.load_torch_state(model) if Path(model).is_file() else model)
    if not isinstance(tagger, (SequenceTagger, TokenClassifier, TARSTagger)):
        raise ValueError(
            f"model is a Flair {type(tagger).__name__}, which does not find entities in plain tokens. "
            "Use a SequenceTagger, TokenClassifier or TARSTagger, or write a custom adapter"
        )
    if isinstance(tagger, SequenceTagger):
        _normalize_label_dictionary(tagger)
    _restore_stack_order(getattr(getattr(tagger, "embeddings", None), "embeddings", None))
    return cast_to_float32(tagger)


def _normalize_label_dictionary(tagger: Any) -> None:
    """Rename labels such as PER-B or M-PER, which Flair does not decode to spans, to BIOES tags."""
    labels = tagger.label_dictionary.get_items()
    if tagger.predict_spans and all(
        label[:2] in _FLAIR_PREFIXES for label in labels if label[1:2] in ("-", "_")
    ):
        return
    for index, (label, tag) in enumerate(zip(labels, normalize_labels(labels), strict=True)):
        if not label.startswith("<"):  # Flair looks up <unk>, <START> and <STOP> by name
            tagger.label_dictionary.idx2item[index] = tag.encode()
    tagger.predict_spans = True


def _restore_stack_order(stack: Any) -> None:
    """Restore the index prefix of each embedding's name, which some embeddings lose when saved.

    Flair concatenates embeddings in name order, so the tagger would load without error and predict noise.
    """
    if isinstance(stack, list) and any(
        embedding.name.startswith(f"{index}-") for index, embedding in enumerate(stack)
    ):
        for index, embedding in enumerate(stack):
            embedding.name = f"{index}-{embedding.name.removeprefix(f'{index}-')}"


def create_sentence(tokens: list[str]) -> Sentence:
    sentence = Sentence(sanitize_tokens(tokens))
    # Otherwise Flair uses the adjacent sentences of a batch as this sentence's context.
    Sentence.set_context_for_sentences([sentence])
    return sentence


def get_predicted_spans(sentence: Sentence, label_type: str) -> list[Span]:
    spans = []
    for label in sentence.get_labels(label_type):
        tokens: Any = getattr(label.data_point, "tokens", [label.data_point])
        spans.append((tokens[0].idx - 1, tokens[-1].idx, label.value))
    return spans


def predict_spans(tagger: Any, batch: list[list[str]]) -> list[list[Span]]:
    sentences = [create_sentence(tokens) for tokens in batch]
    with torch.inference_mode():
        tagger.predict(
            sentences, mini_batch_size=_CPU_BATCH_SIZE if flair.device.type == "cpu" else len(batch)
        )
    return [get_predicted_spans(sentence, tagger.label_type) for sentence in sentences]
