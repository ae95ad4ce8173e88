"""One day's contracts and their Black-Scholes values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats
from skinns_cli.models.base import Side, parity_gap, quoted_volatility
from skinns_cli.pricing.black_scholes import (
    black_scholes_call,
    black_scholes_delta,
    black_scholes_vega,
)
from skinns_cli.pricing.contracts import Contracts

_LEAST_VOLATILITY = 1e-4  # stands in where a quote has no time value
_WEEKEND_DAY = 0.35  # a weekend day's variance, as a share of a weekday's


class Greeks(NamedTuple):
    price: Floats  # over spot
    delta: Floats  # to the log of the forward
    vega: Floats  # to the log of volatility


@dataclass(frozen=True, eq=False)
class Chain:
    contracts: Contracts
    side: Side
    date: Any = None  # numpy datetime64[D]; without it every day counts alike

    @cached_property
    def maturity(self) -> Floats:
        return np.maximum(self.contracts.maturity.numpy(), 1e-12)

    @cached_property
    def log_moneyness(self) -> Floats:
        return self.contracts.log_moneyness().numpy()

    @cached_property
    def expiry(self) -> np.ndarray:
        return self.date + np.rint(self.maturity * DAYS_A_YEAR).astype(int)

    @cached_property
    def clock(self) -> Floats:
        """Maturity in business time, the clock on which the surface states its volatilities."""
        return self.maturity if self.date is None else variance_years(self.date, self.expiry)

    def forward_moved(self, log_change: Floats) -> Contracts:
        """The contracts with a dividend yield that moves their log forwards by `log_change`."""
        dividend_yield = self.contracts.dividend_yield.numpy() - log_change / self.maturity
        return self.contracts._replace(dividend_yield=torch.from_numpy(dividend_yield))

    def greeks(self, log_volatility: Floats, log_forward_change: Floats) -> Greeks:
        contracts = self.forward_moved(log_forward_change)
        volatility = torch.from_numpy(np.exp(log_volatility) * np.sqrt(self.clock / self.maturity))
        price = black_scholes_call(contracts, volatility) + parity_gap(contracts, self.side)
        delta = side_delta(contracts, volatility, self.side)
        vega = black_scholes_vega(contracts, volatility) * volatility
        return Greeks(price.numpy(), delta.numpy(), vega.numpy())


def variance_years(date: Any, expiry: Any) -> Floats:
    """Years until expiry, with weekends counting less than weekdays. A week keeps its length."""
    days, weekdays = (expiry - date).astype(int), np.busday_count(date + 1, expiry + 1)
    weighted = np.maximum(weekdays + _WEEKEND_DAY * (days - weekdays), _WEEKEND_DAY)
    return weighted * (7 / (5 + 2 * _WEEKEND_DAY) / DAYS_A_YEAR)


def side_delta(contracts: Contracts, volatility: Tensor, side: Side) -> Tensor:
    delta = black_scholes_delta(contracts, volatility)
    return delta - contracts.discounted_spot() if side == "put" else delta


def bounded_delta(delta: Floats, side: Side) -> Tensor:
    return torch.from_numpy(np.clip(delta, -1, 0) if side == "put" else np.clip(delta, 0, 1))


def hull_white_terms(contracts: Contracts, prices: Tensor, side: Side) -> tuple[Tensor, Tensor]:
    """Delta at each quote's own implied volatility, and the regressors [rows, 3]."""
    volatility = quoted_volatility(contracts, prices, side).nan_to_num(_LEAST_VOLATILITY)
    delta = side_delta(contracts, volatility, side)
    vega = black_scholes_vega(contracts, volatility) / contracts.maturity.sqrt()
    return delta, torch.stack([vega, vega * delta, vega * delta**2], dim=1)
