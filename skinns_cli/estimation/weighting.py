"""Choosing lambda from the training sample alone."""

from collections.abc import Callable

import torch
from torch import Tensor

CANDIDATES = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0)
VALIDATION_SHARE = 1 / 3
# This weight hardly changes the network. Phi is still learned, as Adam ignores a gradient's size.
PILOT_WEIGHT = 1e-3

_RATIO_LIMITS = (0.01, 100.0)


def best_weight(validation_error: Callable[[float], Tensor]) -> Tensor:
    """The candidate [windows] whose fit to the earlier rows predicts the later ones best."""
    errors = torch.stack([validation_error(weight) for weight in CANDIDATES])
    return torch.tensor(CANDIDATES, dtype=torch.float64)[errors.nan_to_num(torch.inf).argmin(0)]


def variance_ratio(data: Tensor, knowledge: Tensor) -> Tensor:
    """Proposition 3's lambda [windows]: mean (y - f0)^2 over mean (g - f0)^2, within limits."""
    return (data / knowledge).nan_to_num(1).clamp(*_RATIO_LIMITS).cpu()
