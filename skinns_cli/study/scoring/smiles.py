"""Quotes as implied volatilities, and the few smiles that are stored for the report to draw."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skinns_cli.execution.store import Columns
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats, Quotes
from skinns_cli.models.base import Side, contracts_of, parity_gap
from skinns_cli.pricing.black_scholes import black_scholes_delta, implied_volatility
from skinns_cli.pricing.contracts import Contracts

# Outside these deltas a price says almost nothing about volatility.
_DELTA_RANGE = (0.02, 0.98)
_NO_BID = 1e-12  # of spot
_STRIKES, _LEAST_FITTED = 25, 4  # of one smile
_MONTH_DAYS = 45
_DAY_DAYS = (21, 75, 270)  # on either side of the hold-outs by maturity, and between them
_DRAWN_EVERY = 8


@dataclass(frozen=True)
class QuotedVolatilities:
    """Those `rows` of some quotes whose prices say something about volatility."""

    rows: np.ndarray
    quotes: Quotes
    contracts: Contracts
    to_call: Floats  # what turns each price over spot into its call's
    volatility: Floats
    call_delta: Floats  # without the discount for dividends

    @staticmethod
    def of(quotes: Quotes, is_put: np.ndarray, rows: np.ndarray) -> "QuotedVolatilities":
        quotes = quotes[rows]
        contracts = contracts_of(quotes)
        forward_value = contracts.forward_value().numpy()
        to_call = is_put[rows] * forward_value
        volatility = _volatility(contracts, quotes.mid / quotes.spot + to_call)
        delta = black_scholes_delta(contracts, torch.from_numpy(volatility)).numpy()
        delta = delta * np.exp(quotes.dividend_yield * quotes.maturity)
        usable = (volatility > 0) & (delta > _DELTA_RANGE[0]) & (delta < _DELTA_RANGE[1])
        # The middle of a quote such as 0.00-4.80 has a volatility, but not the option's.
        usable &= ~(quotes.bid / quotes.spot + to_call - quotes.is_put * forward_value < _NO_BID)
        every = QuotedVolatilities(rows, quotes, contracts, to_call, volatility, delta)
        return every[np.flatnonzero(usable)]

    def __getitem__(self, places: np.ndarray) -> "QuotedVolatilities":
        return QuotedVolatilities(
            self.rows[places],
            self.quotes[places],
            self.contracts.at(places),
            self.to_call[places],
            self.volatility[places],
            self.call_delta[places],
        )

    def errors(self, prices: Floats) -> Floats:
        """The errors in volatility of `prices` over spot, which are of all the quotes."""
        return _volatility(self.contracts, prices[self.rows] + self.to_call) - self.volatility

    def table(self, prices: Floats) -> dict[str, np.ndarray]:
        """Rows of `smiles`, from the prices over spot of these rows alone."""
        return {
            "date": self.quotes.date,
            "days": np.rint(self.quotes.maturity * DAYS_A_YEAR).astype(int),
            "moneyness": self.contracts.moneyness.numpy(),
            "market_price": self.quotes.mid / self.quotes.spot,
            "model_price": prices,
            "market_volatility": self.volatility,
            "model_volatility": _volatility(self.contracts, prices + self.to_call),
        }


def _volatility(contracts: Contracts, calls: Floats) -> Floats:
    """A price outside the no-arbitrage bounds counts as zero volatility, not as missing."""
    volatility = implied_volatility(contracts, torch.from_numpy(calls)).numpy()
    return np.where(np.isfinite(volatility) | np.isnan(calls), volatility, 0)


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `rows`, with the first and the last."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


def month_smile(quotes: Quotes, is_put: np.ndarray) -> QuotedVolatilities:
    """One expiry of a month or two, in the middle of the month."""
    day = np.flatnonzero(quotes.date == quotes.date[len(quotes) // 2])
    maturities, counts = np.unique(quotes.maturity[day], return_counts=True)
    appeal = counts / (1 + abs(np.log(maturities * DAYS_A_YEAR / _MONTH_DAYS)))
    rows = day[quotes.maturity[day] == maturities[appeal.argmax()]]
    # Of a call and a put of one strike, the cheaper shows the volatility better.
    by_price = rows[np.argsort(quotes.mid[rows], kind="stable")]
    cheaper = by_price[np.unique(quotes.strike[by_price], return_index=True)[1]]
    smile = QuotedVolatilities.of(quotes, is_put, cheaper)
    return smile[evenly(np.arange(len(smile.rows)), _STRIKES)]


def is_drawn(window: int) -> bool:
    """Whether a daily window stores its smiles. Those of every day would outweigh the fits."""
    return window % _DRAWN_EVERY == 1


def day_smiles(
    fitted: Quotes, hidden: Quotes, side: Side, calls: Callable[[Contracts], Tensor]
) -> Columns:
    """Up to three expiries of the day of `hidden`, with those quotes that the fit saw that day.

    Both are of the fitted `side`. `calls` gives the model's call prices over spot.
    """
    seen = fitted[fitted.date == hidden.date[0]]
    quotes = Quotes.join([seen, hidden])
    day = QuotedVolatilities.of(quotes, np.full(len(quotes), side == "put"), np.arange(len(quotes)))
    maturity, is_hidden = day.quotes.maturity, day.rows >= len(seen)
    if not len(maturity):
        return day.table(day.volatility) | {"hidden": is_hidden}
    nearest = [abs(np.log(maturity * DAYS_A_YEAR / days)).argmin() for days in _DAY_DAYS]
    parts = []
    for expiry in np.unique(maturity[nearest]):
        rows = np.flatnonzero(maturity == expiry)
        rows = rows[day.quotes.strike[rows].argsort()]
        # Thinning must not lose the few quotes that a fit had.
        parts += [evenly(rows, _STRIKES), evenly(rows[~is_hidden[rows]], _LEAST_FITTED)]
    shown = day[np.unique(np.concatenate(parts))]
    prices = calls(shown.contracts) + parity_gap(shown.contracts, side)
    return shown.table(prices.numpy()) | {"hidden": shown.rows >= len(seen)}
