"""The nearest feasible portfolio (the paper's equations 84 and 85)."""

import torch
from torch import Tensor


def project(weights: Tensor, caps: Tensor) -> Tensor:
    """The closest weights [portfolios, stocks] that sum to one and lie between 0 and `caps`.

    They are clamp(weights - shift, 0, caps). As the shift falls their sum grows piecewise
    linearly, bending where a stock enters or reaches its cap, so one sort finds it exactly.
    """
    bends, order = torch.cat([weights, weights - caps], dim=1).sort(dim=1, descending=True)
    slopes = torch.where(order[:, :-1] < weights.shape[1], 1, -1).cumsum(1).to(weights.dtype)
    lengths = -bends.diff(dim=1)
    gains = slopes * lengths
    lacking = 1 - gains.cumsum(1) + gains
    walked = (lacking / slopes.clamp(min=1e-20)).clamp(min=0).minimum(lengths)
    shift = bends[:, :1] - walked.sum(1, keepdim=True)
    return (weights - shift).clamp(min=0).minimum(caps)
