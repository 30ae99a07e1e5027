"""The `transformer` adapter: a Transformer encoder-decoder that is trained from scratch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from nlpbench_adapters.common.option_validation import require_positive
from nlpbench_adapters.summarization.neural.attention_mask import AttentionMask, AttentionVariant
from nlpbench_adapters.summarization.neural.base import NeuralSummarizer
from nlpbench_adapters.summarization.neural.text_codec import TextCodec

if TYPE_CHECKING:
    from nlpbench_adapters.summarization.neural.network import Network


@dataclass(kw_only=True, eq=False)
class Transformer(NeuralSummarizer):
    """A Transformer with any of the seven self-attention variants that Krantz compares.

    attention: "dot-product", "relative", "local", "local-masked", "block-masked", "dilated" or
        "dilated-masked".
    hide_future: Add a causal mask to the decoders of "local" and "dilated", which otherwise have none.
    block_size: The number of positions in a block of local or dilated attention.
    gap_size: The number of positions skipped before each memory block of dilated attention.
    memory_blocks: The number of blocks that dilated attention attends to on each side.
    max_distance: The distance at which relative attention clips relative positions.
    width: The dimension of the embeddings and hidden states. The feed-forward width is four times this.
    layers: The number of layers in the encoder, and in the decoder.
    heads: The number of heads in each attention layer.
    """

    tokens: Literal["words", "pieces"] = "pieces"
    vocabulary_size: int = 32_000
    max_input_tokens: int = 400
    learning_rate: float = 0.0007
    beam_size: int = 8
    length_penalty: float = 0.6
    max_words: int = 14
    attention: AttentionVariant = "dot-product"
    hide_future: bool = False
    block_size: int = 8
    gap_size: int = 2
    memory_blocks: int = 2
    max_distance: int = 20
    width: int = 512
    layers: int = 6
    heads: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        names = ("block_size", "gap_size", "memory_blocks", "max_distance", "width", "layers", "heads")
        require_positive(**{name: getattr(self, name) for name in names})
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width must be even and a multiple of heads ({self.heads}), not {self.width}")

    def _build_network(self, codec: TextCodec) -> "Network":
        from nlpbench_adapters.summarization.neural.transformer_network import (
            TransformerConfig,
            TransformerNetwork,
        )

        config = TransformerConfig(
            width=self.width,
            layer_count=self.layers,
            head_count=self.heads,
            feed_forward_width=4 * self.width,
            dropout=self.dropout,
            max_distance=self.max_distance if self.attention == "relative" else 0,
        )
        attention_mask = AttentionMask(
            variant=self.attention,
            block_size=self.block_size,
            gap_size=self.gap_size,
            memory_blocks=self.memory_blocks,
            hide_future=self.hide_future,
        )
        return TransformerNetwork(
            config,
            attention_mask,
            symbol_count=len(codec.vocabulary.symbols),
            tag_count=codec.tag_count,
            copy=self.copy,
        )

    def compute_attention_maps(self, text: str, kind: str) -> dict[str, Any]:
        """Called by `nlpbench attention`, after `load`. `kind` is "encoder", "decoder" or "source"."""
        from nlpbench_adapters.summarization.neural.attention_maps import compute_attention_maps

        return compute_attention_maps(self.codec, self.search, text=text, kind=kind)
