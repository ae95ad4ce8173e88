"""Blocks of contracts that a vendor still lists at their prices from before a split.

They agree with each other, so no rule that compares a quote with the strikes beside it can find
them. But an option out of the money cannot cost more than one that is nearer to it.
"""

import numpy as np

from skinns_cli.market.cleaning.one_side import OneSide
from skinns_cli.market.daily import ranges
from skinns_cli.market.quotes import Floats

_BLOCK = 3  # quotes of an expiry; fewer are left to the rules for single quotes


def stale_blocks(side: OneSide, off: np.ndarray, sound: np.ndarray) -> tuple[np.ndarray, Floats]:
    """The sound rows that are stale, and the most that each could cost.

    `off` are the rows that do not lie on a line with the strikes beside them.
    """
    rows, sign, at = side.rows, side.sign, _in_doubtful_expiries(side, off, sound)
    at = at[sound[at] & (sign * (rows["strike"][at] - rows["spot"][at]) >= 0)][::sign]  # outwards
    if len(at) <= _BLOCK:
        return at[:0], np.empty(0)
    mid = rows["mid"][at]
    bid, ask = np.fmin(rows["bid"][at], mid), np.fmax(rows["ask"][at], mid)
    expiry = np.cumsum(np.diff(side.expiry[at], prepend=-1) != 0)
    # Each quote's ceiling is the least median of three nearer asks, so one low ask sets none.
    nearer = np.full(len(at), np.inf)
    medians = np.median([ask[:-3], ask[1:-2], ask[2:-1]], axis=0)
    nearer[3:] = np.where(expiry[3:] == expiry[:-3], medians, np.inf)
    ceiling = _running_minimum(nearer, expiry)
    far_above = bid > 2 * ceiling + side.noise[at]
    stale = (np.bincount(expiry, far_above)[expiry] >= _BLOCK) & (bid > ceiling)
    # A block that falls gently to its ceiling goes on below it.
    last = np.zeros(expiry[-1] + 1, int)
    last[expiry[stale]] = np.flatnonzero(stale)
    goes_on = (last > 0) & ~far_above[last]
    is_tail = goes_on[expiry] & (np.arange(len(at)) > last[expiry])
    return at[stale | is_tail], np.where(is_tail, np.nan, ceiling)[stale | is_tail]


def _in_doubtful_expiries(side: OneSide, off: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Every row of the expiries that have lost a quote, or have a rise away from the money."""
    mid, nearer = side.rows["mid"], (off - side.sign).clip(0, len(sound) - 1)
    rises = (mid[off] > mid[nearer] + side.noise[off]) & (side.expiry[off] == side.expiry[nearer])
    doubtful = np.union1d(side.expiry[off[rises]], side.expiry[~sound])
    return ranges(*(np.searchsorted(side.expiry, doubtful, end) for end in ("left", "right")))


def _running_minimum(values: Floats, group: np.ndarray) -> Floats:
    """Within each of the ascending groups."""
    order = np.lexsort((values, -group))
    ranks = np.empty(len(values), int)
    ranks[order] = np.arange(len(values))
    return values[order[np.minimum.accumulate(ranks)]]
