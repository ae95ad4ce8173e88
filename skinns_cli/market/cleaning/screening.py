"""Applying the rules for impossible data to each month's quotes, and recording the findings."""

import numpy as np

from skinns_cli.market.cleaning.closes import CloseCheck
from skinns_cli.market.cleaning.implied import StrikePairs, daily_deviation
from skinns_cli.market.cleaning.outliers import REASONS, Outliers, QuoteScreen
from skinns_cli.market.cleaning.set_aside import SetAside
from skinns_cli.market.contracts import LONGEST_CLOSURE
from skinns_cli.market.curves import Curves
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.quotes import Floats
from skinns_cli.market.rows import Rows
from skinns_cli.market.settings import DataSettings, Side


class Screening:
    """Takes the months in order. `volatility` is each day's, as its options imply it."""

    def __init__(self, settings: DataSettings, record: SetAside) -> None:
        self._settings, self._record = settings, record
        self.closes = CloseCheck()
        self.volatility = Curves(np.empty(0, "M8[D]"), np.empty(0), np.empty(0), 0)

    def screen(self, sides: dict[Side, Rows], side: Side) -> None:
        """Adds `outlier` to one side: 0 if sound, or else one more than the place in REASONS.

        It is -1 for an outlier whose maturity is neither kept nor needed as a next-day price.
        """
        screen, pairs, volatility = _screen_of(rows := sides[side], side)
        index = screen.index
        if side == self._settings.studied[0]:
            self.volatility = self.volatility.extended(
                index.dates, np.zeros_like(volatility), volatility
            )
            other = sides["put" if side == "call" else "call"]
            self.closes.add(rows, other, index, screen.sign, pairs, screen.deviation)
        rows["outlier"], filters = np.zeros(len(rows["key"]), np.int8), self._settings.filters
        for found in screen.outliers():
            days = rows["days"][found.rows]
            needed = (days > filters.min_days - LONGEST_CLOSURE) & (days < filters.max_days)
            rows["outlier"][found.rows] = -1
            found = Outliers(found.reason, found.rows[needed], found.expected[needed])
            rows["outlier"][found.rows] = REASONS.index(found.reason) + 1
            if side in self._settings.studied:
                self._name(rows, found, side)

    def _name(self, rows: Rows, found: Outliers, side: Side) -> None:
        for at, expected in zip(found.rows, found.expected, strict=True):
            if not rows["bid"][at] > rows["ask"][at]:  # which is counted as crossed
                norm = "the bound is" if found.reason == REASONS[0] else "its neighbours suggest"
                instead = "" if np.isnan(expected) else f", and {norm} {expected:.2f}"
                what = (
                    f"the {side} of strike {rows['strike'][at]:g} expiring {rows['expiry'][at]} "
                    f"costs {rows['mid'][at]:g}{instead}"
                )
                self._record.add(rows["date"][at], found.reason, what, is_quote=True)


def _screen_of(rows: Rows, side: Side) -> tuple[QuoteScreen, StrikePairs, Floats]:
    """The rules for these rows, with the pairs and the daily volatility that they rest on."""
    index, sign = DayIndex.of(rows["date"]), 1 if side == "call" else -1
    pairs = StrikePairs.of(rows, index, sign)
    volatility = pairs.daily_volatility(len(index.dates))
    return QuoteScreen(rows, index, sign, daily_deviation(volatility)), pairs, volatility


def is_outlier(rows: Rows, side: Side) -> np.ndarray:
    """[rows]: whether each of one side's ordered quotes is impossible. Nothing is recorded."""
    found = [outliers.rows for outliers in _screen_of(rows, side)[0].outliers()]
    return np.isin(np.arange(len(rows["mid"])), np.concatenate(found))


def believed_mids(rows: Rows) -> Floats:
    """The mids, with NaN for any that screening has found impossible."""
    if "outlier" not in rows or not rows["outlier"].any():
        return rows["mid"]
    return np.where(rows["outlier"], np.nan, rows["mid"])
