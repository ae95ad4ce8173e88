"""The days on which the New York Stock Exchange is open."""

from functools import cache

import numpy as np
from exchange_calendars.exchange_calendar_xnys import XNYSExchangeCalendar
from numpy.typing import NDArray


def trading_days(first: str | np.datetime64, last: str | np.datetime64) -> NDArray[np.datetime64]:
    """New York's sessions from `first` to `last` inclusive, as sorted datetime64[D]."""
    start, end = np.datetime64(first).astype("M8[D]"), np.datetime64(last).astype("M8[D]")
    if end < start:
        return np.array([], dtype="M8[D]")
    days = _sessions(str(start.astype("M8[Y]")), str(end.astype("M8[Y]")))
    return days[np.searchsorted(days, start) : np.searchsorted(days, end, side="right")].copy()


class _Holidays(XNYSExchangeCalendar):
    """The exchange's rules, without the table of opening hours that takes most of the time."""

    def __init__(self) -> None:
        pass


@cache
def _sessions(first_year: str, last_year: str) -> NDArray[np.datetime64]:
    first, last, rules = f"{first_year}-01-01", f"{last_year}-12-31", _Holidays()
    holidays = [*rules.regular_holidays.holidays(first, last), *rules.adhoc_holidays]
    days = np.arange(np.datetime64(first), np.datetime64(last) + 1)
    return days[np.is_busday(days, holidays=[str(day)[:10] for day in holidays])]
