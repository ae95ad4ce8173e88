"""How closely a fit prices the quotes of its last day, and how noisy those are."""

from dataclasses import dataclass

import numpy as np
import torch

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats
from skinns_cli.models.base import contracts_of, parity_gap
from skinns_cli.pricing.black_scholes import black_scholes_vega
from skinns_cli.study.scoring.errors import SPREAD_ROUNDING
from skinns_cli.study.scoring.smiles import QuotedVolatilities
from skinns_cli.valuation.last_day import LastDay

_TENORS = {"to a week": 7, "to a month": 31, "to 3 months": 92, "to a year": 366, "beyond": np.inf}
_FEWEST_TRIPLES = 5
_TIMING = 0.003  # of spot, by which a close and the quotes may differ


@dataclass(frozen=True)
class Accuracy:
    """Volatilities are decimals, of the quotes whose prices say something about them."""

    inside: float  # the share of prices within the spread; NaN without bids and asks
    rmse: float  # of spot
    rmse_volatility: float
    typical_error: float  # the median size of the errors in volatility
    noise: float  # the same for the quotes: half their spread, or their scatter if that is more
    volatility: float  # the median
    rate: float  # the median
    below_bound: float  # the share of quotes that are clearly cheaper than any model's price
    by_tenor: dict[str, tuple[int, float, float]]  # quotes, inside and rmse_volatility

    @staticmethod
    def of(day: LastDay) -> "Accuracy | None":
        """None for a model that gives no prices, or that prices a day from the day before."""
        if not day.model.prices or day.model.needs.lookback_days:
            return None
        quotes, contracts = day.quotes, contracts_of(day.quotes)
        prices = (day.calls(contracts) + parity_gap(contracts, day.side)).numpy()
        bid, ask = quotes.bid / quotes.spot, quotes.ask / quotes.spot
        is_inside = (prices >= bid - SPREAD_ROUNDING) & (prices <= ask + SPREAD_ROUNDING)
        inside = np.where(bid < ask, is_inside, np.nan)
        is_put = np.full(len(quotes), day.side == "put")
        # Where the spread exceeds the time value, as with no bid, the mid is the market's guess.
        intrinsic = contracts.forward_value().relu() + parity_gap(contracts, day.side)
        is_firm = ~(ask - bid > quotes.mid / quotes.spot - intrinsic.numpy())
        quoted = QuotedVolatilities.of(quotes, is_put, np.flatnonzero(is_firm))
        errors, squares = quoted.errors(prices), np.full(len(quotes), np.nan)
        squares[quoted.rows] = errors**2
        vega = black_scholes_vega(quoted.contracts, torch.from_numpy(quoted.volatility)).numpy()
        half_spread = _median((ask - bid)[quoted.rows] / (2 * vega))
        tenor = np.searchsorted([*_TENORS.values()], (quotes.maturity * DAYS_A_YEAR).round())
        by_tenor = {
            name: (rows.sum(), _mean(inside[rows]), _mean(squares[rows]) ** 0.5)
            for place, name in enumerate(_TENORS)
            if (rows := tenor == place).any()
        }
        return Accuracy(
            inside=_mean(inside),
            rmse=_mean((prices - quotes.mid / quotes.spot) ** 2) ** 0.5,
            rmse_volatility=_mean(squares) ** 0.5,
            typical_error=_median(abs(errors)),
            noise=np.fmax(half_spread, _scatter(errors, quoted.quotes.maturity)),
            volatility=_median(quoted.volatility),
            rate=_median(quotes.rate),
            below_bound=_mean(intrinsic.numpy() - np.fmax(ask, quotes.mid / quotes.spot) > _TIMING),
            by_tenor=by_tenor,
        )

    def described(self) -> str:
        error = f"{1e4 * self.rmse:.3g} bp of spot"
        if np.isnan(self.rmse_volatility):
            return error
        return f"{100 * self.rmse_volatility:.2f} volatility points, or {error}"


def _scatter(errors: Floats, maturity: Floats) -> float:
    """The typical size of what no smooth smile could fit, from each error and its neighbours'."""
    bends = np.diff(errors, 2)[maturity[2:] == maturity[:-2]]
    return _median(abs(bends)) / 6**0.5 if len(bends) >= _FEWEST_TRIPLES else 0.0


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _median(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan
