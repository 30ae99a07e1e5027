"""The trainable heads on top of the encoder: a tag classifier, and an LSTM decoder of tag stacks."""

import json
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from nlpbench_adapters.ner.encoder.config import IOB2_CONFIG_KEY, Decoder
from nlpbench_adapters.ner.encoder.stack_decoder import END_OF_WORD, StackDecoder
from nlpbench_adapters.ner.encoder.tag_decoders import Iob2ViterbiDecoder
from nlpbench_adapters.protocol import TaggedSentences
from nlpbench_corpora.documents import Span, compute_nesting_depths
from nlpbench_corpora.tags import OUTSIDE, encode_iob2, encode_stacks

Batch = list[tuple[list[str], list[Span]]]

_WORD_VECTOR_SIZE = 256
_STATE_SIZE = 128
_IGNORE_INDEX = -100


def _index_tags(train: TaggedSentences) -> dict[str, int]:
    labels = sorted({label for _, spans in train for _, _, label in spans})
    tags = [OUTSIDE, *(f"{prefix}-{label}" for label in labels for prefix in "BI")]
    return {tag: index for index, tag in enumerate(tags)}


class Head(nn.Module, ABC):
    """Converts the word vectors, which the token classifier's linear layer outputs, to entities."""

    output_names: list[str]
    """A name for each dimension of a word vector, saved as id2label."""

    @abstractmethod
    def compute_loss(self, vectors: torch.Tensor, examples: Batch) -> torch.Tensor:
        """Return the mean loss. `vectors` has one row for each word of `examples`, in order."""

    @abstractmethod
    def create_decoder(self) -> Decoder:
        """Return a NumPy decoder with the current weights."""

    @abstractmethod
    def save(self, directory: Path) -> None:
        """Add the decoder's files to `directory`, which already contains the Hugging Face model."""


class TagHead(Head):
    """A head without weights: the word vectors are the scores of the IOB2 tags."""

    def __init__(self, train: TaggedSentences) -> None:
        super().__init__()
        self._tag_indices = _index_tags(train)
        self.output_names = list(self._tag_indices)

    def compute_loss(self, vectors: torch.Tensor, examples: Batch) -> torch.Tensor:
        gold = [
            self._tag_indices[tag] for tokens, spans in examples for tag in encode_iob2(spans, len(tokens))
        ]
        return cross_entropy(vectors, torch.tensor(gold, device=vectors.device))

    def create_decoder(self) -> Decoder:
        return Iob2ViterbiDecoder(self.output_names)

    def save(self, directory: Path) -> None:
        config_path = directory / "config.json"
        config = json.loads(config_path.read_bytes()) | {IOB2_CONFIG_KEY: True}
        config_path.write_text(json.dumps(config, indent=2))


class StackHead(Head):
    """The sequence-to-sequence decoder of Straková, Straka and Hajič (2019).

    A step's input is the previous tag and the current word vector. END_OF_WORD advances to the next word.
    """

    def __init__(self, train: TaggedSentences) -> None:
        super().__init__()
        self._tag_indices = _index_tags(train)  # the index of O is END_OF_WORD
        self._depth = max(max(compute_nesting_depths(spans), default=0) for _, spans in train) + 1
        self.output_names = [f"dimension {index}" for index in range(_WORD_VECTOR_SIZE)]
        self.previous = nn.Embedding(len(self._tag_indices), _STATE_SIZE)
        self.lstm = nn.LSTM(_WORD_VECTOR_SIZE + _STATE_SIZE, _STATE_SIZE, batch_first=True)
        self.scores = nn.Linear(_WORD_VECTOR_SIZE + _STATE_SIZE, len(self._tag_indices))

    def compute_teacher_forced_scores(
        self, vectors: torch.Tensor, examples: Batch
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the tag scores and the gold tag of each step, with the previous gold tag as its input."""
        word_indices = []
        gold_tags = []
        word_offset = 0
        for tokens, spans in examples:
            steps = [
                (word_index, tag_index)
                for word_index, stack in enumerate(encode_stacks(spans, len(tokens)), word_offset)
                for tag_index in [*map(self._tag_indices.__getitem__, stack), END_OF_WORD]
            ]
            word_indices.append(torch.tensor([word_index for word_index, _ in steps]))
            gold_tags.append(torch.tensor([tag_index for _, tag_index in steps]))
            word_offset += len(tokens)
        gold = pad_sequence(gold_tags, batch_first=True, padding_value=_IGNORE_INDEX).to(vectors.device)
        step_vectors = vectors[pad_sequence(word_indices, batch_first=True).to(vectors.device)]
        previous_tags = nn.functional.pad(gold[:, :-1].clamp(min=0), (1, 0), value=END_OF_WORD)
        states, _ = self.lstm(torch.cat([step_vectors, self.previous(previous_tags)], dim=-1))
        return self.scores(torch.cat([step_vectors, states], dim=-1)), gold

    def compute_loss(self, vectors: torch.Tensor, examples: Batch) -> torch.Tensor:
        scores, gold = self.compute_teacher_forced_scores(vectors, examples)
        return cross_entropy(scores.flatten(end_dim=1), gold.flatten(), ignore_index=_IGNORE_INDEX)

    def create_decoder(self) -> StackDecoder:
        weights = {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
        word_gates, tag_gates = np.split(weights["lstm.weight_ih_l0"].T, [_WORD_VECTOR_SIZE])
        word_scores, state_scores = np.split(weights["scores.weight"].T, [_WORD_VECTOR_SIZE])
        return StackDecoder(
            tags=np.array(list(self._tag_indices)),
            depth=np.array(self._depth),
            word_gates=word_gates,
            tag_gates=weights["previous.weight"] @ tag_gates
            + weights["lstm.bias_ih_l0"]
            + weights["lstm.bias_hh_l0"],
            state_gates=weights["lstm.weight_hh_l0"].T,
            word_scores=word_scores,
            state_scores=state_scores,
            score_bias=weights["scores.bias"],
        )

    def save(self, directory: Path) -> None:
        self.create_decoder().save(directory)
