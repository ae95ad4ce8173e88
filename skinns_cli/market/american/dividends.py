"""Cash dividends as each day could foresee them.

They are held as `Curves`: for each date, the days to each ex-date ahead and the amount.
"""

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR, FOREVER, Curves
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.rows import Rows

HORIZON = 1200  # days, beyond the longest listed expiry
_RECENT = 5  # dividends, from which the next are projected
_OVERDUE = 1.5  # usual waits, after which a company is taken to have stopped paying
_SHORTEST_WAIT = 5  # days; payments any closer together are no schedule
_OPEN = 0.27  # of a day: the stock drops at the open, and an option expires at the close


def foreseen(paid: Rows, dates: Days, factors: Curves | None = None) -> Curves:
    """From a table of `ex_date`, `amount` and `declared`, in order, for these ordered dates.

    A dividend counts from the day it is declared, or always if that is not given. Beyond the last
    one known, the usual amount repeats at the usual interval. `factors` adjust for splits.
    """
    curves, factors = [], factors if factors and len(factors.dates) else Curves.constant(1.0)
    on_ex_dates, on_dates = (
        factors.at(np.maximum(d, factors.dates[0])) for d in (paid["ex_date"], dates)
    )
    for date, factor in zip(dates, on_dates, strict=True):
        known = ~(paid["declared"] > date) | (paid["ex_date"] <= date)
        amounts = (paid["amount"] * on_ex_dates / factor)[known]  # for one of that day's shares
        days, amounts = _projected((paid["ex_date"][known] - date).astype(float), amounts)
        ahead = (days > 0) & (days < HORIZON)
        # The first point marks the date as known, even if no dividend is to come.
        curves.append(np.array([np.append(0, days[ahead]), np.append(0, amounts[ahead])]))
    days, amounts = np.hstack([np.empty((2, 0)), *curves])
    return Curves(dates.repeat([curve.shape[1] for curve in curves]), days, amounts, FOREVER)


def _projected(days: Floats, amounts: Floats) -> tuple[Floats, Floats]:
    if len(days) < 2:
        return days, amounts
    wait, usual = np.rint(np.median(np.diff(days[-_RECENT:]))), np.median(amounts[-_RECENT:])
    if wait < _SHORTEST_WAIT or days[-1] + _OVERDUE * wait < 0:
        return days, amounts
    later = np.arange(days[-1] + wait, HORIZON, wait)
    later = later.clip(1)  # one that is late is still to come
    amount = amounts[-1] if amounts[-1] < 2 * usual else usual
    return np.append(days, later), np.append(amounts, np.full(len(later), amount))


def before_expiry(cash: Curves, dates: Days, maturity: Floats) -> tuple[Floats, Floats]:
    """[options, dividends]: the years to each ex-date and its amount, which is zero for none.

    A date without a curve, such as a book's after the last quote, takes the latest.
    """
    ends = np.searchsorted(cash.dates, dates, side="right").clip(1)
    known_on = cash.dates[ends - 1]
    starts, ends = (np.searchsorted(cash.dates, known_on, side) for side in ("left", "right"))
    at = starts[:, None] + np.arange(1, (ends - starts).max(initial=1))
    listed, at = at < ends[:, None], at.clip(max=len(cash.dates) - 1)
    age = np.where(np.isnat(dates), 0, (dates - known_on).astype(float))
    days, life = cash.days[at] - age[:, None], maturity[:, None] * DAYS_A_YEAR
    counts = listed & (days > 0) & (days <= np.rint(life))
    years = np.minimum(days, life - _OPEN).clip(0) / DAYS_A_YEAR
    used = counts.any(0)
    return (years * counts)[:, used], (cash.values[at] * counts)[:, used]


def yields_of(cash: Curves, dates: Days, maturity: Floats, spot: Floats, rate: Floats) -> Floats:
    """The continuous yields that give the same forwards as the cash dividends."""
    years, amounts = before_expiry(cash, dates, maturity)
    share = (amounts * np.exp(-rate[:, None] * years)).sum(1) / spot
    return -np.log1p(-share.clip(max=0.9)) / np.where(maturity > 0, maturity, 1)
