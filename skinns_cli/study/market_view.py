"""The panel cut by time, so that a model is handed only what it may know."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from skinns_cli.market.panel import Panel
from skinns_cli.market.parity import puts_as_calls
from skinns_cli.market.quotes import Quotes
from skinns_cli.market.thinning import day_rows, thinned
from skinns_cli.models.base import DailySeries, History, Needs, Snapshot, prices_of
from skinns_cli.study.schedule import BLOCK_SIZE, HORIZONS, Window
from skinns_cli.study.scoring import ScoredMonth


class MarketView:
    """Reads months as they are needed, and keeps the latest for the windows that share them."""

    def __init__(self, panel: Path) -> None:
        self._panel = Panel(panel)
        self._months: dict[np.datetime64, Quotes] = {}
        self._thinned: dict[np.datetime64, Quotes] = {}  # small enough to keep them all
        self.scored_month = lru_cache(BLOCK_SIZE + len(HORIZONS))(self._scored_month)
        self.shared: dict[type, Any] = {}  # the models' own caches, for `Context.shared`

    def month(self, month: np.datetime64) -> Quotes:
        """As the models see it: all of the fitted side, to which a panel of both is converted."""
        if month not in self._months:
            self._months[month] = self._read(month)
        return self._months[month]

    def keep_only(self, first: np.datetime64, last: np.datetime64) -> None:
        self._months = {m: quotes for m, quotes in self._months.items() if first <= m <= last}

    def history(self, window: Window, needs: Needs) -> History:
        """The window's own months whole, or a model's choice of months with large days thinned."""
        months = needs.history_months
        first = window.first_month if months is None else window.last_month - (months - 1)
        read = self.month if months is None else self._thinned_month
        parts = [read(month) for month in np.arange(first, window.last_month + 1)]
        start, end = window.training_days[0], window.training_days[1] + 1
        if window.span:
            parts[-1] = parts[-1][parts[-1].date < end]
            parts[0] = parts[0][parts[0].date >= start] if months is None else parts[0]
        # The last day with quotes may lie in the month before, if a span ends on a holiday.
        quotes = Quotes.join([*parts[:-2], *(_known_before(part, end) for part in parts[-2:])])
        series = {name: self._series(name).before(end) for name in needs.series}
        return History(window.number, quotes, series)

    def has_quotes(self, window: Window) -> bool:
        """Whether any quote lies in the window's training days."""
        first, last = window.training_days
        dates = (self.month(m).date for m in np.arange(window.first_month, window.last_month + 1))
        return any(((date >= first) & (date <= last)).any() for date in dates)

    def days(self, month: np.datetime64, needs: Needs) -> Iterator[tuple[slice, Snapshot]]:
        """The rows of each day of `month`, and what a model with these needs may know then."""
        past, quotes = self._days_before(month, needs), self.month(month)
        for rows in day_rows(quotes):
            today = quotes[rows]
            snapshot = self._snapshot(today.date[0], today.spot[0], past, needs)
            mid = prices_of(today) if needs.information == "today" else None
            yield rows, replace(snapshot, mid=mid)
            past.append(today)

    def unquoted_day(self, date: np.datetime64, spot: float, needs: Needs) -> Snapshot:
        """What a model may know on a day that the panel lacks, such as the one after its last."""
        past = self._days_before(date.astype("M8[M]"), needs)
        quotes = self.month(date.astype("M8[M]"))
        past += [quotes[rows] for rows in day_rows(quotes) if quotes.date[rows.start] < date]
        return self._snapshot(date, spot, past, needs)

    @property
    def last_date(self) -> np.datetime64:
        return np.datetime64(self._panel.summary.last_date)

    def _days_before(self, month: np.datetime64, needs: Needs) -> list[Quotes]:
        past: list[Quotes] = []
        first = np.datetime64(self._panel.summary.first_date, "M")
        while len(past) < needs.lookback_days and month > first:
            month = month - 1
            quotes = self.month(month)
            past = [quotes[rows] for rows in day_rows(quotes)] + past
        return past

    def _snapshot(
        self, date: np.datetime64, spot: float, past: list[Quotes], needs: Needs
    ) -> Snapshot:
        end = date + 1 if needs.information == "today" else date
        recent = past[max(len(past) - needs.lookback_days, 0) :]
        recent[-1:] = [_known_before(day, end) for day in recent[-1:]]
        series = {
            name: self._series(name).before(date + 1 if name == "closes" else end)
            for name in needs.series
        }
        return Snapshot(date, spot, recent, series, None)

    def _scored_month(self, month: np.datetime64) -> ScoredMonth:
        summary = self._panel.summary
        quoted = self._panel.month(month) if summary.has_both_sides else self.month(month)
        is_put = self._panel.is_put(month)
        return ScoredMonth(quoted, summary.fitted_side, is_put, summary.holding_days)

    def _read(self, month: np.datetime64) -> Quotes:
        quotes = self._panel.month(month)
        if self._panel.summary.has_both_sides:
            return puts_as_calls(quotes, self._panel.is_put(month))
        return quotes

    def _thinned_month(self, month: np.datetime64) -> Quotes:
        if month not in self._thinned:
            self._thinned[month] = thinned(self._months.get(month) or self._read(month))
        return self._thinned[month]

    def _series(self, name: str) -> DailySeries:
        return DailySeries(*self._panel.series(name))


def _known_before(quotes: Quotes, end: np.datetime64) -> Quotes:
    """Without the next-day values that fall on `end` or later."""
    known = quotes.next_days < (end - quotes.date).astype(float)
    blanked = ("next_mid", "next_spot", "next_days")
    return replace(
        quotes, **{name: np.where(known, getattr(quotes, name), np.nan) for name in blanked}
    )
