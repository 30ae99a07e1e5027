"""The network of the `transformer` adapter: Vaswani et al. (2017), with Tensor2Tensor's pre-layer norm.

The names of submodules and parameters are `state_dict` keys in stored models.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nlpbench_adapters.summarization.neural.attention_mask import AttentionMask
from nlpbench_adapters.summarization.neural.network import DecoderState, Network
from nlpbench_adapters.summarization.neural.vocabulary import PAD


@dataclass(frozen=True, kw_only=True)
class TransformerConfig:
    width: int
    layer_count: int
    head_count: int
    feed_forward_width: int
    dropout: float
    max_distance: int
    """The clipping distance of relative attention, or 0 for absolute position encodings."""


class MultiHeadAttention(nn.Module):
    def __init__(self, width: int, head_count: int, max_distance: int = 0) -> None:
        super().__init__()
        self.head_count = head_count
        self.max_distance = max_distance
        self.query = nn.Linear(width, width, bias=False)
        self.key_and_value = nn.Linear(width, 2 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        if max_distance:  # relative position embeddings (Shaw, Uszkoreit and Vaswani, 2018), shared by heads
            head_width = width // head_count
            tables = torch.randn(2, 2 * max_distance + 1, head_width) * head_width**-0.5
            self.key_by_distance, self.value_by_distance = (nn.Parameter(table.clone()) for table in tables)

    def project_memory(self, inputs: Tensor) -> Tensor:
        """Return the keys and values of `inputs`, as [batch, 2, heads, positions, head width]."""
        projected: Tensor = self.key_and_value(inputs).unflatten(-1, (2, self.head_count, -1))
        return projected.permute(0, 2, 3, 1, 4).contiguous()

    def forward(self, inputs: Tensor, memory: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs and the weights. In self-attention, `inputs` are `memory`'s last positions."""
        keys, values = memory.unbind(1)
        scale = keys.shape[-1] ** -0.5
        queries = self.query(inputs).unflatten(-1, (self.head_count, -1)).transpose(1, 2) * scale
        logits = queries @ keys.mT
        if self.max_distance:
            positions = torch.arange(keys.shape[2], device=keys.device)
            distances = positions - positions[-inputs.shape[1] :, None]
            distances = distances.clamp(-self.max_distance, self.max_distance)
            table_rows = (distances + self.max_distance).expand_as(logits)
            logits = logits + (queries @ self.key_by_distance.T).gather(-1, table_rows)
        weights = (logits + torch.where(mask, 0.0, -torch.inf)[:, None]).softmax(-1)
        attended = weights @ values
        if self.max_distance:
            by_distance = weights.new_zeros(*weights.shape[:-1], len(self.value_by_distance))
            attended = attended + by_distance.scatter_add(-1, table_rows, weights) @ self.value_by_distance
        return self.output(attended.transpose(1, 2).flatten(2)), weights


class TransformerLayer(nn.Module):
    """The submodule `own` is the self-attention, and `source` is the decoder's cross-attention."""

    def __init__(self, config: TransformerConfig, *, in_decoder: bool) -> None:
        super().__init__()
        width = config.width
        self.dropout = nn.Dropout(config.dropout)
        self.own_norm = nn.LayerNorm(width)
        self.own = MultiHeadAttention(width, config.head_count, config.max_distance)
        if in_decoder:
            self.source_norm = nn.LayerNorm(width)
            self.source = MultiHeadAttention(width, config.head_count)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, config.feed_forward_width),
            nn.ReLU(),
            nn.Linear(config.feed_forward_width, width),
        )

    def attend_to_self(self, states: Tensor, mask: Tensor, cache: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the new states, and `cache` extended with the keys and values of `states`."""
        normalized = self.own_norm(states)
        memory = self.own.project_memory(normalized)
        if cache is not None:
            memory = torch.cat([cache, memory], dim=3)
        return states + self.dropout(self.own(normalized, memory, mask)[0]), memory

    def attend_to_source(self, states: Tensor, memory: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        update, weights = self.source(self.source_norm(states), memory, mask)
        return states + self.dropout(update), weights

    def apply_feed_forward(self, states: Tensor) -> Tensor:
        result: Tensor = states + self.dropout(self.feed_forward(states))
        return result


class TransformerNetwork(Network):
    def __init__(
        self,
        config: TransformerConfig,
        attention_mask: AttentionMask,
        *,
        symbol_count: int,
        tag_count: int,
        copy: bool,
    ) -> None:
        width = config.width
        super().__init__(symbol_count=symbol_count, embedding_size=width, feature_size=width, copy=copy)
        self.config = config
        self.attention_mask = attention_mask
        self.dropout = nn.Dropout(config.dropout)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        self.scores.weight = self.embedding.weight
        self.tag_embedding = nn.Embedding(tag_count, width) if tag_count else None
        self.encoder = [TransformerLayer(config, in_decoder=False) for _ in range(config.layer_count)]
        self.decoder = [TransformerLayer(config, in_decoder=True) for _ in range(config.layer_count)]
        self.layers = nn.ModuleList([*self.encoder, *self.decoder])
        self.encoder_norm = nn.LayerNorm(width)
        self.decoder_norm = nn.LayerNorm(width)

    def _embed_symbols(self, ids: Tensor, positions: Tensor) -> Tensor:
        width = self.config.width
        states: Tensor = self.embedding(self.replace_oov_ids(ids)) * width**0.5
        if not self.config.max_distance:
            angles = positions[:, None] * 1e-4 ** torch.linspace(0, 1, width // 2, device=ids.device)
            states = states + torch.cat([angles.sin(), angles.cos()], dim=-1)
        return states

    def _build_mask(self, queries: Tensor, ids: Tensor, *, in_decoder: bool) -> Tensor:
        keys = torch.arange(ids.shape[1], device=ids.device)
        # A padding position attends to itself, so that no row of the softmax is fully masked.
        padding_mask = (ids != PAD)[:, None] | (keys == queries[:, None])
        return self.attention_mask.build_matrix(queries, keys, in_decoder=in_decoder) & padding_mask

    def encode(self, source: Tensor, tags: Tensor) -> DecoderState:
        positions = torch.arange(source.shape[1], device=source.device)
        states = self._embed_symbols(source, positions)
        states = self.dropout(states + self.tag_embedding(tags) if self.tag_embedding else states)
        mask = self._build_mask(positions, source, in_decoder=False)
        for layer in self.encoder:
            states = layer.apply_feed_forward(layer.attend_to_self(states, mask, None)[0])
        states = self.encoder_norm(states)
        return DecoderState(
            source=source,
            per_article=[layer.source.project_memory(states) for layer in self.decoder],
            per_hypothesis=[source[:, None, :0]],
        )

    def decode(self, state: DecoderState, input_ids: Tensor) -> tuple[Tensor, Tensor]:
        article_count, hypothesis_count, step_count = input_ids.shape
        prefix_ids, *caches = (tensor.flatten(0, 1) for tensor in state.per_hypothesis)
        ids = torch.cat([prefix_ids, input_ids.flatten(0, 1)], dim=1)
        # Without a causal mask, a new symbol changes every earlier state and invalidates the cache.
        start = state.position if self.attention_mask.is_decoder_causal else 0
        positions = torch.arange(start, ids.shape[1], device=ids.device)
        states = self.dropout(self._embed_symbols(ids[:, start:], positions))
        mask = self._build_mask(positions, ids, in_decoder=True)
        source_mask = (state.source != PAD)[:, None]
        per_hypothesis = [ids]
        for index, (layer, source_memory) in enumerate(zip(self.decoder, state.per_article, strict=True)):
            states, memory = layer.attend_to_self(states, mask, caches[index] if start else None)
            per_hypothesis.append(memory)
            by_article = states.view(article_count, -1, self.config.width)
            by_article, weights = layer.attend_to_source(by_article, source_memory, source_mask)
            states = layer.apply_feed_forward(by_article).view_as(states)
        batch_shape = (article_count, hypothesis_count)
        state.per_hypothesis = [torch.unflatten(tensor, 0, batch_shape) for tensor in per_hypothesis]
        state.position += step_count

        def select_new_steps(values: Tensor) -> Tensor:
            return values.reshape(*batch_shape, len(positions), -1)[:, :, -step_count:].flatten(1, 2)

        return self.decoder_norm(select_new_steps(states)), select_new_steps(weights.mean(1))
