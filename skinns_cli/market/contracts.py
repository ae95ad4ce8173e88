"""Which rows are the same contract: their keys, and the next day's price."""

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.daily import places, ranges
from skinns_cli.market.reading.clock import CLOSE, MORNING
from skinns_cli.market.rows import Rows, take
from skinns_cli.market.settings import Clock

LONGEST_CLOSURE = 7  # calendar days, after 11 September 2001
HIGHEST_STRIKE = 1e6

# A key's bits, from the top: the date, the whole days of life, the expiry's place among those
# with that many days, and the strike.
_DATE_SHIFT, _LIFE_SHIFT, CHAIN_SHIFT = 47, 34, 25
_LIVES, _PLACES = 2 ** (_DATE_SHIFT - _LIFE_SHIFT), 2 ** (_LIFE_SHIFT - CHAIN_SHIFT)
_EXPIRED_DAYS = 512  # for which expired contracts still have keys of their own
_LOWEST_STRIKE = np.float64(2**-8)


def contract_keys(
    dates: np.ndarray, days: np.ndarray, strikes: np.ndarray, place: np.ndarray | int = 0
) -> np.ndarray:
    """One number for each contract and date, which sorts by date, life and strike.

    Strikes are rounded to one part in a million, since text loses their last digits.
    """
    life = (days + _EXPIRED_DAYS).clip(0, _LIVES - 1).astype(np.int64)
    # A positive float's bits rise with it. The upper 32, rounded, hold six digits of the strike.
    bits = np.fmax(np.fmin(strikes, HIGHEST_STRIKE), _LOWEST_STRIKE).view(np.int64)
    strike = (bits - (_LOWEST_STRIKE.view(np.int64) - 2**31)) >> 32
    place = np.minimum(place, _PLACES - 1, dtype=np.int64)
    return dates.view(np.int64) << _DATE_SHIFT | life << _LIFE_SHIFT | place << CHAIN_SHIFT | strike


def listing_keys(rows: Rows) -> np.ndarray:
    """The keys of contracts by their expiry, which a call, a put and an AM twin share."""
    days = (rows["expiry"] - rows["date"]).view(np.int64)
    return contract_keys(rows["date"], days, rows["strike"])


def equal_keys(wanted: np.ndarray, listed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row numbers of every pair of equal keys, in the order of `wanted` and then `listed`."""
    order = np.argsort(listed, kind="stable")
    starts, ends = (np.searchsorted(listed[order], wanted, side) for side in ("left", "right"))
    return np.repeat(np.arange(len(wanted)), ends - starts), order[ranges(starts, ends)]


def expiry_ids(keys: np.ndarray) -> np.ndarray:
    """One number for each date and expiry."""
    return keys >> CHAIN_SHIFT


def add_keys(rows: Rows, clock: Clock = "days") -> None:
    """Adds `days` and `maturity` to settlement, and `key`. A table's own maturities are kept."""
    dates, am = rows["date"], rows["am"]
    days = whole = rows["expiry"].view(np.int64).clip(0) - dates.view(np.int64) - am
    place = am
    if clock == "hours":
        days = whole + am * (1 - MORNING) + (CLOSE - _quote_times(rows)) / 24
    elif (has_eve := _follows_pm_expiry(dates, whole, am)).any():
        days = whole + has_eve * (1 - MORNING)  # or the two would share a maturity
    maturity = days / DAYS_A_YEAR
    if "maturity" in rows:
        is_given = ~np.isnan(rows["maturity"])
        maturity = np.where(is_given, rows["maturity"], maturity)
        days = np.where(is_given, (maturity * DAYS_A_YEAR).round(5), days)
        whole = np.rint(days)
        place = 2 * _ranks(contract_keys(dates, whole, np.ones(len(days))), maturity) + am
    rows["key"] = contract_keys(dates, whole, rows["strike"], place)
    rows["days"], rows["maturity"] = days, maturity


def _quote_times(rows: Rows) -> np.ndarray | float:
    """Each day's latest time, up to the close, so that an expiry has one maturity."""
    if "time" not in rows or np.isnan(rows["time"]).all():
        return CLOSE
    day = (rows["date"] - rows["date"].min()).view(np.int64)
    latest = np.zeros(day.max() + 1)
    np.maximum.at(latest, day, np.nan_to_num(rows["time"]))
    return np.where(latest > 0, latest, CLOSE).clip(max=CLOSE)[day]


def _follows_pm_expiry(dates: np.ndarray, days: np.ndarray, am: np.ndarray) -> np.ndarray:
    """Whether each is an AM contract whose date also lists one that expires the evening before."""
    if not (is_am := am > 0).any() or is_am.all():
        return np.zeros(len(am), bool)
    ends = dates.view(np.int64) * _LIVES + days.clip(0, _LIVES - 1)
    is_listed = np.zeros(np.ptp(ends) + 1, bool)
    is_listed[(ends := ends - ends.min())[~is_am]] = True
    return is_am & (days > 0) & is_listed.take(ends)


def _ranks(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The place of each value among the distinct values of its group."""
    distinct, codes = np.unique(values, return_inverse=True)
    pairs = np.unique(groups, return_inverse=True)[1] * len(distinct) + codes
    pairs, at = np.unique(pairs, return_inverse=True)
    return places(pairs // len(distinct))[at]


def in_order(rows: Rows, chosen: np.ndarray) -> Rows:
    """The chosen rows by key, and those of one key by contract and price."""
    key, order = rows["key"], np.flatnonzero(chosen)
    order = order[np.argsort(key[order], kind="stable")]
    ties = np.flatnonzero(np.diff(key[order]) == 0)
    tied = np.union1d(ties, ties + 1)
    among = order[tied]
    ranks = [column[among] for column in (rows["bid"], rows["mid"], rows["tag"], key)]
    order[tied] = among[np.lexsort(ranks)]
    return take(rows, order)


def next_mids(rows: Rows, next_dates: np.ndarray, later: Rows) -> np.ndarray:
    """Each contract's mid on its `next_dates` among `later`, which is in order; else NaN."""
    found = np.full(len(next_dates), np.nan)
    asking = np.flatnonzero(~np.isnat(next_dates))
    step = (next_dates[asking] - rows["date"][asking]).view(np.int64)
    key = rows["key"][asking] + (step << _DATE_SHIFT) - (step << _LIFE_SHIFT)
    at = np.searchsorted(later["key"], key)
    while len(asking):  # one round for each contract that shares a key
        there = np.flatnonzero(at < len(later["key"]))
        there = there[later["key"][at[there]] == key[there]]
        asking, key, at = asking[there], key[there], at[there]
        same = later["tag"][at] == rows["tag"][asking]
        found[asking[same]] = later["mid"][at[same]]
        asking, key, at = asking[~same], key[~same], at[~same] + 1
    return found
