"""Joining thin months, so that each step of the cleaning has enough rows to be worth its cost."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from skinns_cli.market.rows import Rows, joined, take
from skinns_cli.market.settings import Side

PERIOD_ROWS = 30_000


class Period(NamedTuple):
    """The ordered calls and puts of some consecutive days."""

    sides: dict[Side, Rows]

    @property
    def size(self) -> int:
        return sum(len(rows["key"]) for rows in self.sides.values())

    @property
    def span(self) -> tuple[np.datetime64, np.datetime64]:
        """The first and the last date."""
        dates = [rows["date"] for rows in self.sides.values() if len(rows["key"])]
        return min(one[0] for one in dates), max(one[-1] for one in dates)

    def split(self, date: np.datetime64) -> tuple["Period", "Period"]:
        """The days before `date`, and the others."""
        before, after = {}, {}
        for side, rows in self.sides.items():
            at = np.searchsorted(rows["date"], date)
            before[side], after[side] = take(rows, slice(at)), take(rows, slice(at, None))
        return Period(before), Period(after)


def merged(sides: list[Rows]) -> Rows:
    """The sides' rows in order of date, maturity and strike, with each call before its put."""
    rows = joined(sides)
    return rows if len(sides) == 1 else take(rows, np.argsort(rows["key"], kind="stable"))


def gathered(months: Iterable[Period]) -> Iterator[Period]:
    """Thin months, joined until they have `PERIOD_ROWS`."""
    pending: list[Period] = []
    for period in (month for month in months if month.size):
        pending.append(period)
        if sum(one.size for one in pending) >= PERIOD_ROWS:
            yield _as_one(pending)
            pending = []
    if pending:
        yield _as_one(pending)


def _as_one(periods: list[Period]) -> Period:
    return Period({side: joined([one.sides[side] for one in periods]) for side in periods[0].sides})
