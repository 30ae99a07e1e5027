"""LoRA (Hu et al. 2021): trains low-rank updates, so that the large weight matrices need no gradients."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn

from nlpbench_adapters.ner.encoder.int8_matmul import Int8Matmul


class LoraLinear(nn.Module):
    """A frozen `base_layer` plus a trainable update of rank `rank`.

    With `use_int8`, the inputs of the first call calibrate the quantization for all later calls.
    """

    def __init__(self, base_layer: nn.Linear, rank: int, use_int8: bool) -> None:
        super().__init__()
        self.base_layer = base_layer.requires_grad_(False)
        self.down = nn.Parameter(
            torch.randn(base_layer.in_features, rank) / (3 * base_layer.in_features) ** 0.5
        )
        self.up = nn.Parameter(torch.zeros(rank, base_layer.out_features))
        self._use_int8 = use_int8
        self._int8_matmul: Int8Matmul | None = None

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(end_dim=-2)
        if self._use_int8:
            self._int8_matmul = self._int8_matmul or Int8Matmul(self.base_layer.weight, rows.detach())
            outputs = self._int8_matmul(rows).addmm_(rows @ self.down, self.up)
            if self.base_layer.bias is not None:
                outputs += self.base_layer.bias
        else:
            outputs = torch.addmm(self.base_layer(rows), rows @ self.down, self.up)
        return outputs.view(*inputs.shape[:-1], -1)

    def merge_weights(self) -> nn.Linear:
        linear = deepcopy(self.base_layer)
        linear.weight.data += (self.down @ self.up).data.T
        return linear


class LoraLayers:
    """Replaces every linear layer of `encoder` with a `LoraLinear`. Does nothing if `rank` is 0."""

    def __init__(self, encoder: nn.Module, rank: int, use_int8: bool) -> None:
        self._encoder = encoder
        self._layers = {
            name: LoraLinear(module, rank, use_int8)
            for name, module in encoder.named_modules()
            if rank and isinstance(module, nn.Linear)
        }
        self._install_layers()

    def _install_layers(self) -> None:
        for name, layer in self._layers.items():
            self._encoder.set_submodule(name, layer)

    def get_parameters(self) -> list[Tensor]:
        return [parameter for layer in self._layers.values() for parameter in (layer.down, layer.up)]

    @contextmanager
    def merge_temporarily(self) -> Iterator[None]:
        """Within the context the encoder has plain linear layers, so a saved copy loads without nlpbench."""
        for name, layer in self._layers.items():
            self._encoder.set_submodule(name, layer.merge_weights())
        try:
            yield
        finally:
            self._install_layers()
