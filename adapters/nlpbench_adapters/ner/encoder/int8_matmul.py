"""Multiplies by a frozen weight matrix in int8, in both the forward and the backward pass."""

from typing import Any

import torch
from torch import Tensor

_INT8_MAX = 127
_EPSILON = 1e-20
_MAX_SMOOTHING = 100  # the ratios are unbounded if input dimensions are all zero in the sample


def _quantize_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return `matrix` in int8, and a column with the scale of each row. Overwrites `matrix`."""
    magnitudes = torch.maximum(matrix.amax(dim=1, keepdim=True), -matrix.amin(dim=1, keepdim=True))
    scales = magnitudes.clamp_(min=_EPSILON) / _INT8_MAX
    return matrix.mul_(1 / scales).round_().to(torch.int8), scales


def compute_smoothing_factors(weight: Tensor, sample: Tensor) -> Tensor:
    """Return a factor per input dimension, to multiply inputs and divide `weight` by before quantization.

    A transformer has a few outlier dimensions, beside which the others would be quantized to zero
    (Xiao et al. 2023). `sample` has a row for each of some typical inputs.
    """
    ratios = sample.abs().amax(dim=0).clamp(min=_EPSILON) / weight.abs().amax(dim=0).clamp(min=_EPSILON)
    return (ratios / ratios.median()).clamp(min=1, max=_MAX_SMOOTHING**2).rsqrt()


class _QuantizedMatrix:
    def __init__(self, weight: Tensor, smoothing_factors: Tensor) -> None:
        self._smoothing_factors = smoothing_factors
        self._weight, self._scales = _quantize_rows((weight / smoothing_factors).contiguous())

    def multiply_rows(self, rows: Tensor) -> Tensor:
        quantized_rows, scales = _quantize_rows(rows * self._smoothing_factors)
        return torch._int_mm(quantized_rows, self._weight.T).float().mul_(scales).mul_(self._scales.T)


class _Int8MatmulFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, matrix: _QuantizedMatrix, transposed: _QuantizedMatrix) -> Tensor:
        context.transposed = transposed
        return matrix.multiply_rows(rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed.multiply_rows(gradient), None, None


class Int8Matmul:
    """Computes `rows @ weight.T` with an error of a few percent, for rows distributed like `sample`."""

    def __init__(self, weight: Tensor, sample: Tensor) -> None:
        self._matrices = (
            _QuantizedMatrix(weight, compute_smoothing_factors(weight, sample)),
            _QuantizedMatrix(weight.T, torch.ones(len(weight))),
        )

    def __call__(self, rows: Tensor) -> Tensor:
        product: Tensor = _Int8MatmulFunction.apply(rows, *self._matrices)
        return product
