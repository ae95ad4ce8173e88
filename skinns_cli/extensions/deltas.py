"""Refusing a rival's deltas that are in another unit, or of the other side."""

import torch
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.pricing.black_scholes import black_scholes_delta
from skinns_cli.pricing.contracts import Contracts

_VOLATILITIES = (0.05, 2.0)  # a market's deltas lie between those of these two, or near them
_FACTOR = 4  # by which a poor hedge may still be too large or too small, on average
_FEWEST = 5  # the sum of the least deltas, below which too small a sum proves nothing


def check_deltas(deltas: Tensor, contracts: Contracts, is_put: Tensor, source: str) -> None:
    """`deltas` are of each contract's own side. All zero is no hedge, and is allowed."""
    calls = torch.stack([black_scholes_delta(contracts, v) for v in _VOLATILITIES])
    least, most = (size.sum() for size in (calls - is_put * 1.0).abs().aminmax(dim=0))
    total = deltas.where(~is_put, -deltas).nansum()
    is_large = deltas.abs().nansum() > _FACTOR * (most + 1)
    if is_large or (least >= _FEWEST and total < least / _FACTOR and deltas.any()):
        raise UserError(
            f"{source} gives deltas that average {deltas.nanmean():.3g}. Give the change in an "
            "option's price for one point of the underlying: 0 to 1 for a call, -1 to 0 for a put."
        )
