"""Joining thin months, so that each step of the cleaning has enough rows to be worth its cost."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skinns_cli.market.reading.chains import year_of
from skinns_cli.market.rows import Rows, joined, take
from skinns_cli.market.settings import Side

PERIOD_ROWS = 30_000


class Period(NamedTuple):
    """The ordered calls and puts of a month, or of several in one year."""

    month: np.datetime64  # the first
    sides: dict[Side, Rows]


def merged(sides: list[Rows]) -> Rows:
    """The sides' rows in order of date, maturity and strike, with each call before its put."""
    rows = joined(sides)
    return rows if len(sides) == 1 else take(rows, np.argsort(rows["key"], kind="stable"))


def gathered(months: Iterator[Period]) -> Iterator[Period]:
    """Thin months of one year, joined until they have `PERIOD_ROWS`."""
    pending: list[Period] = []
    for period in months:
        if pending and year_of(period.month) != year_of(pending[0].month):
            yield _as_one(pending)
            pending = []
        pending.append(period)
        if sum(len(rows["key"]) for one in pending for rows in one.sides.values()) >= PERIOD_ROWS:
            yield _as_one(pending)
            pending = []
    if pending:
        yield _as_one(pending)


def _as_one(periods: list[Period]) -> Period:
    first = periods[0]
    sides = {side: joined([period.sides[side] for period in periods]) for side in first.sides}
    return Period(first.month, sides)
