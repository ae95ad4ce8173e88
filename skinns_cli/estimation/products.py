"""A layer's matrix product, by the faster of torch's library and NumPy's.

Torch's MKL leaves AVX-512 unused on AMD processors. Where NumPy's OpenBLAS has that, it is twice as
fast on our small matrices.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.threads import BLAS

_AVX512_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")
_NUMPY_IS_FASTER = any(library.get("architecture") in _AVX512_KERNELS for library in BLAS.info())
_LEAST_PRODUCTS = 1 << 18  # with fewer, the cost of the call outweighs the gain
# OpenBLAS keeps its fastest kernels for this many, so a somewhat larger product is cut into parts.
_MOST_PRODUCTS, _MOST_PARTS = 100**3, 4
# The two libraries add longer sums in different orders, and Adam magnifies the rounding.
_LONGEST_SUM = 128


def product(
    weight: Tensor, inputs: Tensor, bias: Tensor | None = None, out: Tensor | None = None
) -> Tensor:
    """`weight @ inputs + bias`, [windows, outputs, rows]. Windows may share one `weight`."""
    outputs, rows = weight.shape[1], inputs.shape[2]
    is_large = min(outputs, rows) > 1 and outputs * inputs.numel() >= _LEAST_PRODUCTS
    suits_numpy = _NUMPY_IS_FASTER and is_large and inputs.shape[1] <= _LONGEST_SUM
    if suits_numpy and inputs.is_cpu and not weight.requires_grad:
        if inputs.requires_grad:
            return _Product.apply(weight, inputs, bias)
        return _by_numpy(weight, inputs, bias, out)
    weight = weight.expand(len(inputs), -1, -1)
    if bias is None:
        return torch.bmm(weight, inputs, out=out)
    return torch.baddbmm(bias, weight, inputs, out=out)


def _by_numpy(weight: Tensor, inputs: Tensor, bias: Tensor | None, out: Tensor | None) -> Tensor:
    if out is None:
        out = inputs.new_empty(len(inputs), weight.shape[1], inputs.shape[2])
    windows, outputs, rows = out.shape
    wanted = 1 << (outputs * inputs.shape[1] * rows // _MOST_PRODUCTS).bit_length()
    parts = math.gcd(outputs, wanted, _MOST_PARTS)
    weights = weight.numpy().reshape(len(weight), parts, outputs // parts, -1)
    with np.errstate(all="ignore"):  # a window that diverges is reported by its loss
        np.matmul(weights, inputs.numpy()[:, None], out=out.view(windows, parts, -1, rows).numpy())
    return out if bias is None else out.add_(bias)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, inputs: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return _by_numpy(weight, inputs.detach(), bias, None)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor, None]:
        return None, product(ctx.saved_tensors[0].mT, gradients[0]), None
