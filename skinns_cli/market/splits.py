"""Splits of a stock, across which no contract has a next-day price and the spot has no return."""

import numpy as np

from skinns_cli.market.contracts import equal_keys, listing_keys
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
    It is a return if the old contracts go on.
    """
    if not np.isnan(factors := known.at(dates)).any():
        return float(factors[1] / factors[0])
    leap = np.log(spot[0] / spot[1])
    before, after = (_day(sides, date) for date in dates)
    if "cfadj" in before and len(before["date"]) and len(after["date"]):
        factors = np.array([np.fmax.reduce(day["cfadj"]) for day in (before, after)])
        if abs(np.log(factors[1] / factors[0]) - leap) < abs(leap):
            return float(factors[1] / factors[0])
    size = _USUAL[np.abs(np.log(_USUAL) - abs(leap)).argmin()]
    ratio = float(size if leap > 0 else 1 / size)
    miss = abs(np.log(ratio) - leap)
    moved = np.isin((before["strike"] / ratio).round(2), after["strike"].round(2)).sum()
    strikes_leap = moved > 0.9 * len(before["strike"]) and miss < abs(leap) / 2
    is_like_split = strikes_leap or (size in _LARGE and miss < _DAYS_MOVE)
    return ratio if is_like_split and not _go_on(before, after, dates[1], ratio) else 1.0


def _go_on(before: Rows, after: Rows, date: np.datetime64, ratio: float) -> bool:
    """Whether most of the contracts that a split would end have sound new prices on this date.

    Only strikes beyond the bulk of the adjusted ones tell, as the others are listed either way.
    """
    old, new = (take(day, day["outlier"] == 0) for day in (before, after))
    if not len(strike := old["strike"]):
        return False
    low, high = np.quantile(strike / ratio, [0.1, 0.9])
    would_end = ((strike < low) | (strike > high)) & (old["expiry"] > date) & (old["bid"] != 0)
    old = take(old | {"date": np.full(len(strike), date)}, would_end)
    was, now = equal_keys(listing_keys(old), listing_keys(new))
    is_repriced = np.abs(np.log(new["mid"][now] / old["mid"][was])) > _DAYS_MOVE
    return bool((is_repriced & (old["put"][was] == new["put"][now])).sum() > would_end.sum() / 2)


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
    names = set.intersection(*map(set, sides))
    days = [take({n: rows[n] for n in names}, dated(rows["date"], date, date)) for rows in sides]
    return joined(days)
