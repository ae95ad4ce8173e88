"""Rates, yields and levels through time, looked up without seeing the future."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from skinns_cli.market.quotes import Days, Floats

DAYS_A_YEAR = 365
FOREVER = 10**6


def runs(values: np.ndarray) -> list[slice]:
    """The stretches of equal neighbours."""
    edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1), len(values)]
    return [slice(*ends) for ends in pairwise(edges) if len(values)]


@dataclass(frozen=True)
class Curves:
    """One curve in days to expiry for each date, as rows sorted by date and days."""

    dates: Days
    days: Floats
    values: Floats
    max_age: int  # calendar days for which a curve stays in use

    @staticmethod
    def constant(value: float) -> "Curves":
        return Curves(np.array(["1900-01-01"], "M8[D]"), np.zeros(1), np.array([value]), FOREVER)

    def extended(self, dates: Days, days: Floats, values: Floats) -> "Curves":
        """With later rows added, less those whose value is unknown."""
        known = ~np.isnan(values)
        return Curves(
            np.append(self.dates, dates[known]),
            np.append(self.days, days[known]),
            np.append(self.values, values[known]),
            self.max_age,
        )

    def at(self, dates: Days, days: np.ndarray | None = None) -> Floats:
        """Interpolated on the latest curve not after each date, flat at its ends; else NaN."""
        days = np.zeros(len(dates)) if days is None else days
        found = np.full(len(dates), np.nan)
        for rows in runs(dates):
            end = np.searchsorted(self.dates, dates[rows.start], side="right")
            if end and dates[rows.start] - self.dates[end - 1] <= np.timedelta64(self.max_age, "D"):
                curve = slice(np.searchsorted(self.dates, self.dates[end - 1]), end)
                found[rows] = np.interp(days[rows], self.days[curve], self.values[curve])
        return found
