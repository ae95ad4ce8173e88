"""Pricing and hedging errors of one test month."""

import numpy as np
import torch

from skinns_cli.execution.store import Columns
from skinns_cli.market.quotes import Floats, Quotes
from skinns_cli.models.base import Prediction, Side, contracts_of, for_side, prices_of
from skinns_cli.models.hedging import printed_gains, scaled_gains
from skinns_cli.pricing.black_scholes import black_scholes_delta, implied_volatility
from skinns_cli.study import buckets

_BUCKETS = len(buckets.MONEYNESS_LABELS) * len(buckets.MATURITY_LABELS)
_VOLATILITY_SAMPLE = 4000
_SMILE_DAYS, _SMILE_STRIKES = 45, 25
# Outside these deltas a price says almost nothing about volatility.
_DELTA_RANGE = (0.02, 0.98)


class ScoredMonth:
    """Holds what does not depend on the model, so that every model meets the same quotes."""

    def __init__(
        self, quotes: Quotes, side: Side, is_put: np.ndarray | None = None, holding_days: int = 1
    ) -> None:
        """`side` is the one that models fit. `is_put` is needed only if some quotes differ."""
        self.quotes = quotes
        self.is_put = np.full(len(quotes), side == "put") if is_put is None else is_put
        self._is_converted = torch.from_numpy(self.is_put != (side == "put"))
        self.contracts = contracts_of(quotes)
        self._market = prices_of(quotes).numpy()
        self._bucket = np.searchsorted(
            buckets.MONEYNESS_EDGES, self.contracts.moneyness.numpy(), side="right"
        ) * len(buckets.MATURITY_LABELS) + np.searchsorted(buckets.DAY_EDGES, quotes.maturity * 365)
        self._counts = np.bincount(self._bucket, minlength=_BUCKETS)

        self._hedged = np.flatnonzero(np.isfinite(quotes.next_mid + quotes.next_spot))
        hedged = quotes[self._hedged]
        self._printed, self._scaled = printed_gains(hedged, holding_days), scaled_gains(hedged)
        _, self._day_starts, self._day_counts = np.unique(
            hedged.date, return_index=True, return_counts=True
        )
        self._sample = self._with_volatility(_spread(np.arange(len(quotes)), _VOLATILITY_SAMPLE))
        smile, volatility = self._with_volatility(self._smile_rows())
        shown = _spread(np.arange(len(smile)), _SMILE_STRIKES)
        self._smile = smile[shown], volatility[shown]

    def as_quoted(self, fitted: Prediction) -> Prediction:
        """A prediction of the fitted side, with each quote's own side in its place."""
        if not self._is_converted.any():
            return fitted
        return Prediction(
            *(
                None if call is None or put is None else put.where(self._is_converted, call)
                for call, put in zip(fitted, for_side(fitted, self.contracts, "put"), strict=True)
            )
        )

    def score(self, prediction: Prediction) -> dict[str, Columns]:
        """Rows of the `losses`, `buckets` and `smiles` tables; NaN for what is not predicted.

        `prediction` is of each quote's own side.
        """
        price, delta = self.as_arrays(prediction)
        error = price - self._market
        rows, market_volatility = self._sample
        hedge_delta = delta[self._hedged]
        sums = {
            "quotes": self._counts,
            "squared_error": self._by_bucket(error**2),
            "squared_points": self._by_bucket((error * self.quotes.spot) ** 2),
            "volatility_quotes": self._by_bucket(np.ones(len(rows)), rows).astype(int),
            "squared_volatility": self._by_bucket(
                (self._volatility(price, rows) - market_volatility) ** 2, rows
            ),
            "hedged": self._by_bucket(np.ones(len(hedge_delta)), self._hedged).astype(int),
            "squared_hedge": self._by_bucket(self._scaled.error(hedge_delta) ** 2, self._hedged),
        }

        def mean(total: str, count: str) -> float:
            return sums[total].sum() / (sums[count].sum() or np.nan)

        losses = {
            "quotes": len(error),
            "rmse": mean("squared_error", "quotes") ** 0.5,
            "hedge_error": self._hedge_error(hedge_delta),
            "mshe": mean("squared_hedge", "hedged"),
            "hedged": len(hedge_delta),
            "rmse_points": mean("squared_points", "quotes") ** 0.5,
            "rmse_volatility": mean("squared_volatility", "volatility_quotes") ** 0.5,
        }
        used = np.flatnonzero(self._counts)
        tables: dict[str, Columns] = {
            "losses": {name: np.array([value]) for name, value in losses.items()},
            "buckets": {"bucket": used} | {name: values[used] for name, values in sums.items()},
        }
        if prediction.price is not None:
            tables["smiles"] = self._smile_table(price)
        return tables

    def _hedge_error(self, delta: Floats) -> float:
        """Equations 76-77: the mean over days of the absolute mean over options."""
        if not len(delta):
            return np.nan
        daily = np.add.reduceat(self._printed.error(delta), self._day_starts) / self._day_counts
        return float(np.abs(daily).mean())

    def as_arrays(self, prediction: Prediction) -> list[Floats]:
        rows = len(self.quotes)
        return [np.full(rows, np.nan) if v is None else v.double().numpy() for v in prediction]

    def _by_bucket(self, values: Floats, rows: np.ndarray | slice = slice(None)) -> Floats:
        return np.bincount(self._bucket[rows], values, _BUCKETS).astype(float)

    def _volatility(self, prices: Floats, rows: np.ndarray) -> Floats:
        """A price below the no-arbitrage bound counts as zero volatility, not as missing."""
        contracts, quoted = self.contracts.at(rows), torch.from_numpy(prices[rows])
        calls = quoted + torch.from_numpy(self.is_put[rows]) * contracts.forward_value()
        volatility = implied_volatility(contracts, calls)
        return volatility.where(volatility.isfinite() | quoted.isnan(), 0).numpy()

    def _with_volatility(self, rows: np.ndarray) -> tuple[np.ndarray, Floats]:
        volatility = self._volatility(self._market, rows)
        delta = black_scholes_delta(self.contracts.at(rows), torch.from_numpy(volatility)).numpy()
        delta = delta * np.exp(self.quotes.dividend_yield[rows] * self.quotes.maturity[rows])
        usable = (volatility > 0) & (delta > _DELTA_RANGE[0]) & (delta < _DELTA_RANGE[1])
        return rows[usable], volatility[usable]

    def _smile_rows(self) -> np.ndarray:
        """One well-quoted expiry of a month or two, in the middle of the month."""
        day = np.flatnonzero(self.quotes.date == self.quotes.date[len(self.quotes) // 2])
        maturities, counts = np.unique(self.quotes.maturity[day], return_counts=True)
        appeal = counts / (1 + np.abs(np.log(maturities * 365 / _SMILE_DAYS)))
        rows = day[self.quotes.maturity[day] == maturities[appeal.argmax()]]
        # Of a call and a put of one strike, the cheaper shows the volatility better.
        by_price = rows[np.argsort(self.quotes.mid[rows], kind="stable")]
        cheaper = by_price[np.unique(self.quotes.strike[by_price], return_index=True)[1]]
        return cheaper if self._is_converted.any() else rows

    def _smile_table(self, price: Floats) -> Columns:
        rows, market_volatility = self._smile
        return {
            "date": self.quotes.date[rows],
            "days": np.rint(self.quotes.maturity[rows] * 365).astype(int),
            "moneyness": self.contracts.moneyness.numpy()[rows],
            "market_price": self._market[rows],
            "model_price": price[rows],
            "market_volatility": market_volatility,
            "model_volatility": self._volatility(price, rows),
        }


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]
