"""Puts each month's quotes to the rules for impossible data, and records what they find."""

import numpy as np

from skinns_cli.market.closes import CloseCheck
from skinns_cli.market.contracts import LONGEST_CLOSURE
from skinns_cli.market.curves import Curves
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.implied import StrikePairs, daily_deviation
from skinns_cli.market.outliers import REASONS, Outliers, QuoteScreen
from skinns_cli.market.quotes import Floats
from skinns_cli.market.reading.chains import Rows
from skinns_cli.market.set_aside import SetAside
from skinns_cli.market.settings import Filters


class Screening:
    """Is shown the months in order. `volatility` is each day's, as its options imply it."""

    def __init__(self, filters: Filters, record: SetAside) -> None:
        self._filters, self._record = filters, record
        self.closes = CloseCheck()
        self.volatility = Curves(np.empty(0, "M8[D]"), np.empty(0), np.empty(0), 0)

    def screen(self, rows: Rows, other: Rows, is_put: bool) -> None:
        """Adds `outlier`: 0 for a sound quote, or else one more than its place in REASONS."""
        screen, pairs, volatility = _screen_of(rows, is_put)
        dates = screen.index.dates
        self.volatility = self.volatility.extended(dates, np.zeros(len(dates)), volatility)
        self.closes.add(rows, other, screen.index, screen.sign, pairs, screen.deviation)
        rows["outlier"] = np.zeros(len(rows["key"]), np.int8)
        for found in screen.outliers():
            days = rows["days"][found.rows]
            # Any other maturity is neither kept nor needed as a next-day price.
            needed = (days > self._filters.min_days - LONGEST_CLOSURE) & (
                days < self._filters.max_days
            )
            found = Outliers(found.reason, found.rows[needed], found.expected[needed])
            rows["outlier"][found.rows] = REASONS.index(found.reason) + 1
            self._name(rows, found, "put" if is_put else "call")

    @staticmethod
    def believed_mids(rows: Rows) -> Floats:
        """The mids of screened rows, with NaN for the outliers."""
        return (
            np.where(rows["outlier"], np.nan, rows["mid"]) if rows["outlier"].any() else rows["mid"]
        )

    @staticmethod
    def mids_unrecorded(rows: Rows, is_put: bool) -> Floats:
        """As `believed_mids`, for the side that is not studied."""
        mid = rows["mid"].copy()
        for found in _screen_of(rows, is_put)[0].outliers():
            mid[found.rows] = np.nan
        return mid

    def _name(self, rows: Rows, found: Outliers, side: str) -> None:
        for at, expected in zip(found.rows, found.expected, strict=True):
            if not rows["bid"][at] > rows["ask"][at]:  # which is counted as crossed
                norm = "the bound is" if found.reason == REASONS[0] else "its neighbours suggest"
                instead = "" if np.isnan(expected) else f", and {norm} {expected:.2f}"
                what = (
                    f"the {side} of strike {rows['strike'][at]:g} expiring {rows['expiry'][at]} "
                    f"costs {rows['mid'][at]:g}{instead}"
                )
                self._record.add(rows["date"][at], found.reason, what, is_quote=True)


def _screen_of(rows: Rows, is_put: bool) -> tuple[QuoteScreen, StrikePairs, Floats]:
    index, sign = DayIndex.of(rows["date"]), -1 if is_put else 1
    pairs = StrikePairs.of(rows, index, sign)
    volatility = pairs.daily_volatility(len(index.dates))
    return QuoteScreen(rows, index, sign, daily_deviation(volatility)), pairs, volatility
