"""The base class of the encoder-decoder networks: their interface, output layer and loss.

The names of submodules are `state_dict` keys in stored models.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid

from nlpbench_adapters.summarization.example_store import Example
from nlpbench_adapters.summarization.neural.vocabulary import PAD, START, UNKNOWN

_MIN_PROBABILITY = 1e-12


def _pad_rows(rows: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor(
        [[*row, *[PAD] * (width - len(row))] for row in rows], dtype=torch.long, device=device
    )


@dataclass(kw_only=True)
class DecoderState:
    """The tensors that persist between decoding steps."""

    source: Tensor
    """The source IDs, as [articles, positions]."""
    per_article: list[Tensor]
    """The encoder outputs, each [articles, ...]. All hypotheses of an article share them."""
    per_hypothesis: list[Tensor]
    """The decoder's hidden states or caches, each [articles, hypotheses, ...]."""
    position: int = 0
    """The number of steps decoded so far."""

    def reorder_hypotheses(self, parents: Tensor) -> None:
        """Replace each article's hypotheses with those at the indices `parents`, [articles, hypotheses]."""
        article_indices = torch.arange(len(parents), device=parents.device)[:, None]
        self.per_hypothesis = [tensor[article_indices, parents] for tensor in self.per_hypothesis]

    def select_articles(self, mask: Tensor) -> Self:
        return type(self)(
            source=self.source[mask],
            per_article=[tensor[mask] for tensor in self.per_article],
            per_hypothesis=[tensor[mask] for tensor in self.per_hypothesis],
            position=self.position,
        )


class Network(nn.Module, ABC):
    """An ID of `symbol_count` or more denotes an out-of-vocabulary (OOV) symbol of the source."""

    def __init__(self, *, symbol_count: int, embedding_size: int, feature_size: int, copy: bool) -> None:
        super().__init__()
        self.symbol_count = symbol_count
        self.embedding = nn.Embedding(symbol_count, embedding_size)
        self.scores = nn.Linear(feature_size, symbol_count)
        # The generation gate of the pointer-generator (See, Liu and Manning, 2017).
        self.gate = nn.Linear(feature_size, 1) if copy else None

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    @abstractmethod
    def encode(self, source: Tensor, tags: Tensor) -> DecoderState:
        """Return the initial decoder state, with one hypothesis per article.

        Args:
            source: The padded symbol IDs, as [articles, positions].
            tags: The entity tag IDs in the same shape, or [articles, 0] without a tagger.
        """

    @abstractmethod
    def decode(self, state: DecoderState, input_ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output features and the attention over the source, [articles, hypotheses * steps, ...].

        Args:
            state: The decoder state, which this call advances.
            input_ids: The previous output symbol of each step, as [articles, hypotheses, steps].
        """

    def initialize_output_bias(self, symbol_counts: Counter[int]) -> None:
        """Set the bias to the unigram log-probabilities. Layers that must learn them saturate and stall."""
        frequencies = torch.tensor([symbol_counts[symbol] + 0.1 for symbol in range(self.symbol_count)])
        frequencies[UNKNOWN] += sum(
            count for symbol, count in symbol_counts.items() if symbol >= self.symbol_count
        )
        self.scores.bias.data = (frequencies / frequencies.sum()).log()

    def encode_batch(self, sources: Sequence[Sequence[int]], tags: Sequence[Sequence[int]]) -> DecoderState:
        return self.encode(_pad_rows(sources, self.device), _pad_rows(tags, self.device))

    def replace_oov_ids(self, ids: Tensor) -> Tensor:
        return ids.masked_fill(ids >= self.symbol_count, UNKNOWN)

    def compute_total_loss(self, examples: list[Example]) -> Tensor:
        """Return the negative log-likelihood summed over all target tokens of `examples`."""
        state = self.encode_batch(
            [example.source for example in examples], [example.tags for example in examples]
        )
        padded_targets = _pad_rows([example.target for example in examples], self.device)
        input_ids = _pad_rows([[START, *example.target[:-1]] for example in examples], self.device)
        features, attention = self.decode(state, input_ids[:, None])
        mask = padded_targets != PAD
        features = features[mask]
        targets = padded_targets[mask]
        log_generated = -cross_entropy(self.scores(features), self.replace_oov_ids(targets), reduction="none")
        if self.gate is None:
            return -log_generated.sum()
        gate = self.gate(features)[:, 0]
        copied = (attention * (state.source[:, None] == padded_targets[:, :, None])).sum(-1)[mask]
        is_oov = targets >= self.symbol_count
        log_generated = (log_generated + logsigmoid(gate)).masked_fill(is_oov, -torch.inf)
        return -torch.logaddexp(log_generated, (copied + _MIN_PROBABILITY).log() + logsigmoid(-gate)).sum()

    def compute_probabilities(self, features: Tensor, attention: Tensor, source: Tensor) -> Tensor:
        """Return the next-symbol distribution. With copying, it extends to the OOV IDs of `source`."""
        generated: Tensor = self.scores(features).softmax(-1)
        if self.gate is None:
            return generated
        gate = self.gate(features).sigmoid()
        oov_count = max(0, int(source.max()) + 1 - self.symbol_count)
        extended = nn.functional.pad(generated.mul_(gate), (0, oov_count))
        return extended.scatter_add_(-1, source[:, None].expand_as(attention), attention * (1 - gate))
