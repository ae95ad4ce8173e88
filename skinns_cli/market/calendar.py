"""The days on which the exchange is open."""

from functools import cache

import exchange_calendars
import numpy as np
from numpy.typing import NDArray


def trading_days(first: str | np.datetime64, last: str | np.datetime64) -> NDArray[np.datetime64]:
    """New York's sessions from `first` to `last` inclusive, as sorted datetime64[D]."""
    start, end = np.datetime64(first).astype("M8[D]"), np.datetime64(last).astype("M8[D]")
    if end < start:
        return np.array([], dtype="M8[D]")
    days = _sessions(str(start.astype("M8[Y]")), str(end.astype("M8[Y]")))
    return days[(days >= start) & (days <= end)]


@cache
def _sessions(first_year: str, last_year: str) -> NDArray[np.datetime64]:
    # Without explicit limits the library covers twenty years back from today.
    calendar = exchange_calendars.get_calendar(
        "XNYS", start=f"{first_year}-01-01", end=f"{last_year}-12-31"
    )
    return calendar.sessions.to_numpy().astype("M8[D]")
