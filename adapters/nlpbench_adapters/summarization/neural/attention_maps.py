"""Extracts a Transformer's attention weights for one summary, for `nlpbench attention`."""

from typing import Any

import torch

from nlpbench_adapters.summarization.neural.beam_search import BeamSearch
from nlpbench_adapters.summarization.neural.text_codec import TextCodec
from nlpbench_adapters.summarization.neural.transformer_network import TransformerNetwork
from nlpbench_adapters.summarization.neural.vocabulary import END, START


@torch.inference_mode()
def compute_attention_maps(codec: TextCodec, search: BeamSearch, *, text: str, kind: str) -> dict[str, Any]:
    """Return the `summary` of `text`, the `weights` by layer and head, and the `rows` and `columns` labels.

    `kind` is "encoder" or "decoder" for self-attention, or "source" for cross-attention.
    """
    network = search.network
    assert isinstance(network, TransformerNetwork)
    (source,) = codec.encode_sources([text])
    (summary_ids,) = search.generate_summaries([source])
    input_ids = [START, *summary_ids]
    layers = network.encoder if kind == "encoder" else network.decoder
    weights: list[Any] = []
    hooks = [
        (layer.source if kind == "source" else layer.own).register_forward_hook(
            lambda _, __, output: weights.append(output[1][0].tolist())
        )
        for layer in layers
    ]
    state = network.encode_batch([source.ids], [source.tags])
    network.decode(state, torch.tensor([[input_ids]], device=network.device))
    for hook in hooks:
        hook.remove()
    # A decoder row is labeled with the symbol that it outputs.
    row_ids, column_ids = {
        "encoder": (source.ids, source.ids),
        "decoder": ([*summary_ids, END], input_ids),
        "source": ([*summary_ids, END], source.ids),
    }[kind]
    return {
        "summary": codec.decode_summary(source, summary_ids),
        "weights": weights,
        "rows": codec.decode_symbols(source, row_ids),
        "columns": codec.decode_symbols(source, column_ids),
    }
