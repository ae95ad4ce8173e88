"""How Levenberg-Marquardt adapts its damping, which is a share of the curvature."""

from torch import Tensor

FIRST_DAMPING, MOST_DAMPING = 1e-3, 1e8


def next_damping(damping: Tensor, gain: Tensor, expected: Tensor) -> Tensor:
    """Nielsen's rule: trust the linear model as far as its `expected` gain has proved right."""
    factor = (1 - (2 * gain / expected - 1) ** 3).clamp(0.2, 2)
    return damping * factor.where(gain > 0, 5)
