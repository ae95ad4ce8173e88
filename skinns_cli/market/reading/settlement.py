"""Which options settle at the open: by a flag, or by Cboe's specification of their root."""

from collections.abc import Callable

import numpy as np

from skinns_cli.market.calendar import sessions_around
from skinns_cli.market.reading.tables import Table
from skinns_cli.market.reading.values import Labels, whole

_FLAGS = {"1": 1, "am": 1, "true": 1, "yes": 1, "0": 0, "pm": 0, "false": 0, "no": 0, "": -1}

# Their monthly contracts settle in the morning. Their afternoon contracts have roots of their own:
# SPXW, SPXQ, SPXPM, NDXP, RUTW and, since November 2013, XSP.
_MONTHLY_AM = {"SPX", "NDX", "RUT", "DJX", "XSPAM"}
_ALWAYS_AM = {"VIX", "VIXW"}
_FIRST_PM_XSP = np.datetime64("2013-11-05")  # from this day the older contracts were XSPAM

# Before the symbols of 2010 one root could name few strikes, so the S&P 500 had dozens.
OLD_SP500 = {
    *("SPB", "SPL", "SPQ", "SPT", "SPV", "SPZ", "SVP", "SXB", "SXG", "SXM", "SXY", "SXZ"),
    *("SYF", "SYG", "SYU", "SYV", "SYZ", "SZP", "JXA", "JXB", "JXD", "JXE"),
}
_LAST_AM_WEEKLY = np.datetime64("2010-12-03")


def am_flags(table: Table, flags: Labels) -> np.ndarray:
    """The table's `am_settlement` as 1 for AM, 0 for PM and -1 for a blank."""
    decoded = flags.map(lambda text: _FLAGS.get(whole(text).lower(), -2), np.int8)
    if (decoded == -2).any():
        text = flags.distinct[flags.codes[decoded.argmin()]]
        raise table.refusal("am_settlement", f"'{text}' is not 1, 0, AM or PM. Respell it.")
    return decoded


def settles_am(
    roots: Labels, dates: np.ndarray, expiries: np.ndarray, is_sp500: np.ndarray | bool = False
) -> np.ndarray:
    """Whether each contract is AM-settled. `expiries` are as listed, Saturdays included.

    `is_sp500` says that the underlying is known to be that index, whatever the old root.
    """

    def among(names: set[str]) -> np.ndarray:
        return roots.map(lambda root: root.partition(".")[0] in names, bool)

    on_index = among(_MONTHLY_AM)
    if "XSP" in roots.distinct:
        on_index |= among({"XSP"}) & (dates < _FIRST_PM_XSP)
    is_am = among(_ALWAYS_AM)
    if (is_old := dates <= _LAST_AM_WEEKLY).any():
        is_old &= is_sp500 | among({*OLD_SP500, "SPX", "SPXW"})
        on_index |= is_old
        is_am |= is_old & (expiries <= _LAST_AM_WEEKLY) & ~_by_day(_ends_a_quarter, expiries)
    return is_am | on_index & _by_day(is_monthly, expiries) if on_index.any() else is_am


def is_monthly(expiries: np.ndarray) -> np.ndarray:
    """Whether each is a month's third Friday, the Saturday after, or a holiday's Thursday."""
    friday = np.busday_offset(expiries.astype("M8[M]"), 2, "forward", weekmask="Fri")
    sessions = sessions_around(friday)
    is_holiday = sessions.take(np.searchsorted(sessions, friday), mode="clip") != friday
    return (expiries >= friday - is_holiday) & (expiries <= friday + 1)


def _ends_a_quarter(expiries: np.ndarray) -> np.ndarray:
    month = expiries.astype("M8[M]")
    return (month.view(np.int64) % 3 == 2) & (
        expiries >= np.busday_offset(month + 1, -1, "forward")
    )


def _by_day(test: Callable[[np.ndarray], np.ndarray], days: np.ndarray) -> np.ndarray:
    """`test(days)`, computed once for each day of their span. It is false for a missing day."""
    first, last = np.fmin.reduce(days, initial="NaT"), np.fmax.reduce(days, initial="NaT")
    if np.isnat(first):
        return np.zeros(len(days), bool)
    table = np.append(False, test(np.arange(first, last + 1)))
    return table[(days - (first - 1)).view(np.int64).clip(0)]
