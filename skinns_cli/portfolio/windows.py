"""The rolling windows, and what a network may see of each."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.portfolio.binning import Bins, binned
from skinns_cli.portfolio.prices import Prices
from skinns_cli.portfolio.settings import MOST_STOCKS, PortfolioSettings, WindowSettings

_FEWEST_RETURNS = 10


@dataclass(frozen=True)
class PortfolioWindow:
    number: int
    train: slice  # of the days
    formation: slice  # the closes at which the test month's portfolios are bought
    stocks: np.ndarray  # those with enough of the training days


@dataclass(frozen=True)
class StockSample:
    """A window's numbers. Returns are in units of `unit`; NaN marks what is missing."""

    window: int
    rows: np.ndarray  # [stocks, days, 5]: standardised prices, then the next day's return
    covariance: np.ndarray  # [stocks, stocks]
    unit: float  # the deviation of all the training year's daily returns
    test_features: np.ndarray  # [days, stocks, 4]

    @cached_property
    def bins(self) -> Bins:
        """Made once, for all the networks that are fitted to the window."""
        return binned(self.rows)


def rolling_windows(
    prices: Prices, settings: PortfolioSettings
) -> tuple[list[PortfolioWindow], list[str]]:
    """The windows, numbered by month from the first, and the test months that get none."""
    months = prices.dates.astype("M8[M]")
    calendar = np.arange(months[0], months[-1] + 2)
    starts, length = np.searchsorted(months, calendar).tolist(), settings.window.train_months
    fewest = max(settings.window.groups, math.ceil(1 / settings.knowledge.max_weight - 1e-9))
    windows, skipped = [], []
    for first in range(len(calendar) - length - 1):
        bounds = starts[first : first + length + 2]
        train, formation = slice(bounds[0], bounds[-2]), slice(bounds[-2] - 1, bounds[-1] - 1)
        unbroken = np.diff(bounds).all()
        stocks = _covered(prices.values[train], settings.window) if unbroken else np.empty(0)
        if len(stocks) > MOST_STOCKS:
            raise UserError(
                f"{settings.data.source} has {len(stocks):,} stocks in {calendar[first + length]}, "
                f"and the limit is {MOST_STOCKS:,} at a time. Keep fewer."
            )
        if len(stocks) < fewest:
            skipped.append(str(calendar[first + length]))
        else:
            windows.append(PortfolioWindow(first + 1, train, formation, stocks))
    if not windows:
        raise UserError(
            f"{settings.data.source} has {len(prices.tickers)} stocks from {prices.dates[0]} to "
            f"{prices.dates[-1]}. A window needs {length + 1} months in a row, and {fewest} stocks "
            "with prices through them. Add data, or change window.train_months, window.groups "
            "or knowledge.max_weight."
        )
    return windows, skipped


def sample_of(prices: Prices, window: PortfolioWindow, settings: WindowSettings) -> StockSample:
    train, test = (
        prices.values[days][:, window.stocks] for days in (window.train, window.formation)
    )
    returns = _next_returns(train)
    train, test = (_features(values, settings) for values in (train, test))
    over = 0 if settings.scaling == "stock" else (0, 1)
    centre, spread = np.nanmean(train, over), np.nanstd(train, over)
    spread = np.where(spread > 0, spread, 1)
    unit = float(np.nanstd(returns))
    returns = returns / unit
    rows = np.dstack([(train[:-1] - centre) / spread, (returns - np.nanmean(returns))[..., None]])
    # A missing return counts as the mean, so the matrix is positive semi-definite with gaps too.
    centred = np.nan_to_num(returns - np.nanmean(returns, 0))
    centred /= np.sqrt(np.isfinite(returns).sum(0) - 1)
    return StockSample(
        window.number,
        rows.transpose(1, 0, 2).astype(np.float32),
        centred.T @ centred,
        unit,
        ((test - centre) / spread).astype(np.float32),
    )


def _next_returns(values: np.ndarray) -> np.ndarray:
    """[days - 1, stocks], and NaN unless the day before has all its prices."""
    returns = values[1:, :, -1] / values[:-1, :, -1] - 1
    return np.where(np.isfinite(values[:-1]).all(2), returns, np.nan)


def _covered(values: np.ndarray, settings: WindowSettings) -> np.ndarray:
    returns = _next_returns(values)
    needed = max(settings.coverage * len(returns), _FEWEST_RETURNS)
    return np.flatnonzero((np.isfinite(returns).sum(0) >= needed) & np.nan_to_num(returns).any(0))


def _features(values: np.ndarray, settings: WindowSettings) -> np.ndarray:
    quoted, close, adjusted = values[..., :4], values[..., 3:4], values[..., 4:]
    # An adjusted level depends on later dividends. Only a stock's own scaler divides that out.
    return quoted * (adjusted / close) if settings.scaling == "stock" else quoted
