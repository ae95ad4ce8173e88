"""One day's quotes as the fit sees them: log volatilities, and how little each price pins down."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from skinns_cli.market.quotes import Floats

_MOST_EXPIRIES = 100  # with more maturities than this, close ones share a smile
_LEAST_GAP = 5e-4  # in ln T; so do any that are closer than this
_LEAST_VEGA = 1e-12  # of the forward


@dataclass(frozen=True)
class Observations:
    """Sorted by maturity and strike. Prices are undiscounted, and over the forward."""

    log_moneyness: Floats
    maturity: Floats
    log_volatility: Floats
    time_value: Floats
    half_spread: Floats  # NaN if unknown

    def __len__(self) -> int:
        return len(self.maturity)

    def __getitem__(self, rows: np.ndarray) -> "Observations":
        return Observations(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def deviation(self) -> Floats:
        return np.exp(self.log_volatility) * np.sqrt(self.maturity)

    @cached_property
    def vega(self) -> Floats:
        """The slope of the price in log volatility."""
        d1 = self.deviation / 2 - self.log_moneyness / self.deviation
        return (self.deviation * np.exp(-(d1**2) / 2) / np.sqrt(2 * np.pi)).clip(_LEAST_VEGA)

    @cached_property
    def expiry(self) -> np.ndarray:
        """Each quote's place in `expiries`."""
        age = np.log(self.maturity / self.maturity[0])
        is_crowded = np.count_nonzero(np.diff(age)) >= _MOST_EXPIRIES
        label = np.floor(age / age[-1] * _MOST_EXPIRIES) if is_crowded else age
        return np.cumsum(np.diff(label, prepend=0) > _LEAST_GAP)

    @cached_property
    def expiries(self) -> Floats:
        """The maturities that have a smile of their own."""
        counts = np.bincount(self.expiry)
        return self.maturity[counts.cumsum() - (counts + 1) // 2]
