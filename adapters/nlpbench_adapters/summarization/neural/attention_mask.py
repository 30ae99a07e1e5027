"""The attention masks of the Transformer's self-attention variants, as Tensor2Tensor defines them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from torch import Tensor

AttentionVariant = Literal[
    "dot-product", "relative", "local", "local-masked", "block-masked", "dilated", "dilated-masked"
]


@dataclass(frozen=True, kw_only=True)
class AttentionMask:
    variant: AttentionVariant
    block_size: int
    gap_size: int
    memory_blocks: int
    hide_future: bool
    """Add a causal mask to the decoder of a variant that has none."""

    @property
    def is_decoder_causal(self) -> bool:
        return self.hide_future or self.variant not in ("local", "dilated")

    def build_matrix(self, queries: "Tensor", keys: "Tensor", *, in_decoder: bool) -> "Tensor":
        """Return a [queries, keys] matrix: true where the query position may attend to the key position."""
        block_size = self.block_size
        queries = queries[:, None]
        block_start = queries // block_size * block_size
        # The distance of a key from the query's block: 1 if adjacent to it, 0 or less if inside it.
        distance = (block_start - keys).maximum(keys - (block_start + block_size - 1))
        match self.variant:
            case "local" | "local-masked":
                mask = distance <= block_size
            case "block-masked":
                mask = distance <= 0
            case "dilated" | "dilated-masked":
                period = self.gap_size + block_size
                is_in_range = distance <= self.memory_blocks * period
                mask = (distance <= 0) | (is_in_range & ((distance - 1) % period >= self.gap_size))
            case _:
                mask = distance.new_ones(distance.shape).bool()
        is_causal = self.variant.endswith("masked") or (in_decoder and self.is_decoder_causal)
        return mask & (keys <= queries) if is_causal else mask
