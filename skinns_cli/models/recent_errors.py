"""Carrying the last training days' errors into the test months.

Daily inputs explain only part of the level of volatility, and what they miss lasts for months.
So every model that follows daily inputs measures its last errors in log volatility, at short and
at long maturities, and adds a fading share of them to its predictions.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from skinns_cli.market.curves import run_numbers
from skinns_cli.market.quotes import Days
from skinns_cli.market.thinning import last_days, thinned
from skinns_cli.models.base import (
    Context,
    Fit,
    History,
    Model,
    Prediction,
    Side,
    as_calls,
    for_side,
    parity_gap,
)
from skinns_cli.models.index_path import history_share
from skinns_cli.pricing.black_scholes import (
    black_scholes_delta,
    black_scholes_vega,
    floored_call,
    implied_volatility,
)
from skinns_cli.pricing.contracts import Contracts

_DAYS_MEASURED = 5
_DAILY_DECAY = 1 / 3  # the weight of a day against the next one's
_FADING_DAYS = 120  # calendar days in which the carried error falls by a factor of e
_SHORT_YEARS = 0.25  # the maturity that is half way from short to long
_SLOPE_RIDGE = 0.003  # draws the short and the long error together
_LARGEST_ERROR = 0.5


def with_last_errors(model: Model, fit: Fit, history: History, context: Context) -> Fit:
    """The fit with what `carried` needs, and with statistics that say what that is."""
    recent = thinned(last_days(history.quotes, _DAYS_MEASURED))
    contracts, quoted = as_calls(recent, context.side)
    fitted = model.training_calls(fit, recent, history, context)
    volatility = implied_volatility(contracts, fitted)
    exposure = (black_scholes_vega(contracts, volatility) * volatility).nan_to_num(0)
    slopes = _loadings(contracts.maturity) * exposure
    day = torch.from_numpy(run_numbers(recent.date))
    weighted = slopes * _DAILY_DECAY ** (day.max() - day)
    curvature = weighted @ slopes.T
    curvature += torch.diag(curvature.new_tensor([0, _SLOPE_RIDGE]) * curvature[0, 0] + 1e-16)
    errors = torch.linalg.solve(curvature, weighted @ (quoted - fitted))
    errors = errors.clamp(-_LARGEST_ERROR, _LARGEST_ERROR)
    tensors = {"last_errors": errors, "last_day": torch.tensor(recent.date[-1].astype(int))}
    statistics = {"last_error": float(errors[0])}
    if "closes" in history.series:
        first_close = history.series["closes"].dates[0]
        statistics["history_share"] = float(history_share(first_close, recent.date[-1]))
    return replace(fit, tensors=fit.tensors | tensors, statistics={**fit.statistics, **statistics})


def carried(
    prediction: Prediction, fit: Fit, contracts: Contracts, dates: Days, side: Side
) -> Prediction:
    """The prediction, with its implied volatility moved by the error that is left on `dates`.

    A price that has no implied volatility stays as it is.
    """
    assert prediction.price is not None and prediction.delta is not None
    price = prediction.price - parity_gap(contracts, side)
    delta = prediction.delta + (side == "put") * contracts.discounted_spot()
    before, factor = implied_volatility(contracts, price), _factor(fit, contracts, dates)
    after = before * factor
    # Delta is Black-Scholes's, plus vega times the slope of volatility in the spot.
    ratio = factor * black_scholes_vega(contracts, after) / black_scholes_vega(contracts, before)
    smile = (delta - black_scholes_delta(contracts, before)) * ratio
    moved = black_scholes_delta(contracts, after) + smile
    has_volatility = moved.isfinite()
    # Far from the money, volatility's response can carry delta a hair beyond its range.
    moved = moved.relu().minimum(contracts.discounted_spot())
    call = Prediction(_repriced(price, contracts, after), moved.where(has_volatility, delta))
    return for_side(call, contracts, side)


def carried_calls(calls: Tensor, fit: Fit, contracts: Contracts, dates: Days) -> Tensor:
    """The same for calls' prices alone."""
    volatility = implied_volatility(contracts, calls) * _factor(fit, contracts, dates)
    return _repriced(calls, contracts, volatility)


def _factor(fit: Fit, contracts: Contracts, dates: Days) -> Tensor:
    """What the carried error multiplies volatility by."""
    age = np.abs(np.atleast_1d(dates).astype(int) - int(fit.tensors["last_day"]))
    share = torch.from_numpy(np.exp(-age / _FADING_DAYS))
    return (fit.tensors["last_errors"] @ _loadings(contracts.maturity) * share).exp()


def _repriced(calls: Tensor, contracts: Contracts, volatility: Tensor) -> Tensor:
    return floored_call(contracts, volatility).where(volatility.isfinite(), calls)


def _loadings(maturity: Tensor) -> Tensor:
    """[2, rows]: a level, and a slope that runs from a half at expiry to minus a half."""
    return torch.stack([torch.ones_like(maturity), 1 / (1 + maturity / _SHORT_YEARS) - 0.5])
