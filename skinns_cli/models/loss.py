"""What `training.loss` multiplies a price error by, in training and in calibration alike."""

from typing import Literal

import torch
from torch import Tensor

from skinns_cli.pricing.black_scholes import black_scholes_vega, implied_volatility
from skinns_cli.pricing.contracts import Contracts

PriceLoss = Literal["price", "vega"]

# Errors stay in units of price: those of an option at the money with three months to run.
_REFERENCE_VEGA = 0.2
_LEAST_VEGA = 0.05  # times the root of maturity; it is the vega at a delta of 0.02 or 0.98
USUAL_VOLATILITY = 0.2
# The error of a whole window in log volatility, against which priors on phi are weighed. It is
# large because a day's error lasts for weeks.
WINDOW_ERROR = 0.022


def vega_scales(contracts: Contracts, volatility: Tensor) -> Tensor:
    """The reference vega over each contract's. The floor applies where `volatility` is NaN."""
    floor = _LEAST_VEGA * contracts.maturity.sqrt()
    return _REFERENCE_VEGA / black_scholes_vega(contracts, volatility).fmax(floor)


def quote_scales(contracts: Contracts, calls: Tensor, loss: PriceLoss) -> Tensor:
    """The factor [rows] on the error of each quote, given its call's price over spot."""
    if loss == "price":
        return torch.ones_like(calls)
    return vega_scales(contracts, implied_volatility(contracts, calls))


def typical_volatility(contracts: Contracts, implied: Tensor) -> Tensor:
    """The geometric mean [..., 1] of the last axis, weighted by vega squared, without NaNs."""
    weights = black_scholes_vega(contracts, implied).square()
    mean = (weights * implied.log()).nansum(-1, keepdim=True) / weights.nansum(-1, keepdim=True)
    return mean.exp().nan_to_num(USUAL_VOLATILITY)
