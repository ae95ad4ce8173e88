"""Rows of the panel, as the models and the scoring see them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import Any, TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Days = NDArray[np.datetime64]

_T = TypeVar("_T")
_Rest = TypeVarTuple("_Rest")
_OPTIONAL: Any = None
_UNLESS_GIVEN = {"premium": 0.0, "next_premium": 0.0, "is_put": False}


@dataclass(frozen=True, eq=False)
class Quotes:
    """Columns of equal length, sorted by date, maturity and strike. Unknown values are NaN.

    Prices are European: an American option is quoted at its price here plus `premium`. A day's
    expiries are told apart by `maturity`, which need not be a whole number of days.
    """

    date: Days
    expiry: Days
    strike: Floats
    spot: Floats
    maturity: Floats
    rate: Floats
    dividend_yield: Floats
    mid: Floats
    next_mid: Floats = _OPTIONAL  # the same contract on the next observed trading day
    next_spot: Floats = _OPTIONAL
    next_days: Floats = _OPTIONAL  # calendar days until then
    bid: Floats = _OPTIONAL
    ask: Floats = _OPTIONAL
    premium: Floats = _OPTIONAL  # for early exercise
    next_premium: Floats = _OPTIONAL
    is_put: NDArray[np.bool_] = _OPTIONAL  # as quoted, even once turned into a call

    def __post_init__(self) -> None:
        for column in _FIELDS:
            if getattr(self, column.name) is None:
                filled = np.full(np.shape(self.strike), _UNLESS_GIVEN.get(column.name, np.nan))
                object.__setattr__(self, column.name, filled)

    @property
    def forward(self) -> Floats:
        return forward_of(vars(self))

    def __len__(self) -> int:
        return len(self.date)

    def __getitem__(self, rows: slice | np.ndarray) -> "Quotes":
        columns = (getattr(self, column.name) for column in _FIELDS)
        if not isinstance(rows, np.ndarray):
            return Quotes(*(column[rows] for column in columns))
        at = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Quotes(*(column.take(at) for column in columns))

    def shifted(self, today: Floats, next_day: Floats) -> "Quotes":
        """With these amounts added to each row's prices."""
        prices = {name: getattr(self, name) + today for name in ("mid", "bid", "ask")}
        return replace(self, **prices, next_mid=self.next_mid + next_day)

    def as_quoted(self) -> "Quotes":
        """With the premiums for early exercise back in the prices, and zero in their columns."""
        if not self.premium.any() and not self.next_premium.any():
            return self
        none = np.zeros(len(self))
        quoted = self.shifted(self.premium, self.next_premium)
        return replace(quoted, premium=none, next_premium=none)

    @staticmethod
    def join(parts: Sequence["Quotes"]) -> "Quotes":
        return Quotes(*(np.concatenate([getattr(p, c.name) for p in parts]) for c in _FIELDS))

    @staticmethod
    def empty() -> "Quotes":
        return Quotes(np.empty(0, "M8[D]"), np.empty(0, "M8[D]"), *np.empty((6, 0)))


_FIELDS = fields(Quotes)


def forward_of(rows: Mapping[str, Floats]) -> Floats:
    return rows["spot"] * np.exp((rows["rate"] - rows["dividend_yield"]) * rows["maturity"])


def once_for_quotes(function: Callable[[Quotes, *_Rest], _T]) -> Callable[[Quotes, *_Rest], _T]:
    """Keeps each result while its quotes live, so that the models of a window share the work.

    A result must not hold the `Quotes` object itself, or neither would ever be freed.
    """
    results: WeakKeyDictionary[Quotes, dict[tuple[*_Rest], _T]] = WeakKeyDictionary()

    @wraps(function)
    def remembered(quotes: Quotes, *rest: *_Rest) -> _T:
        if rest not in (known := results.setdefault(quotes, {})):
            known[rest] = function(quotes, *rest)
        return known[rest]

    return remembered
