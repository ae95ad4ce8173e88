"""Tables with a row for each date and expiry that either side quotes, with pairs or not."""

import numpy as np

from skinns_cli.market.carry.forwards import Forwards
from skinns_cli.market.contracts import expiry_ids
from skinns_cli.market.curves import Curves
from skinns_cli.market.daily import medians
from skinns_cli.market.quotes import Floats
from skinns_cli.market.rows import Rows, joined, take


def expiries_of(calls: Rows, puts: Rows) -> Rows:
    """The `id`, `date`, `days` and `spot` of those with time left, in order."""
    sides = []
    for rows in (calls, puts):
        ids = expiry_ids(rows["key"])
        at = np.flatnonzero((np.diff(ids, prepend=-1) != 0) & (rows["days"] > 0))
        own = {"date": rows["date"][at], "days": rows["days"][at] * 1.0, "spot": rows["spot"][at]}
        sides.append({"id": ids[at]} | own)
    both = joined(sides)
    return take(both, np.unique(both["id"], return_index=True)[1])


def expiry_medians(name: str, calls: Rows, puts: Rows) -> Rows:
    """The `date`, `days` and median `value` of those that have any value in this column."""
    rows = joined([{n: side[n] for n in (name, "key", "date", "days")} for side in (calls, puts)])
    rows = take(rows, ~np.isnan(rows[name]) & (rows["days"] > 0))
    _, first, expiry = np.unique(expiry_ids(rows["key"]), return_index=True, return_inverse=True)
    values = medians(expiry, len(first), rows[name])
    return {"date": rows["date"][first], "days": rows["days"][first], "value": values}


def every_yield(own: Forwards, expiries: Rows, dividends: Curves) -> tuple[Floats, np.ndarray]:
    """Each expiry's yield, and whether its own pairs gave it.

    One without pairs departs from its forward by carry as its neighbours do. That gap is taken in
    the log forward, since most of it is timing, which is the same at any maturity.
    """
    dates, days = expiries["date"], expiries["days"]
    gaps = (own.dividend_yield - np.nan_to_num(dividends.at(own.date, own.days))) * own.days
    gap, given = Curves(own.date, own.days, gaps, 0).at(dates, days), dividends.at(dates, days)
    yields = np.where(np.isnan(gap), given, np.nan_to_num(given) + gap / days)
    paired = np.isin(expiries["id"], own.id)
    yields[paired] = own.dividend_yield
    return yields.round(11), paired
