"""Running the filter on a model's quotes, with the work shared between windows and models."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import torch

from skinns_cli.common.errors import UserError
from skinns_cli.market.quotes import Floats, Quotes
from skinns_cli.market.thinning import day_rows, spread, thinned
from skinns_cli.models.base import Context, DailySeries, History, Side, Snapshot
from skinns_cli.models.frontier.filter.chain import Chain
from skinns_cli.models.frontier.filter.day import Day
from skinns_cli.models.frontier.filter.kalman import filtered
from skinns_cli.models.frontier.filter.surface import Surface
from skinns_cli.pricing.contracts import Contracts

LOOKBACK_DAYS = 20

# Each is more than a block's histories and test months span.
_DAYS_KEPT, _SURFACES_KEPT, _MONTHS_KEPT = 1500, 512, 256

_T = TypeVar("_T")
DayFunction = Callable[[Surface, Surface, Day], _T]  # of the previous close, the day's, and the day
Join = Callable[[Sequence[_T]], _T]


class SurfaceFilter:
    """Its caches are keyed by a day's whole contents, so they cannot leak a later day."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self._interned = lru_cache(_DAYS_KEPT)(self._new_day)
        self._last = lru_cache(_SURFACES_KEPT)(lambda days: filtered(days)[-1])
        self._month = lru_cache(_MONTHS_KEPT)(_map_last)

    @staticmethod
    def of(context: Context) -> "SurfaceFilter":
        """The one filter that all of a worker's models and windows share, for this side."""
        return context.shared.setdefault(SurfaceFilter, cache(SurfaceFilter))(context.side)

    def closes(self, history: History, holds_gaps: bool = False) -> list[tuple[Day, Surface]]:
        """Each day with its surface. The days' rows, joined, are `thinned(history.quotes)`."""
        days = self._days(history.quotes, history.series["vix"])
        return list(zip(days, filtered(days, holds_gaps), strict=True))

    def by_month(self, history: History, function: DayFunction[_T], join: Join[_T]) -> _T:
        """`function` of each day, joined.

        The filter restarts `LOOKBACK_DAYS` before each month, so windows can share the results.
        """
        days = self._days(history.quotes, history.series["vix"])
        months, start = [], 0
        for _, month in groupby(np.array([day.chain.date for day in days]).astype("M8[M]")):
            count = len(list(month))
            span = days[max(start - LOOKBACK_DAYS, 0) : start + count]
            months.append(self._month(tuple(span), count, function, join))
            start += count
        return join(months)

    def latest(self, snapshot: Snapshot, contracts: Contracts) -> tuple[Surface, Chain]:
        """The last surface that `snapshot` reveals, and `contracts` as a chain of its date."""
        vix, past = snapshot.series["vix"], [day[spread(len(day))] for day in snapshot.past]
        days = self._days(Quotes.join(past), vix) if past else []
        if snapshot.mid is not None:
            table = torch.stack([*contracts, snapshot.mid], dim=1).numpy()
            days.append(self._day(table[spread(len(table))], snapshot.date, snapshot.spot, vix))
        if not days:
            raise UserError(
                f"date is {snapshot.date}, and the panel has no earlier day to take a surface "
                "from. Give a later date."
            )
        return self._last(tuple(days)), Chain(contracts, self._side, snapshot.date)

    def _days(self, quotes: Quotes, vix: DailySeries) -> list[Day]:
        quotes = thinned(quotes)
        columns = (quotes.strike / quotes.spot, quotes.maturity, quotes.rate, quotes.dividend_yield)
        table = np.column_stack([*columns, quotes.mid / quotes.spot])
        return [
            self._day(table[rows], quotes.date[rows.start], quotes.spot[rows.start], vix)
            for rows in day_rows(quotes)
        ]

    def _day(self, table: Floats, date: Any, spot: float, vix: DailySeries) -> Day:
        place = vix.dates.searchsorted(date)
        is_quoted = place < len(vix.dates) and vix.dates[place] == date and vix.values[place] > 0
        return self._interned(table.tobytes(), date, spot, vix.values[place] if is_quoted else None)

    def _new_day(self, table: bytes, date: Any, spot: float, vix: float | None) -> Day:
        *fields, prices = np.frombuffer(table).reshape(-1, len(Contracts._fields) + 1).T.copy()
        chain = Chain(Contracts(*map(torch.from_numpy, fields)), self._side, date)
        return Day(chain, prices, spot, vix or np.nan)


def _map_last(days: Sequence[Day], count: int, function: DayFunction[Any], join: Join[Any]) -> Any:
    """`function` on the last `count` days. The days before them only start the filter."""
    closes, places = filtered(days), range(len(days) - count, len(days))
    return join([function(closes[max(i - 1, 0)], closes[i], days[i]) for i in places])
