"""The panel cut by time, so that a model is handed only what it may know."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from skinns_cli.market.calendar import months_between
from skinns_cli.market.daily import dated
from skinns_cli.market.panel import Panel
from skinns_cli.market.parity import puts_as_calls
from skinns_cli.market.quotes import Quotes
from skinns_cli.market.thinning import day_rows, thinned
from skinns_cli.models.base import DailySeries, History, Needs, Snapshot, prices_of
from skinns_cli.study.scoring.errors import ScoredDay, ScoredMonth, ScoredQuotes
from skinns_cli.study.windows.holdouts import held_out
from skinns_cli.study.windows.schedule import BLOCK_SIZE, quotes_in
from skinns_cli.study.windows.split import HORIZONS, Selector, Split

_DAYS_CACHED = 4 * BLOCK_SIZE  # a block's days, and those that they are scored on
_NO_MONTHS = np.empty(0, "M8[M]")


class MarketView:
    """Reads the panel's files as they are needed, and keeps them for the windows that share them.

    Its quotes are as models see them: all of the fitted side, to which a panel of both is turned.
    """

    def __init__(self, panel: Panel, whole: "MarketView | None" = None) -> None:
        """If the panel is a narrower copy of the `whole`, hold-outs are chosen on that."""
        self.panel, self._whole = panel, whole
        self.shared: dict[type, Any] = {}  # the models' own caches, for `Context.shared`
        self._months: dict[np.datetime64, Quotes] = {}
        self._thinned: dict[np.datetime64, Quotes] = {}  # small enough to keep them all
        self._block, self._block_months = Quotes.empty(), _NO_MONTHS
        self._training = lru_cache(BLOCK_SIZE)(self._training_quotes)
        self._held_out = lru_cache(_DAYS_CACHED)(self._both_sides_of)
        self._scored_day = lru_cache(_DAYS_CACHED)(self._scored)
        self._scored_days = lru_cache(BLOCK_SIZE + len(HORIZONS))(self._scored)

    def month(self, month: np.datetime64) -> Quotes:
        if month not in self._months:
            self._months[month] = self._read(month)
        return self._months[month]

    def keep_only(self, first: np.datetime64, last: np.datetime64) -> None:
        """Hold the months of these days in one block, of which each window is a view."""
        months = months_between(first, last)
        if np.isin(months, self._block_months).all():
            return
        for cache in (self._training, self._scored_day, self._scored_days):
            cache.cache_clear()  # their views would keep the last block alive
        self._block, self._block_months, self._months = Quotes.empty(), _NO_MONTHS, {}
        self._block, self._block_months = Quotes.join([*map(self._read, months)]), months
        self._months = {month: self._in_block(Selector.months(month)) for month in months}

    def selected(self, selector: Selector) -> Quotes:
        quotes = self._days_of(selector)
        return quotes[self._rows(selector)] if selector.holdout else quotes

    def has_quotes(self, selector: Selector) -> bool:
        is_quoted = quotes_in(self.panel, selector) > 0
        return is_quoted and (not selector.holdout or len(self._rows(selector)) > 0)

    def can_split(self, split: Split) -> bool:
        """A hold-out cannot use a day on which it would hide nothing, or everything."""
        return all(map(self.has_quotes, (split.train, *split.tests.values())))

    def history(self, split: Split, needs: Needs) -> History:
        """The training quotes whole, or a model's choice of months with large days thinned."""
        last = split.train.last
        if needs.history_months is None:
            quotes = self._training(split.train)
        else:
            first = split.history_start(needs.history_months)
            quotes = _known_before(_between(self._thinned_month, first, last), last + 1)
        series = {name: self._series(name, last + 1) for name in needs.series}
        return History(split.number, quotes, series)

    def scored(self, selector: Selector) -> ScoredQuotes:
        """The test quotes, each of its own side, with all that models share in scoring them."""
        is_day = selector.first == selector.last
        return (self._scored_day if is_day else self._scored_days)(selector)

    def days(self, selector: Selector, needs: Needs) -> Iterator[tuple[slice, Snapshot]]:
        """The rows of each selected day, and what a model with these needs may know then."""
        past, quotes = self._days_before(selector.first, needs), self.selected(selector)
        for rows in day_rows(quotes):
            today = quotes[rows]
            snapshot = self._snapshot(today.date[0], today.spot[0], past, needs)
            mid = prices_of(today) if needs.information == "today" else None
            yield rows, replace(snapshot, mid=mid)
            past.append(today)

    def unquoted_day(self, date: np.datetime64, spot: float, needs: Needs) -> Snapshot:
        """What a model may know on a day that the panel lacks, such as the one after its last."""
        return self._snapshot(date, spot, self._days_before(date, needs), needs)

    @property
    def last_date(self) -> np.datetime64:
        return np.datetime64(self.panel.summary.last_date)

    def _days_before(self, date: np.datetime64, needs: Needs) -> list[Quotes]:
        earlier = self.panel.dates[self.panel.dates < date]
        recent = earlier[max(len(earlier) - needs.lookback_days, 0) :]
        return [self.selected(Selector(day, day)) for day in recent]

    def _snapshot(
        self, date: np.datetime64, spot: float, past: list[Quotes], needs: Needs
    ) -> Snapshot:
        end = date + 1 if needs.information == "today" else date
        recent = past[max(len(past) - needs.lookback_days, 0) :]
        recent[-1:] = [_known_before(day, end) for day in recent[-1:]]
        series = {
            name: self._series(name, date + 1 if name == "closes" else end) for name in needs.series
        }
        return Snapshot(date, spot, recent, series, None)

    def _training_quotes(self, selector: Selector) -> Quotes:
        return _known_before(self.selected(selector), selector.last + 1)

    def _days_of(self, selector: Selector) -> Quotes:
        if np.isin(months_between(selector.first, selector.last), self._block_months).all():
            return self._in_block(selector)
        return _between(self.month, selector.first, selector.last)

    def _in_block(self, selector: Selector) -> Quotes:
        return self._block[dated(self._block.date, selector.first, selector.last)]

    def _rows(self, selector: Selector) -> np.ndarray:
        """Those of the day's rows that lie on the selector's side of its hold-out."""
        if self._whole is None:
            return self._held_out(selector._replace(hidden=False))[selector.hidden]
        own, whole = self.panel.between(*selector[:2]), self._whole.selected(selector)
        return np.flatnonzero(np.isin(_contract_ids(own), _contract_ids(whole)))

    def _both_sides_of(self, selector: Selector) -> tuple[np.ndarray, np.ndarray]:
        assert selector.holdout
        return held_out(selector.holdout, self.panel.between(selector.first, selector.last))

    def _scored(self, selector: Selector) -> ScoredQuotes:
        summary = self.panel.summary
        if summary.has_both_sides:
            quotes = self.panel.between(selector.first, selector.last)
            quotes = quotes[self._rows(selector)] if selector.holdout else quotes
        else:
            quotes = self.selected(selector)
        kind = ScoredDay if selector.first == selector.last else ScoredMonth
        return kind(
            quotes, summary.fitted_side, quotes.is_put, summary.holding_days, self.panel.exercise
        )

    def _read(self, month: np.datetime64) -> Quotes:
        quotes = self.panel.month(month)
        return puts_as_calls(quotes) if self.panel.summary.has_both_sides else quotes

    def _thinned_month(self, month: np.datetime64) -> Quotes:
        if month not in self._thinned:
            self._thinned[month] = thinned(self._months.get(month) or self._read(month))
        return self._thinned[month]

    def _series(self, name: str, end: np.datetime64) -> DailySeries:
        return DailySeries(*self.panel.series(name, end - 1))


def _between(
    read: Callable[[np.datetime64], Quotes], first: np.datetime64, last: np.datetime64
) -> Quotes:
    months = map(read, months_between(first, last))
    parts = [quotes[dated(quotes.date, first, last)] for quotes in months]
    return parts[0] if len(parts) == 1 else Quotes.join(parts)


def _contract_ids(day: Quotes) -> np.ndarray:
    return day.maturity + 1j * np.where(day.is_put, -day.strike, day.strike)


def _known_before(quotes: Quotes, end: np.datetime64) -> Quotes:
    """Without the next-day values that fall on `end` or later."""
    known = quotes.next_days < (end - quotes.date).astype(float)
    blanks = {"next_mid": np.nan, "next_spot": np.nan, "next_days": np.nan, "next_premium": 0}
    return replace(
        quotes,
        **{name: np.where(known, getattr(quotes, name), blank) for name, blank in blanks.items()},
    )
