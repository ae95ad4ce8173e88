"""Which rows are the same contract: settlement dates, duplicates and the next day's price."""

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.calendar import trading_days
from skinns_cli.market.curves import runs
from skinns_cli.market.reading.layouts import Origin
from skinns_cli.market.reading.snapshots import refuse_snapshots
from skinns_cli.market.rows import Rows, take
from skinns_cli.market.settlement import is_monthly

SATURDAY = 2  # days since 1970, modulo 7
LONGEST_CLOSURE = 7  # calendar days, after 11 September 2001
HIGHEST_STRIKE = 1e6
FIRST_TWINS = np.datetime64("2011-01-01")  # no PM-settled third Friday was listed before
FEWEST_TWINS = 3
TWIN_GAP = 0.005  # of spot
_DATE_SHIFT, _END_SHIFT = 47, 31
LAST_DAY = 2**16 - 1


def sessions_around(dates: np.ndarray) -> np.ndarray:
    """Trading days from before the first of `dates` to the last, or later."""
    # The calendar is slow to build, so every call on a usual sample asks for the same years.
    first = min(dates.min() - 2 * LONGEST_CLOSURE, np.datetime64("1995-01-01"))
    return trading_days(first, max(dates.max(), np.datetime64("2027-12-31")))


def settlement_dates(expiries: np.ndarray) -> np.ndarray:
    """A Saturday expiry settles on the last trading day before it."""
    saturday = expiries.view(np.int64) % 7 == SATURDAY
    if not saturday.any():
        return expiries
    listed = expiries[saturday]
    sessions = sessions_around(listed)
    settled = expiries.copy()
    settled[saturday] = sessions[np.searchsorted(sessions, listed) - 1]
    return settled


def add_keys(rows: Rows) -> None:
    """Adds `days` to settlement, and a `key` that packs date, maturity, strike and the AM flag."""
    rows["expiry"] = settlement_dates(rows["expiry"])
    date = rows["date"].view(np.int64)
    end = np.clip(rows["expiry"].view(np.int64) - rows["am"], 0, LAST_DAY)
    strike = np.rint(np.fmin(rows["strike"], HIGHEST_STRIKE) * 1000).astype(np.int64)
    rows["key"] = date << _DATE_SHIFT | end << _END_SHIFT | strike << 1 | rows["am"]
    rows["days"] = end - date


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


def duplicates(rows: Rows, origins: list[Origin]) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the later copies of a row, and of unlabelled AM and PM twins.

    Any other contract with two prices on one day is refused.
    """
    repeated = np.zeros(len(rows["key"]), bool)
    repeated[1:] = (rows["key"][1:] == rows["key"][:-1]) & (rows["tag"][1:] == rows["tag"][:-1])
    copies = np.flatnonzero(repeated)
    twinned = np.zeros(len(repeated), bool)
    for chain in runs(rows["key"][copies] >> _END_SHIFT):  # one date and expiry
        later = copies[chain]
        differs = rows["mid"][later] != rows["mid"][later - 1]
        differs |= np.abs(rows["bid"][later] - rows["bid"][later - 1]) > 0
        if differs.any():
            at, are_twins = later[differs][0], _are_twins(rows, later[differs], origins)
            if not are_twins or (chain.start == 0 and _all_repeat(rows, repeated, at)):
                tables = [origins[rows["origin"][row]].table for row in (at - 1, at)]
                refuse_snapshots(tables, rows["date"][at])
            if not are_twins:
                raise _conflict(rows, at, origins)
            # Twins may be quoted alike, but a third row shows that the file repeats itself.
            twins = later[differs] if repeated[later - 1].any() else later
            repeated[twins], twinned[twins] = False, True
    return repeated, np.isin(rows["key"], rows["key"][twinned])


def _all_repeat(rows: Rows, repeated: np.ndarray, at: int) -> bool:
    """Whether row `at`'s day quotes its contracts twice or more on average, as snapshots do."""
    return bool(repeated[rows["date"] == rows["date"][at]].mean() >= 0.5)


def _are_twins(rows: Rows, later: np.ndarray, origins: list[Origin]) -> bool:
    """Whether second quotes on one date and expiry are SPXW beside SPX in a file that hides it.

    Both are listed only for a month's third Friday, over many strikes and at nearly equal prices.
    """
    first = take(rows, later[0])
    gaps = np.abs(rows["mid"][later] - rows["mid"][later - 1])
    return bool(
        not origins[first["origin"]].used & {"optionid", "contract", "symbol", "am_settlement"}
        and first["date"] >= FIRST_TWINS
        and is_monthly(rows["expiry"][later[:1]])[0]
        and len(set(rows["key"][later])) == len(later) >= FEWEST_TWINS
        and (rows["origin"][later] == rows["origin"][later - 1]).all()
        and np.quantile(gaps, 0.9) < TWIN_GAP * first["spot"]
    )


def _conflict(rows: Rows, at: int, origins: list[Origin]) -> UserError:
    labels = dict.fromkeys(origins[rows["origin"][row]].table.label for row in (at - 1, at))
    origin = origins[rows["origin"][at]]
    return UserError(
        f"{' and '.join(labels)}: conflicting duplicates in {origin.price_columns()}. On "
        f"{rows['date'][at]} the option of strike {rows['strike'][at]:g} expiring "
        f"{rows['expiry'][at]} has two quotes, with mids {rows['mid'][at - 1]:g} and "
        f"{rows['mid'][at]:g}. If they are different contracts, download `optionid` and "
        "`am_settlement` too, or set data.columns.contract; otherwise remove the wrong row."
    )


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
