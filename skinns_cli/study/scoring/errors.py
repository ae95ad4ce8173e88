"""Pricing and hedging errors on a split's test quotes: a month of them, or a day."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import torch

from skinns_cli.execution.store import Columns
from skinns_cli.market.american.exercise import EarlyExercise, Terms
from skinns_cli.market.american.values import AmericanValues
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.quotes import Floats, Quotes
from skinns_cli.models.base import Prediction, Side, contracts_of, for_side, prices_of
from skinns_cli.models.hedging import printed_gains, scaled_gains
from skinns_cli.pricing.table import Grid, Places
from skinns_cli.study.scoring import buckets
from skinns_cli.study.scoring.smiles import QuotedVolatilities, evenly, month_smile

GRID = Grid(0.2, 0.08, price_tolerance=1e-6, delta_tolerance=1e-4)
_VOLATILITY_SAMPLE = 4000
SPREAD_ROUNDING = 1e-12  # of spot, so that a price on the bid or the ask is inside


class ScoredQuotes(ABC):
    """Holds what does not depend on the model, so that every model meets the same quotes."""

    def __init__(
        self,
        quotes: Quotes,
        side: Side,
        is_put: np.ndarray | None = None,
        holding_days: int = 1,
        exercise: EarlyExercise | None = None,
    ) -> None:
        """`side` is the one that models fit. `is_put` is needed only if some quotes differ."""
        european, self.quotes = quotes, (quotes := quotes.as_quoted())
        self.is_put = np.full(len(quotes), side == "put") if is_put is None else is_put
        self._is_converted = torch.from_numpy(self.is_put != (side == "put"))
        self.contracts = contracts_of(quotes)
        self._market = prices_of(quotes).numpy()
        # NaN without a bid and an ask, which no price is then between.
        self._bid = quotes.bid / quotes.spot - SPREAD_ROUNDING
        self._ask = quotes.ask / quotes.spot + SPREAD_ROUNDING
        self._spreads = np.count_nonzero(self._bid < self._ask)

        self._hedged = np.flatnonzero(np.isfinite(quotes.next_mid + quotes.next_spot))
        hedged, self._american = quotes[self._hedged], None
        if exercise:
            terms = Terms.of(vars(quotes), self.is_put)
            self._american = AmericanValues(exercise, terms)
            paid = exercise.held_yield(terms.at(self._hedged), hedged.next_days)
            hedged = replace(hedged, dividend_yield=paid)
        self._printed, self._scaled = printed_gains(hedged, holding_days), scaled_gains(hedged)
        self._hedged_days = DayIndex.of(hedged.date)
        sample = evenly(np.arange(len(quotes)), _VOLATILITY_SAMPLE)
        self._sample = QuotedVolatilities.of(european, self.is_put, sample)
        self.places = Places(self.contracts, GRID, torch.from_numpy(self._sample.rows))
        self._sample_days = DayIndex.of(quotes.date[self._sample.rows])
        self._group(european)

    def as_quoted(self, fitted: Prediction) -> Prediction:
        """A prediction of the fitted side, turned into one of the options as they are quoted."""
        own = self._own_sides(fitted)
        if self._american is None:
            return own
        price, delta = self.as_arrays(own)
        spot = self.quotes.spot
        if own.delta is None:
            price = self._american.price(price * spot)
        else:
            # A model that only hedges is given today's prices.
            european = (
                self._american.european(self.quotes.mid) if own.price is None else price * spot
            )
            price, delta, _ = self._american.in_spot(european, delta)
        found = zip(own, (price / spot, delta), strict=True)
        return Prediction(*(None if was is None else torch.from_numpy(now) for was, now in found))

    def _european(self, price: Floats, rows: np.ndarray) -> Floats:
        """Without the premium, from which volatilities are read. Only these rows need be right."""
        if self._american is None:
            return price
        sampled = np.full(len(price), np.nan)
        sampled[rows] = (price * self.quotes.spot)[rows]
        return self._american.european(sampled) / self.quotes.spot

    def _own_sides(self, fitted: Prediction) -> Prediction:
        if not self._is_converted.any():
            return fitted
        return Prediction(
            *(
                None if call is None or put is None else put.where(self._is_converted, call)
                for call, put in zip(fitted, for_side(fitted, self.contracts, "put"), strict=True)
            )
        )

    def as_arrays(self, prediction: Prediction) -> list[Floats]:
        rows = len(self.quotes)
        return [np.full(rows, np.nan) if v is None else v.double().numpy() for v in prediction]

    def score(self, prediction: Prediction) -> dict[str, Columns]:
        """Rows of the tables to store; NaN for what is not predicted.

        `prediction` is of each quote's own side.
        """
        price, delta = self.as_arrays(prediction)
        error, delta = price - self._market, delta[self._hedged]
        volatility_error = self._sample.errors(self._european(price, self._sample.rows))
        squares = {
            "error": error**2,
            "points": (error * self.quotes.spot) ** 2,
            "volatility": volatility_error**2,
            "hedge": self._scaled.error(delta) ** 2,
        }
        # The day's mean error is the one shift of volatility that leaves the least behind.
        shift = self._sample_days.means(volatility_error).repeat(self._sample_days.counts)
        inside = np.count_nonzero((price >= self._bid) & (price <= self._ask))
        has_spreads = self._spreads and prediction.price is not None
        losses = {
            "quotes": len(error),
            "rmse": _mean(squares["error"]) ** 0.5,
            # Equations 76-77: the mean over days of the absolute mean over options.
            "hedge_error": _mean(abs(self._hedged_days.means(self._printed.error(delta)))),
            "mshe": _mean(squares["hedge"]),
            "hedged": len(delta),
            "rmse_points": _mean(squares["points"]) ** 0.5,
            "rmse_volatility": _mean(squares["volatility"]) ** 0.5,
            "rmse_level": _mean(shift**2) ** 0.5,
            "rmse_shape": _mean((volatility_error - shift) ** 2) ** 0.5,
            "inside": inside / self._spreads if has_spreads else np.nan,
        }
        row = {name: np.array([value]) for name, value in losses.items()}
        return self._tables(row, squares, price)

    @abstractmethod
    def _group(self, quotes: Quotes) -> None:
        """Sorts the quotes, at their European prices, into what `_tables` needs."""

    @abstractmethod
    def _tables(self, losses: Columns, squares: Columns, price: Floats) -> dict[str, Columns]: ...


class ScoredMonth(ScoredQuotes):
    """Adds `buckets` of moneyness and maturity, and one expiry's `smiles`."""

    def _group(self, quotes: Quotes) -> None:
        bucket = buckets.of_month(self.contracts.moneyness.numpy(), quotes.maturity)
        self._buckets = {
            "error": bucket,
            "points": bucket,
            "volatility": bucket[self._sample.rows],
            "hedge": bucket[self._hedged],
        }
        self._used = np.flatnonzero(np.bincount(bucket))
        counted = {"quotes": "error", "volatility_quotes": "volatility", "hedged": "hedge"}
        self._counts = {name: self._by_bucket(of) for name, of in counted.items()}
        self._smile = month_smile(quotes, self.is_put)

    def _tables(self, losses: Columns, squares: Columns, price: Floats) -> dict[str, Columns]:
        sums = {f"squared_{of}": self._by_bucket(of, squares[of]).astype(float) for of in squares}
        tables = {"losses": losses, "buckets": {"bucket": self._used} | self._counts | sums}
        if not np.isnan(losses["rmse"][0]):
            tables["smiles"] = self._smile.table(
                self._european(price, self._smile.rows)[self._smile.rows]
            )
        return tables

    def _by_bucket(self, of: str, values: Floats | None = None) -> np.ndarray:
        return np.bincount(self._buckets[of], values, self._used[-1] + 1)[self._used]


class ScoredDay(ScoredQuotes):
    """Adds the date, and `buckets` of the error in volatility: by delta, and then by maturity."""

    def _group(self, quotes: Quotes) -> None:
        self._buckets = buckets.of_day(self._sample.call_delta, quotes.maturity[self._sample.rows])
        self._used, self._counts = np.unique(self._buckets, return_counts=True)

    def _tables(self, losses: Columns, squares: Columns, price: Floats) -> dict[str, Columns]:
        sums = np.bincount(self._buckets, np.tile(squares["volatility"], 2))[self._used]
        return {
            "losses": {"date": self.quotes.date[:1], **losses},
            "buckets": {
                "bucket": self._used,
                "volatility_quotes": self._counts,
                "squared_volatility": sums.astype(float),
            },
        }


def _mean(values: Floats) -> float:
    return values.sum() / (len(values) or np.nan)
