"""Complex elementary functions in real arithmetic.

torch vectorises its real functions on the CPU but not these complex ones. Each derivative is one
complex product, and is itself differentiable.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_LEAST_EXPONENT = -30.0  # far below any price's precision, and far above slow subnormal numbers


def flushed_exp(x: Tensor) -> Tensor:
    """The real exponential, kept from underflow."""
    return x.clamp(min=_LEAST_EXPONENT).exp()


def _holomorphic(
    value: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
    derivative: Callable[[Tensor, Tensor], Tensor],
) -> Callable[[Tensor], Tensor]:
    """`value` maps real and imaginary parts; `derivative` takes the argument and the result."""

    def evaluate(z: Tensor) -> Tensor:
        return torch.complex(*value(z.real.contiguous(), z.imag.contiguous()))

    class Holomorphic(torch.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(evaluate)

        @staticmethod
        def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
            ctx.save_for_backward(*inputs, output)
            ctx.save_for_forward(*inputs, output)

        @staticmethod
        def backward(ctx: Any, *gradients: Tensor) -> Tensor:
            return gradients[0] * derivative(*ctx.saved_tensors).conj()

        @staticmethod
        def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
            return tangents[0] * derivative(*ctx.saved_tensors)

    return lambda z: Holomorphic.apply(z) if z.requires_grad else evaluate(z)


def _exp(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    size = flushed_exp(x)
    return size * y.cos(), size * y.sin()


def _expm1(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    growth, half_angle = x.clamp(min=_LEAST_EXPONENT).expm1(), y / 2
    sine = half_angle.sin()
    chord = 2 * (growth + 1) * sine
    return growth - chord * sine, chord * half_angle.cos()


def _log1p(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return torch.addcmul(x * (x + 2), y, y).log1p() / 2, y.atan2(x + 1)


def _right_half_sqrt(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    real = ((x.hypot(y) + x) / 2).sqrt()
    return real, y / (2 * real)


exp = _holomorphic(_exp, lambda z, result: result)
expm1 = _holomorphic(_expm1, lambda z, result: result + 1)
log1p = _holomorphic(_log1p, lambda z, result: (z + 1).reciprocal())
right_half_sqrt = _holomorphic(_right_half_sqrt, lambda z, result: 0.5 / result)
"""The square root of numbers whose real part is positive."""
