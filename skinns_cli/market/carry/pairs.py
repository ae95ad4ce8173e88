"""Calls and puts of one strike, laid out with a row for each date and expiry."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skinns_cli.market.contracts import expiry_ids
from skinns_cli.market.quotes import Floats
from skinns_cli.market.rows import Rows

_USUAL_SPREAD = 0.01  # of the two prices together, where the quotes show none
_SPENT = 0.1  # a time value, as a share of the other side's price
_LONG_DAYS = 50  # before which an error in the spot could pass for that


@dataclass(frozen=True)
class Pairs:
    """Each field is [expiries, pairs], in order of strike. A short row is padded."""

    strike: Floats
    call: Floats
    put: Floats
    noise: Floats  # the spread of the call less the put; infinite in the padding

    @property
    def counts(self) -> np.ndarray:
        return np.isfinite(self.noise).sum(1)

    def __getitem__(self, at: Any) -> "Pairs":
        return Pairs(self.strike[at], self.call[at], self.put[at], self.noise[at])

    def only(self, kept: np.ndarray) -> "Pairs":
        """With no weight on the others."""
        return replace(self, noise=np.where(kept, self.noise, np.inf))


class PairedSides:
    """Every sound pair of two sides, each in order of key. `expiries` describes those with any."""

    def __init__(self, calls: Rows, puts: Rows, chosen: np.ndarray | bool = True) -> None:
        """`chosen` marks the puts to pair."""
        put = np.flatnonzero(chosen & (puts["days"] > 0) & bool(len(calls["key"])))
        call = np.searchsorted(calls["key"][:-1], puts["key"][put])
        matched = (
            (calls["key"][call] == puts["key"][put]) & _is_sound(calls, call) & _is_sound(puts, put)
        )
        call, put = call[matched], put[matched]
        ids = expiry_ids(puts["key"][put])
        self._starts = np.flatnonzero(np.diff(ids, prepend=-1))
        self._counts = np.diff(self._starts, append=len(ids))
        self.expiries = {name: puts[name][put[self._starts]] for name in ("date", "days", "spot")}
        self.expiries["days"] = self.expiries["days"].astype(float)
        self.expiries["id"] = ids[self._starts]
        self._strike = puts["strike"][put]
        self._call, self._put = calls["mid"][call], puts["mid"][put]
        spread = np.hypot(_spreads(calls, call), _spreads(puts, put))
        self._noise = np.where(spread > 0, spread, _USUAL_SPREAD * (self._call + self._put))

    def __len__(self) -> int:
        return len(self._starts)

    def across(self, size: int) -> Pairs:
        """Evenly spaced among each expiry's strikes."""
        counts = self._counts[:, None]
        return self._at(np.arange(size) * np.maximum(counts - 1, size - 1) // (size - 1))

    def around(self, level: Floats, size: int, american: bool = False) -> Pairs:
        """Half on either side of each expiry's `level`, as far as its strikes allow.

        An American option that is as good as exercised says nothing of the forward.
        """
        first = self._count(self._strike < np.repeat(level, self._counts)) - size // 2
        if american:
            spot, days = (np.repeat(self.expiries[name], self._counts) for name in ("spot", "days"))
            value, is_long = spot - self._strike, days >= _LONG_DAYS
            calls = self._count(is_long & (self._call - value < _SPENT * self._put))
            puts = self._count(is_long & (self._put + value < _SPENT * self._call))
            first = np.minimum(np.maximum(first, calls), self._counts - puts - size)
        return self._at(np.minimum(first, self._counts - size).clip(0)[:, None] + np.arange(size))

    def _count(self, marked: np.ndarray) -> np.ndarray:
        return np.add.reduceat(marked, self._starts, dtype=int)

    def _at(self, places: np.ndarray) -> Pairs:
        last = self._counts[:, None] - 1
        at = self._starts[:, None] + np.minimum(places, last)
        pairs = Pairs(self._strike[at], self._call[at], self._put[at], self._noise[at])
        return pairs.only(places <= last)


def _is_sound(rows: Rows, at: np.ndarray) -> np.ndarray:
    return (rows["mid"][at] > 0) & ~(rows["bid"][at] > rows["ask"][at])


def _spreads(rows: Rows, at: np.ndarray) -> Floats:
    return rows["ask"][at] - rows["bid"][at]


def row_medians(values: Floats, weights: np.ndarray) -> Floats:
    """[rows]: the weighted median along the last axis."""
    order, rows = values.argsort(1), np.arange(len(values))
    reached = weights[rows[:, None], order].cumsum(1)
    return values[rows, order[rows, (reached >= reached[:, -1:] / 2).argmax(1)]]


def robust_weights(misses: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """The inverse variance of each pair, fading to zero for a stale one, and each row's scale.

    The scale is the usual miss in units of `noise`, since mids are far better than their spreads.
    """
    sizes = np.abs(misses) / noise
    scale = np.maximum(1.5 * row_medians(sizes, np.isfinite(noise)), 0.1)
    # Tukey's biweight, at its usual efficiency of 95%.
    return (1 - (sizes / (4.685 * scale[:, None])) ** 2).clip(0) ** 2 / noise**2, scale
