"""Builds tiny encoder-decoder networks with random weights. Import it after checking that torch exists."""

from typing import get_args

import torch

from nlpbench_adapters.summarization.neural.attention_mask import AttentionMask, AttentionVariant
from nlpbench_adapters.summarization.neural.recurrent_network import Attention, RecurrentNetwork
from nlpbench_adapters.summarization.neural.transformer_network import TransformerConfig, TransformerNetwork

RECURRENT_VARIANTS = ["projected", "dot", "general", "concat", "local-m", "local-p"]
TRANSFORMER_VARIANTS = get_args(AttentionVariant)


def build_attention_mask(variant, *, hide_future=False):
    return AttentionMask(variant=variant, block_size=2, gap_size=1, memory_blocks=1, hide_future=hide_future)


def build_network(variant, *, symbol_count=9, copy=True):
    torch.manual_seed(0)
    shared_arguments = {"symbol_count": symbol_count, "tag_count": 0, "copy": copy}
    if variant in RECURRENT_VARIANTS:
        attention = Attention(variant, hidden_size=8, projection_size=4, window=2)
        network = RecurrentNetwork(attention, embedding_size=8, hidden_size=8, dropout=0, **shared_arguments)
    else:
        config = TransformerConfig(
            width=8,
            layer_count=2,
            head_count=2,
            feed_forward_width=16,
            dropout=0,
            max_distance=3 if variant == "relative" else 0,
        )
        network = TransformerNetwork(config, build_attention_mask(variant), **shared_arguments)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    return network.double().eval().requires_grad_(False)
