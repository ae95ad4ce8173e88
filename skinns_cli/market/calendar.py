"""The days on which the New York Stock Exchange is open."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

SATURDAY, WEDNESDAY = 2, 6  # days since 1970, modulo 7


def trading_days(first: str | np.datetime64, last: str | np.datetime64) -> NDArray[np.datetime64]:
    """New York's sessions from `first` to `last` inclusive, as sorted datetime64[D]."""
    start, end = np.datetime64(first).astype("M8[D]"), np.datetime64(last).astype("M8[D]")
    if end < start:
        return np.array([], dtype="M8[D]")
    days = _sessions(str(start.astype("M8[Y]")), str(end.astype("M8[Y]")))
    return days[np.searchsorted(days, start) : np.searchsorted(days, end, side="right")].copy()


def months_between(first: np.datetime64, last: np.datetime64) -> np.ndarray:
    """The months of both days, and those between."""
    return np.arange(first.astype("M8[M]"), last.astype("M8[M]") + 1)


def sessions_around(dates: np.ndarray) -> np.ndarray:
    """Trading days from before the first of `dates` to the last, or later."""
    # The calendar is slow to build, so every call on a usual sample asks for the same years.
    first = min(dates.min() - 14, np.datetime64("1995-01-01"))
    return trading_days(first, max(dates.max(), np.datetime64("2030-12-31")))


def settlement_dates(expiries: np.ndarray) -> np.ndarray:
    """A Saturday expiry settles on the last trading day before it."""
    saturday = (expiries.view(np.int64) % 7 == SATURDAY) & ~np.isnat(expiries)
    if not saturday.any():
        return expiries
    listed = expiries[saturday]
    first = listed.min()
    days = np.arange(first, listed.max() + 1)
    sessions = sessions_around(days)
    settled = expiries.copy()
    settled[saturday] = sessions[np.searchsorted(sessions, days) - 1][(listed - first).view(int)]
    return settled


@cache
def _sessions(first_year: str, last_year: str) -> NDArray[np.datetime64]:
    # The package loads every exchange, and most books never ask for a holiday.
    from exchange_calendars.exchange_calendar_xnys import XNYSExchangeCalendar

    # The rules alone, without the table of opening hours that takes most of the time.
    rules = XNYSExchangeCalendar.__new__(XNYSExchangeCalendar)
    first, last = f"{first_year}-01-01", f"{last_year}-12-31"
    holidays = [*rules.regular_holidays.holidays(first, last), *rules.adhoc_holidays]
    days = np.arange(np.datetime64(first), np.datetime64(last) + 1)
    return days[np.is_busday(days, holidays=[str(day)[:10] for day in holidays])]
