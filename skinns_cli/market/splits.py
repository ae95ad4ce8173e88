"""Splits of a stock, across which no contract has a next-day price and the spot has no return."""

import numpy as np

from skinns_cli.market.curves import Curves
from skinns_cli.market.daily import dated
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.rows import Rows, joined, take

_LARGE = np.array([1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
_USUAL = np.concatenate([[5 / 4, 4 / 3], _LARGE])  # new shares for an old one, or the reverse
_DAYS_MOVE = 0.06  # in the log, by which the stock may move on the day of its split


def split_between(spot: Floats, dates: Days, sides: list[Rows], known: Curves) -> float:
    """The new shares for an old one between two dates with these closes: 1 without a split.

    The underlying's `known` adjustment factors decide, or else the contracts' own. Without either,
    a leap of the spot is a split if the strikes leap with it, or if it is a split's usual size.
    """
    if not np.isnan(factors := known.at(dates)).any():
        return float(factors[1] / factors[0])
    leap = np.log(spot[0] / spot[1])
    before, after = (_day(sides, date) for date in dates)
    if "cfadj" in before and len(before["key"]) and len(after["key"]):
        factors = np.array([np.fmax.reduce(day["cfadj"]) for day in (before, after)])
        if abs(np.log(factors[1] / factors[0]) - leap) < abs(leap):
            return float(factors[1] / factors[0])
    size = _USUAL[np.abs(np.log(_USUAL) - abs(leap)).argmin()]
    ratio = float(size if leap > 0 else 1 / size)
    same, moved = (
        np.isin((before["strike"] / by).round(2), after["strike"].round(2)).sum()
        for by in (1, ratio)
    )
    miss = abs(np.log(ratio) - leap)
    if moved > max(same, 0.9 * len(before["key"])) and miss < abs(leap) / 2:
        return ratio
    return ratio if size in _LARGE and miss < _DAYS_MOVE else 1.0


def may_be_split(
    spot: Floats, next_spot: Floats, dates: Days, after: Days, known: Curves
) -> np.ndarray:
    """[days]: whether `split_between` is worth asking."""
    leaps = np.abs(np.log(next_spot / spot)) > np.log(_USUAL[0]) - _DAYS_MOVE
    return ~np.isnat(after) & (leaps | (np.abs(known.at(after) - known.at(dates)) > 0))


def adjusted(closes: Curves, splits: Curves) -> Curves:
    """The closes in terms of the last one's shares. `splits` are dated by their first day."""
    if not len(splits.dates) or not len(closes.dates):
        return closes
    values = closes.values.copy()
    for date, ratio in zip(splits.dates, splits.values, strict=True):
        if date <= closes.dates[-1]:
            values[closes.dates < date] /= ratio
    return Curves(closes.dates, closes.days, values, 0)


def _day(sides: list[Rows], date: np.datetime64) -> Rows:
    names = set.intersection({"key", "strike", "cfadj"}, *map(set, sides))
    days = [take({n: rows[n] for n in names}, dated(rows["date"], date, date)) for rows in sides]
    return joined(days)
