"""Rates, yields and levels through time, looked up without seeing the future."""

import hashlib
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from skinns_cli.market.quotes import Days, Floats

DAYS_A_YEAR, SESSIONS_A_YEAR = 365, 252
FOREVER = 10**6


def runs(values: np.ndarray) -> list[slice]:
    """The stretches of equal neighbours."""
    edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1), len(values)]
    return [slice(*ends) for ends in pairwise(edges) if len(values)]


def run_numbers(values: np.ndarray) -> np.ndarray:
    """For each of one or more values, the number from 0 of its stretch among the `runs`."""
    return np.append(False, values[1:] != values[:-1]).cumsum()


@dataclass(frozen=True)
class Curves:
    """One curve in days to expiry for each date, as rows sorted by date and days."""

    dates: Days
    days: Floats
    values: Floats
    max_age: int  # calendar days for which a curve stays in use
    accrues: bool = False  # whether value times days is interpolated, as a forward's yield must be

    @staticmethod
    def constant(value: float) -> "Curves":
        return Curves(np.array(["1900-01-01"], "M8[D]"), np.zeros(1), np.array([value]), FOREVER)

    @staticmethod
    def series(dates: Days, values: Floats, max_age: int = 0) -> "Curves":
        """With one value a date."""
        return Curves(dates, np.zeros(len(dates)), values, max_age)

    @staticmethod
    def empty(max_age: int) -> "Curves":
        return Curves.series(np.empty(0, "M8[D]"), np.empty(0), max_age)

    def at(self, dates: Days, days: np.ndarray | None = None) -> Floats:
        """Interpolated on the latest curve not after each date, flat at its ends; else NaN."""
        days = np.zeros(len(dates)) if days is None else days
        found = np.full(len(dates), np.nan)
        if not len(dates) or not len(self.dates):
            return found
        day = dates.view(np.int64)
        edges = np.flatnonzero(np.r_[True, day[1:] != day[:-1], True])
        asked = dates[edges[:-1]]
        ends = np.searchsorted(self.dates, asked, side="right")
        starts = np.searchsorted(self.dates, self.dates[ends - 1])
        fresh = (ends > 0) & (asked - self.dates[ends - 1] <= np.timedelta64(self.max_age, "D"))
        if (ends - starts == 1)[fresh].all():
            return np.repeat(np.where(fresh, self.values[ends - 1], np.nan), np.diff(edges))
        for first, last, start, end in np.c_[edges[:-1], edges[1:], starts, ends][fresh].tolist():
            known, values = self.days[start:end], self.values[start:end]
            if self.accrues:
                inside = days[first:last].clip(known[0], known[-1])
                found[first:last] = np.interp(inside, known, values * known) / inside
            else:
                found[first:last] = np.interp(days[first:last], known, values)
        return found

    def where(self, kept: np.ndarray | slice) -> "Curves":
        return replace(self, dates=self.dates[kept], days=self.days[kept], values=self.values[kept])

    def hash(self) -> str:
        """Of a series with one value a date."""
        return hashlib.sha256(self.dates.tobytes() + self.values.tobytes()).hexdigest()[:16]
