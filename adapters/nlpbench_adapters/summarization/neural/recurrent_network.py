"""The network of the `seq2seq` adapter (Müller's thesis): a bidirectional GRU, attention and a GRU decoder.

The names of submodules are `state_dict` keys in stored models.
"""

import torch
from torch import Tensor, nn

from nlpbench_adapters.summarization.neural.network import DecoderState, Network
from nlpbench_adapters.summarization.neural.vocabulary import PAD


class Attention(nn.Module):
    """The thesis's `projected` attention, and the variants of Luong, Pham and Manning (2015)."""

    def __init__(self, variant: str, *, hidden_size: int, projection_size: int, window: int) -> None:
        super().__init__()
        self.variant = variant
        self.window = window
        is_projected = variant in ("projected", "concat")
        self.query = nn.Linear(hidden_size, projection_size) if is_projected else nn.Identity()
        if variant != "dot":
            key_size = projection_size if is_projected else hidden_size
            self.key = nn.Linear(2 * hidden_size, key_size, bias=is_projected)
        if variant == "concat":
            self.energy = nn.Linear(projection_size, 1, bias=False)
        if variant == "local-p":
            self.centre = nn.Sequential(
                nn.Linear(hidden_size, projection_size),
                nn.Tanh(),
                nn.Linear(projection_size, 1),
                nn.Sigmoid(),
            )

    def compute_keys(self, memory: Tensor) -> Tensor:
        # "dot" sums the two directions, to match the decoder's hidden size.
        keys: Tensor = torch.add(*memory.chunk(2, dim=-1)) if self.variant == "dot" else self.key(memory)
        return keys

    def forward(self, states: Tensor, keys: Tensor, *, source_mask: Tensor, positions: Tensor) -> Tensor:
        """Return the weights over the source for the decoder `states` at the output `positions`."""
        queries = self.query(states)
        mask = source_mask[:, None]
        if self.variant == "concat":
            # W[query; key] is split in two, so that the decoder state is not copied for each source token.
            logits = self.energy(torch.tanh(queries[:, :, None] + keys[:, None]))[..., 0]
        else:
            logits = queries @ keys.mT
        if self.variant.startswith("local"):
            lengths = mask.sum(-1, keepdim=True)
            if self.variant == "local-p":
                center = lengths * self.centre(states)
            else:
                center = positions[:, None].minimum(lengths - 1)
            distance = torch.arange(source_mask.shape[1], device=source_mask.device) - center
            mask = mask & (distance.abs() <= self.window)
            if self.variant == "local-p":  # a Gaussian applied before the softmax, so the weights sum to 1
                logits = logits - 2 * (distance / self.window) ** 2
        weights: Tensor = logits.masked_fill(~mask, -torch.inf).softmax(-1)
        return weights


class RecurrentNetwork(Network):
    def __init__(
        self,
        attention: Attention,
        *,
        symbol_count: int,
        tag_count: int,
        embedding_size: int,
        hidden_size: int,
        dropout: float,
        copy: bool,
    ) -> None:
        super().__init__(
            symbol_count=symbol_count, embedding_size=embedding_size, feature_size=hidden_size, copy=copy
        )
        nn.init.normal_(self.embedding.weight, std=0.3)
        self.tag_count = tag_count
        self.attention = attention
        self.dropout = nn.Dropout(dropout)
        # Two GRUs over padded sequences: on the CPU, backpropagation through packed sequences is quadratic.
        self.forwards = nn.GRU(embedding_size + tag_count, hidden_size, batch_first=True)
        self.backwards = nn.GRU(embedding_size + tag_count, hidden_size, batch_first=True)
        self.bridge = nn.Linear(2 * hidden_size, hidden_size)
        self.decoder = nn.GRU(embedding_size, hidden_size, batch_first=True)
        self.combine = nn.Linear(3 * hidden_size, hidden_size)

    def encode(self, source: Tensor, tags: Tensor) -> DecoderState:
        inputs = self.embedding(self.replace_oov_ids(source))
        if self.tag_count:
            inputs = torch.cat([inputs, nn.functional.one_hot(tags, self.tag_count)], dim=-1)
        rows = torch.arange(len(source), device=source.device)
        last_positions = (source != PAD).sum(-1) - 1
        width = source.shape[1]
        reversed_positions = (last_positions[:, None] - torch.arange(width, device=source.device)) % width

        def reverse_sequences(values: Tensor) -> Tensor:
            return values.gather(1, reversed_positions[..., None].expand_as(values))

        forward_states = self.forwards(inputs)[0]
        backward_states = self.backwards(reverse_sequences(inputs))[0]
        memory = self.dropout(torch.cat([forward_states, reverse_sequences(backward_states)], dim=-1))
        final_states = [forward_states[rows, last_positions], backward_states[rows, last_positions]]
        hidden = torch.tanh(self.bridge(torch.cat(final_states, dim=-1)))
        return DecoderState(
            source=source,
            per_article=[memory, self.attention.compute_keys(memory)],
            per_hypothesis=[hidden[:, None]],
        )

    def decode(self, state: DecoderState, input_ids: Tensor) -> tuple[Tensor, Tensor]:
        memory, keys = state.per_article
        (hidden,) = state.per_hypothesis
        article_count, hypothesis_count, step_count = input_ids.shape
        inputs = self.embedding(self.replace_oov_ids(input_ids.flatten(0, 1)))
        states, hidden = self.decoder(inputs, hidden.flatten(0, 1)[None].contiguous())
        states = self.dropout(states.reshape(article_count, hypothesis_count * step_count, -1))
        offsets = torch.arange(step_count, device=input_ids.device).repeat(hypothesis_count)
        positions = state.position + offsets
        weights = self.attention(states, keys, source_mask=state.source != PAD, positions=positions)
        state.per_hypothesis = [hidden.view(article_count, hypothesis_count, -1)]
        state.position += step_count
        return torch.tanh(self.combine(torch.cat([states, weights @ memory], dim=-1))), weights
