"""Daily prices of many stocks on one calendar."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

FIELDS = ["open", "high", "low", "close", "adjusted"]


@dataclass(frozen=True)
class Prices:
    dates: np.ndarray  # [days], datetime64[D], ascending
    tickers: np.ndarray  # [stocks], ascending
    values: np.ndarray  # [days, stocks, FIELDS], NaN where missing

    @staticmethod
    def from_table(table: pd.DataFrame) -> "Prices":
        """From rows of `date`, `ticker` and FIELDS, at most one for a stock and day."""
        day, dates = pd.factorize(table["date"], sort=True)
        stock, tickers = pd.factorize(table["ticker"], sort=True)
        values = np.full((len(dates), len(tickers), len(FIELDS)), np.nan)
        values[day, stock] = table[FIELDS].to_numpy(float)
        return Prices(np.asarray(dates).astype("M8[D]"), np.asarray(tickers, str), values)

    def table(self) -> pd.DataFrame:
        day, stock = np.nonzero(np.isfinite(self.adjusted))
        columns = dict(zip(FIELDS, self.values[day, stock].T, strict=True))
        return pd.DataFrame({"date": self.dates[day], "ticker": self.tickers[stock], **columns})

    @staticmethod
    def load(path: Path) -> "Prices":
        return Prices.from_table(pd.read_parquet(path))

    @property
    def adjusted(self) -> np.ndarray:
        return self.values[..., -1]

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256("\n".join(self.tickers).encode())
        digest.update(self.dates.tobytes() + np.nan_to_num(self.values).tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def holding_returns(self) -> np.ndarray:
        """[days, stocks]: what a stock bought at this close has earned when it next has one.

        So no loss escapes through a gap. A stock that never trades again earns nothing.
        """
        following = pd.DataFrame(self.adjusted).shift(-1).bfill().to_numpy()
        return np.nan_to_num(following / self.adjusted - 1)

    @property
    def gaps(self) -> int:
        """The stock-days without full prices, between a stock's first price and its last."""
        priced = np.isfinite(self.adjusted)
        begun, unfinished = priced.cumsum(0) > 0, priced[::-1].cumsum(0)[::-1] > 0
        return int((begun & unfinished & np.isnan(self.values).any(2)).sum())
