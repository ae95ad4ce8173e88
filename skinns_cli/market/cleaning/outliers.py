"""Quotes that cannot be right. Each is judged by the quotes of its own day and side alone.

Four rules apply in turn: the no-arbitrage bounds, blocks of stale contracts, the volatility of the
nearest quotes at any expiry, and the shape of the quote's own expiry. The last three start from the
quotes that do not lie on a line with the strikes beside them, which on a whole chain are very few.

A stock's chain has many vague quotes, such as 0.00 to 4.80. They are no evidence against another
quote, and are dropped only if their own mid is far from the price that firm quotes suggest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from skinns_cli.market.cleaning.implied import is_vague, present_values, years_of
from skinns_cli.market.cleaning.nearest import prices_of_nearest
from skinns_cli.market.cleaning.one_side import AGREEMENT, WRONG_CARRY, OneSide
from skinns_cli.market.cleaning.shape import misshapen, off_their_line
from skinns_cli.market.cleaning.stale import stale_blocks
from skinns_cli.market.quotes import Floats

BEYOND_BOUNDS, STALE, OUT_OF_LINE, TOO_WIDE = "beyond bounds", "stale", "out of line", "too wide"
REASONS = (BEYOND_BOUNDS, STALE, OUT_OF_LINE, TOO_WIDE)

# For a close taken at another time than the quotes: of the spot, and of a day's deviation.
BOUND_SHARE, BOUND_DEVIATIONS = 0.01, 2.0
SPREAD_RATIO = 4.0  # to the widest spread of the strikes beside
FEWEST_VAGUE = 5  # a day; fewer are taken for typos


@dataclass(frozen=True)
class Outliers:
    """Row numbers that fail one rule, and the price that the rule would have put on each."""

    reason: str
    rows: np.ndarray
    expected: Floats


def outliers_of(side: OneSide) -> Iterator[Outliers]:
    """No row is given twice."""
    if not len(vague := _vague(side)):
        yield from _contradicted(side)
        return
    sound = np.ones(len(side.expiry), bool)
    sound[vague] = False
    firm = np.flatnonzero(sound)
    for found in _contradicted(side.only(firm)) if len(firm) else ():
        sound[firm[found.rows]] = False
        yield replace(found, rows=firm[found.rows])
    lowest, expected, highest = prices_of_nearest(side, vague, sound)
    mid, noise = side.rows["mid"][vague], side.noise[vague]
    far = (mid > highest + noise) | (mid < lowest - noise)
    far |= mid > side.rows["spot" if side.sign > 0 else "strike"][vague]
    yield Outliers(TOO_WIDE, vague[far], expected[far])


def _vague(side: OneSide) -> np.ndarray:
    """The rows whose spread exceeds their mid and the noise, on the days that have several."""
    at = np.flatnonzero(is_vague(side.rows, slice(None)))
    at = at[side.rows["ask"][at] - side.rows["bid"][at] > 2 * side.noise[at]]
    day = side.index.day_of(at)
    return at[np.bincount(day)[day] >= FEWEST_VAGUE]


def _contradicted(side: OneSide) -> Iterator[Outliers]:
    yield (beyond := _beyond_bounds(side))
    sound = np.ones(len(side.expiry), bool)
    sound[beyond.rows] = False
    off = np.flatnonzero(off_their_line(side) & sound)
    yield (stale := Outliers(STALE, *stale_blocks(side, off, sound)))
    sound[stale.rows] = False
    # An option that has expired has no volatility, and its bounds are enough.
    if not len(suspects := off[sound[off] & (side.rows["days"][off] > 0)]):
        return
    far, expected = _far_from_nearest(side, suspects, sound)
    yield Outliers(OUT_OF_LINE, suspects[far], expected[far])
    sound[suspects[far]] = False
    usual = side.rows["mid"].copy()
    usual[suspects] = np.where(np.isnan(expected), usual[suspects], expected)
    yield from (Outliers(OUT_OF_LINE, *found) for found in misshapen(side, suspects, sound, usual))


def _beyond_bounds(side: OneSide) -> Outliers:
    strike, spot, mid = (side.rows[name] for name in ("strike", "spot", "mid"))
    timing = (BOUND_SHARE + BOUND_DEVIATIONS * side.deviation) * side.spot
    received, paid = (spot, strike)[:: side.sign]
    # Discounting moves a bound by less than the allowance for carry, so most rows need none.
    at = np.flatnonzero((mid < received - paid - timing.min(initial=np.inf)) | (mid > received))
    asset, cash = present_values(side.rows, at)
    received, paid = (spot[at] * asset, strike[at] * cash)[:: side.sign]
    bound = np.clip(mid[at], received - paid, received)
    carry = WRONG_CARRY * years_of(side.rows["days"][at]) * np.maximum(spot[at], strike[at])
    beyond = np.abs(mid[at] - bound) > timing[side.index.day_of(at)] + carry
    return Outliers(BEYOND_BOUNDS, at[beyond], bound[beyond])


def _far_from_nearest(
    side: OneSide, at: np.ndarray, sound: np.ndarray
) -> tuple[np.ndarray, Floats]:
    """Whether each is far from what the nearest sound quotes suggest, and that price."""
    lowest, expected, highest = prices_of_nearest(side, at, sound)
    mid, noise = side.rows["mid"][at], side.noise[at]
    own, beside = _spreads(side, at)
    # A spread far wider than its neighbours' shows a typo, unless the mid is right.
    is_lone = (beside.max(1) >= 0) & (own > np.maximum(SPREAD_RATIO * beside.max(1), 2 * noise))
    is_lone &= ~(np.abs(mid - expected) <= AGREEMENT * noise)
    # One that two neighbours share is the market's, and the mid may stray by half of it.
    noise = noise + np.nan_to_num(np.minimum(own, np.sort(beside)[:, -2])).clip(0) / 2
    is_cheap = (mid < np.maximum(lowest - noise, lowest / 2)) & (mid < expected - noise)
    is_cheap &= side.rows["days"][at] >= 1  # `years_of` overstates the life of a shorter one
    is_cheap &= ~(is_vague(side.rows, at) & (mid < noise))  # a tail may be thinner than any nearby
    return is_lone | is_cheap | (mid > highest + noise), expected


def _spreads(side: OneSide, at: np.ndarray) -> tuple[Floats, Floats]:
    """Each row's own, and [rows, 4] of the strikes beside it, with -1 where there is none."""
    rows, around = side.rows, (at[:, None] + [-2, -1, 1, 2]).clip(0, len(side.expiry) - 1)
    is_beside = side.expiry[around] == side.expiry[at, None]
    is_beside &= rows["strike"][around] != rows["strike"][at, None]
    own, others = (np.abs(rows["ask"][which] - rows["bid"][which]) for which in (at, around))
    return own, np.where(is_beside, others, -1)
