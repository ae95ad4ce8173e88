"""Applying the rules for impossible data to each month's quotes, and recording the findings."""

from math import isnan

import numpy as np

from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.cleaning.closes import CloseCheck
from skinns_cli.market.cleaning.implied import StrikePairs, daily_deviation
from skinns_cli.market.cleaning.one_side import OneSide
from skinns_cli.market.cleaning.outliers import BEYOND_BOUNDS, REASONS, STALE, Outliers, outliers_of
from skinns_cli.market.cleaning.set_aside import SetAside
from skinns_cli.market.contracts import CHAIN_SHIFT, LONGEST_CLOSURE
from skinns_cli.market.curves import DAYS_A_YEAR, Curves
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.quotes import Days, Floats, Quotes
from skinns_cli.market.rows import Rows, take
from skinns_cli.market.settings import OTHER_SIDE, SIGN, STUDIED, DataSettings, Side

_VOLATILITY = "volatility"


class Screening:
    """Takes the months in order."""

    def __init__(self, settings: DataSettings, ledger: Ledger, record: SetAside) -> None:
        self._settings, self._ledger, self._record = settings, ledger, record
        self.closes = CloseCheck(ledger, by_parity=settings.forward == "parity")

    @property
    def volatility(self) -> Curves:
        """Each day's, as its options imply it."""
        return self._ledger.curves(_VOLATILITY)

    def screen(self, sides: dict[Side, Rows], side: Side) -> list[Outliers]:
        """Adds `outlier` to one side: 0 if sound, or else one more than the place in REASONS.

        It is -1 for an outlier whose maturity is neither kept nor needed as a next-day price.
        """
        rows, filters = sides[side], self._settings.filters
        rows["outlier"] = np.zeros(len(rows["key"]), np.int8)
        if not len(rows["key"]):
            return []
        screen, pairs, volatility = _screen_of(rows, side)
        outliers = [found for found in outliers_of(screen) if len(found.rows)]
        for found in outliers:
            days = rows["days"][found.rows]
            needed = (days > filters.min_days - LONGEST_CLOSURE) & (days < filters.max_days)
            rows["outlier"][found.rows] = np.where(needed, REASONS.index(found.reason) + 1, -1)
        if side == next((s for s in self._settings.studied if len(sides[s]["key"])), None):
            self._ledger.add(_VOLATILITY, date=screen.index.dates, value=volatility)
            other = sides[OTHER_SIDE[side]]
            self.closes.add(rows, other, screen.index, screen.sign, pairs, screen.deviation)
        return outliers

    def name(self, rows: Rows, side: Side, outliers: list[Outliers], bad: Days) -> None:
        """Records the outliers, but for those counted as expired, as crossed or as of a bad day."""
        for found in [] if self._settings.keep_outliers else outliers:
            own = take(rows, found.rows) | {"expected": found.expected}
            is_named = (own["outlier"] > 0) & (own["days"] > 0) & ~(own["bid"] > own["ask"])
            own = take(own, is_named & ~np.isin(own["date"], bad))
            self._record.add_quotes(own["date"], found.reason, _described(own, side, found.reason))


def _described(rows: Rows, side: Side, reason: str) -> list[str]:
    norm = "the bound is" if reason in (BEYOND_BOUNDS, STALE) else "its neighbours suggest"
    columns = (rows["strike"], rows["expiry"], rows["mid"], rows["expected"])
    return [
        f"the {side} of strike {strike:g} expiring {expiry} costs {mid:g}"
        + f", and {norm} {expected:.2f}" * (not isnan(expected))
        for strike, expiry, mid, expected in zip(*map(np.ndarray.tolist, columns), strict=True)
    ]


def _screen_of(rows: Rows, side: Side) -> tuple[OneSide, StrikePairs, Floats]:
    """The rows as the rules take them, with the pairs and the daily volatility behind that."""
    index, sign = DayIndex.of(rows["date"]), SIGN[side]
    pairs = StrikePairs.of(rows, index, sign)
    volatility = pairs.daily_volatility(len(index.dates))
    return OneSide(rows, index, sign, daily_deviation(volatility)), pairs, volatility


def sound(quotes: Quotes) -> np.ndarray:
    """[rows]: which quotes pass the screening when no others are seen. Each day is judged apart.

    They are at their own side's prices, as a panel gives them.
    """
    names = ("date", "strike", "spot", "rate", "dividend_yield", "mid", "bid", "ask")
    rows = {name: getattr(quotes, name) for name in names}
    rows["days"] = quotes.maturity * DAYS_A_YEAR
    is_sound = np.ones(len(quotes), bool)
    for side in STUDIED["both"]:
        if len(at := np.flatnonzero(quotes.is_put == (side == "put"))):
            own = take(rows, at)
            follows = (np.diff(own["days"]) != 0) | (own["date"][1:] != own["date"][:-1])
            own["key"] = np.append(0, follows.cumsum()) << CHAIN_SHIFT
            for found in outliers_of(_screen_of(own, side)[0]):
                is_sound[at[found.rows]] = False
    return is_sound


def believed_mids(rows: Rows, bad: Days | None = None) -> Floats:
    """The mids, with NaN for any that screening has found impossible, and on the `bad` days."""
    doubted = rows.get("outlier", np.False_) != 0
    if bad is not None and len(bad):
        doubted = doubted | np.isin(rows["date"], bad)
    return np.where(doubted, np.nan, rows["mid"]) if doubted.any() else rows["mid"]
