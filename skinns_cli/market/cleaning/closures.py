"""Which dates with quotes were no trading days: weekend copies and holiday snapshots.

New York's calendar only says where to look. The data of that day and of earlier ones decide, so a
market with other holidays, or one that trades on Sundays, keeps its days.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.calendar import sessions_around
from skinns_cli.market.contracts import next_mids
from skinns_cli.market.curves import Curves
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.quotes import Days
from skinns_cli.market.rows import Rows, take

COPIED_SHARE, FEWEST_COMPARED = 0.98, 5
SETTLING = 0.0005  # by which a level taken at the bell may differ from the official close
CLOSURES_KEPT = 4  # of New York's, for each one ignored, in a market that keeps that calendar
_TRADED = "traded"
_KINDS = np.array(["a holiday in New York"] * 5 + ["a Saturday", "a Sunday"])


@dataclass(frozen=True)
class Closures:
    """Tells from the index level whether a New York holiday saw trading. Takes dates in order."""

    official: bool  # whether the closes come from a file of their own
    ledger: Ledger

    def among(self, dates: Days, spot: Curves) -> Iterator[tuple[np.datetime64, str]]:
        """Those of `dates` that saw no trading, each with the evidence in words."""
        earlier, closed = self.ledger.dates(_TRADED), dates[:0]
        # A day alone has nothing to repeat, and the calendar is slow to build.
        for date in dates[~_in_new_york(dates)] if len(spot.dates) > 1 else ():
            dates_before = dates[(dates < date) & ~np.isin(dates, closed)]
            if sign := self._sign_of_closure(date, np.append(earlier, dates_before), spot):
                closed = np.append(closed, date)
                yield date, f"{_kind(date)}, {sign}"
        self.ledger.add(_TRADED, date=dates[~np.isin(dates, closed)])

    def _sign_of_closure(self, date: np.datetime64, traded: Days, spot: Curves) -> str | None:
        at = np.searchsorted(spot.dates, date)
        if date not in spot.dates[at : at + 1]:
            return "with no index close"
        move = abs(spot.values[at] / spot.values[at - 1] - 1) if at else np.inf
        if move == 0:
            return "with the previous close"
        if self.official:
            return None
        kind = str(_kind(date))
        open_anyway = np.count_nonzero((_kind(traded) == kind) & ~_in_new_york(traded))
        if move < SETTLING and not open_anyway:
            return f"with the index within {SETTLING:.2%} of its previous level"
        if _closures_kept(traded, kind) >= CLOSURES_KEPT * (open_anyway + 1):
            return "in a market that has kept New York's calendar"
        return None


@dataclass
class Copies:
    """Finds the days on which contracts cost the same as the day before. Takes months in order."""

    _last_day: Rows | None = None

    def among(self, rows: Rows) -> Days:
        """`rows` are one side's, in order."""
        index = DayIndex.of(rows["date"])
        if not len(index.dates):
            return index.dates
        at, day = index.sample
        sample = {name: rows[name][at] for name in ("date", "key", "tag", "mid")}
        before = np.append(np.datetime64("NaT", "D"), index.dates[:-1])
        earlier = next_mids(sample, before[day], rows)
        if self._last_day:
            first = take(sample, slice(np.searchsorted(day, 1)))
            dates = np.full(len(first["key"]), self._last_day["date"][0])
            earlier[: len(dates)] = next_mids(first, dates, self._last_day)
        self._last_day = {name: rows[name][index.starts[-1] :].copy() for name in sample}
        telling = earlier > 1e-3 * rows["spot"][at]  # a worthless option costs the same every day
        compared, same = (
            np.bincount(day, counted, len(index.dates))
            for counted in (telling, telling & (earlier == sample["mid"]))
        )
        return index.dates[(compared >= FEWEST_COMPARED) & (same >= COPIED_SHARE * compared)]


def without_closures(series: Curves, closed: Days, traded: Days) -> Curves:
    """Less the `closed` dates, and less the values repeated on days when New York was shut."""
    copied = np.diff(series.values, prepend=np.nan) == 0
    copied[copied] = ~_in_new_york(series.dates[copied]) & ~np.isin(series.dates[copied], traded)
    return series.where(~copied & ~np.isin(series.dates, closed))


def _in_new_york(dates: Days) -> np.ndarray:
    if not len(dates):
        return np.zeros(0, bool)
    sessions = sessions_around(dates)
    return sessions[np.searchsorted(sessions, dates).clip(max=len(sessions) - 1)] == dates


def _kind(dates: Days | np.datetime64) -> np.ndarray:
    return _KINDS[(dates.astype(int) + 3) % 7]  # 1970 began on a Thursday


def _closures_kept(seen: Days, kind: str) -> int:
    """New York's days off of this kind that have no quotes, between two sessions that have."""
    if len(seen) < 2:
        return 0
    days, sessions = np.arange(seen[0], seen[-1]), sessions_around(seen)
    off = days[(_kind(days) == kind) & ~_in_new_york(days) & ~np.isin(days, seen)]
    after = np.searchsorted(sessions, off).clip(max=len(sessions) - 1)
    return int(np.sum(np.isin(sessions[after - 1], seen) & np.isin(sessions[after], seen)))
