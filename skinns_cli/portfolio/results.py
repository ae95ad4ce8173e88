"""The stored fits, read back as daily positions and returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from skinns_cli.portfolio.folder import PortfolioNetwork, PortfolioPlan
from skinns_cli.portfolio.positions import Book, equally_weighted, long_short
from skinns_cli.portfolio.prices import Prices
from skinns_cli.portfolio.settings import PortfolioSettings
from skinns_cli.portfolio.windows import rolling_windows


@dataclass(frozen=True)
class Track:
    """One series through all the test months."""

    series: PortfolioNetwork
    books: dict[str, Book]  # by group
    positions: pa.Table  # date (the close at which it is bought), ticker, group
    weights: pa.Table | None  # window, ticker, weight


class Tracks:
    """The series that finished every window. One that lacks a month compares with no other."""

    def __init__(self, settings: PortfolioSettings, root: Path, plan: PortfolioPlan) -> None:
        self._root, self._plan = root, plan
        self._prices = prices = Prices.load(plan.prices(root))
        self._windows = windows = rolling_windows(prices, settings)[0]
        spans = [np.arange(w.formation.start, w.formation.stop) for w in windows]
        self._days = np.concatenate(spans)
        self._rows = np.split(np.arange(len(self._days)), np.cumsum([len(s) for s in spans[:-1]]))
        self._returns = prices.holding_returns[self._days]
        self.dates = prices.dates[self._days + 1]  # on which the returns are earned
        entered = self._spread([np.ones((1, len(window.stocks)), np.int8) for window in windows])
        priced = np.isfinite(prices.values[self._days]).all(2)
        self._market = equally_weighted((entered > 0) & priced, self._returns)

    def __iter__(self) -> Iterator[Track]:
        for series in self._plan.series:
            stored = self._plan.fits(self._root, series).arrays()
            if len(stored) == len(self._plan.windows):
                yield self._track(series, list(stored.values()))

    def _track(self, series: PortfolioNetwork, fits: list[dict[str, np.ndarray]]) -> Track:
        sides = self._spread([fit["sides"] for fit in fits])
        tickers = pa.array(self._prices.tickers)
        high, low = (equally_weighted(sides == side, self._returns) for side in (1, -1))
        day, stock = np.nonzero(sides)
        positions = {
            "date": self._prices.dates[self._days[day]],
            "ticker": tickers.take(stock),
            "group": pa.array(["L", "H"]).take((sides[day, stock] + 1) // 2),
        }
        weights = None
        if series.eta is not None:
            columns = {
                "window": np.concatenate([[w.number] * len(w.stocks) for w in self._windows]),
                "ticker": tickers.take(np.concatenate([w.stocks for w in self._windows])),
                "weight": np.concatenate([fit["weights"] for fit in fits]),
            }
            weights = pa.table(columns)
        books = {"H": high, "L": low, "H-L": long_short(high, low), "EW": self._market}
        return Track(series, books, pa.table(positions), weights)

    def _spread(self, by_window: list[np.ndarray]) -> np.ndarray:
        """[test days, all stocks], from each window's [its days, its stocks]."""
        whole = np.zeros(self._returns.shape, np.int8)
        for window, rows, values in zip(self._windows, self._rows, by_window, strict=True):
            whole[np.ix_(rows, window.stocks)] = values
        return whole
