"""Which rows are the same contract: settlement dates, duplicates and the next day's price."""

from typing import Any

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.calendar import trading_days
from skinns_cli.market.reading.chains import Origin, Rows

SATURDAY = 2  # days since 1970, modulo 7
LONGEST_CLOSURE = 7  # calendar days, after 11 September 2001
HIGHEST_STRIKE = 1e6
_DATE_SHIFT, _END_SHIFT = 47, 31
LAST_DAY = 2**16 - 1


def take(rows: Rows, chosen: Any) -> Rows:
    if isinstance(chosen, np.ndarray) and chosen.dtype == bool:
        if chosen.all():
            return rows
        chosen = np.flatnonzero(chosen)
    return {name: column[chosen] for name, column in rows.items()}


def settlement_dates(expiries: np.ndarray) -> np.ndarray:
    """A Saturday expiry settles on the last trading day before it."""
    saturday = expiries.view(np.int64) % 7 == SATURDAY
    if not saturday.any():
        return expiries
    listed = expiries[saturday]
    # The calendar is slow to build, so every month of a usual sample asks for the same years.
    first = min(listed.min() - 2 * LONGEST_CLOSURE, np.datetime64("1990-01-01"))
    sessions = trading_days(first, max(listed.max(), np.datetime64("2030-01-01")))
    settled = expiries.copy()
    settled[saturday] = sessions[np.searchsorted(sessions, listed) - 1]
    return settled


def in_order(rows: Rows) -> Rows:
    """Sorted by date, maturity and strike, which are packed with the AM flag into `key`."""
    date = rows["date"].view(np.int64)
    end = np.clip(rows["expiry"].view(np.int64) - rows["am"], 0, LAST_DAY)
    strike = np.rint(rows["strike"] * 1000).astype(np.int64)
    key = date << _DATE_SHIFT | end << _END_SHIFT | strike << 1 | rows["am"]
    order = np.argsort(key, kind="stable")
    ordered = key[order]
    if (ordered[1:] == ordered[:-1]).any():
        order = np.lexsort((rows["tag"], key))
    return take(rows | {"key": key, "days": end - date}, order)


def repeats(rows: Rows, origins: list[Origin]) -> np.ndarray:
    """Marks the later copies of a row. Refuses a contract with two prices on one day."""
    same = np.zeros(len(rows["key"]), bool)
    same[1:] = (rows["key"][1:] == rows["key"][:-1]) & (rows["tag"][1:] == rows["tag"][:-1])
    later = np.flatnonzero(same)
    differs = rows["mid"][later] != rows["mid"][later - 1]
    differs |= np.abs(rows["bid"][later] - rows["bid"][later - 1]) > 0
    if differs.any():
        at = later[differs][0]
        labels = dict.fromkeys(origins[rows["origin"][row]].table.label for row in (at - 1, at))
        raise UserError(
            f"{' and '.join(labels)}: conflicting duplicates. On {rows['date'][at]} the option of "
            f"strike {rows['strike'][at]:g} expiring {rows['expiry'][at]} has two quotes, with mids "
            f"{rows['mid'][at - 1]:g} and {rows['mid'][at]:g}. If they are different contracts, "
            "download `optionid` and `am_settlement` too, or set data.columns.contract; "
            "otherwise remove the wrong row."
        )
    return same


def next_mids(rows: Rows, next_dates: np.ndarray, later: Rows) -> np.ndarray:
    """Each contract's mid on its `next_dates` among `later`, which is in order; else NaN."""
    found = np.full(len(next_dates), np.nan)
    asking = np.flatnonzero(~np.isnat(next_dates))
    step = (next_dates[asking] - rows["date"][asking]).view(np.int64)
    key = rows["key"][asking] + (step << _DATE_SHIFT)
    at = np.searchsorted(later["key"], key)
    while len(asking):  # one round for each contract that shares a key
        there = np.flatnonzero(at < len(later["key"]))
        there = there[later["key"][at[there]] == key[there]]
        asking, key, at = asking[there], key[there], at[there]
        same = later["tag"][at] == rows["tag"][asking]
        found[asking[same]] = later["mid"][at[same]]
        asking, key, at = asking[~same], key[~same], at[~same] + 1
    return found
