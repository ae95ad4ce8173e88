"""Quotes that break the shape of their expiry, whose prices are convex and monotone in strike."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from skinns_cli.market.cleaning.one_side import AGREEMENT, STRETCH, OneSide
from skinns_cli.market.daily import places
from skinns_cli.market.quotes import Floats

GROSS_SHARE = 0.1  # of a price
_MOST_ROUNDS = 100  # each takes one quote from an expiry
_REACH = np.arange(-3, 4)


def off_their_line(side: OneSide) -> NDArray[np.bool_]:
    """[rows]: far from the line through the two nearest strikes, or without two such."""
    strike, chain = side.rows["strike"], side.expiry
    interior = chain[2:] == chain[:-2]
    bend = np.abs(_bends(strike, side.rows["mid"]))
    off = np.ones(len(chain), bool)
    off[1:-1] = ~(interior & (bend <= side.noise[1:-1]))
    edges = np.flatnonzero(np.diff(interior, prepend=False, append=False))
    for end, step in ((edges[::2], 1), (edges[1::2] + 1, -1)):
        near, far = end + step, end + 2 * step
        span, base = np.abs(strike[far] - strike[end]), np.abs(strike[far] - strike[near])
        off[end] = ~(bend[near - 1] * span <= side.noise[end] * base)
    return off


def misshapen(
    side: OneSide, suspects: np.ndarray, sound: NDArray[np.bool_], expected: Floats
) -> Iterator[tuple[np.ndarray, Floats]]:
    """Takes from each expiry in turn the quote that best explains its worst arbitrage.

    Each comes with the price that its neighbours suggest, or NaN.
    """
    near = np.unique((suspects[:, None] + _REACH).clip(0, len(sound) - 1))
    at = near[sound[near]]
    for _ in range(_MOST_ROUNDS):
        excess = _arbitrage(side, at, side.expiry[at])
        faults = np.flatnonzero(excess > 0)
        if not len(faults):
            return
        faults = faults[np.lexsort((-excess[faults], side.expiry[at[faults]]))]
        worst = faults[places(side.expiry[at[faults]]) == 0]
        window = worst[:, None] + _REACH
        around = at[window.clip(0, len(at) - 1)]
        inside = (window >= 0) & (window < len(at))
        inside &= side.expiry[around] == side.expiry[at[worst], None]
        chain = np.where(inside, 0, 10 + _REACH)
        left = [
            _arbitrage(side, np.delete(around, k, 1), np.delete(chain, k, 1)).sum(1)
            for k in (2, 3, 4)
        ]
        misfit = np.abs(side.rows["mid"][around[:, 2:5]] - expected[around[:, 2:5]])
        blame = np.where(inside[:, 2:5], misfit / 4 - np.transpose(left), -np.inf)
        culprits = worst + blame.argmax(1) - 1
        blamed, suggested = at[culprits], _beside(side, at, culprits, expected[at[culprits]])
        # On a thin day nothing may speak against the blamed quote. It is then passed over,
        # unless the arbitrage is gross and only its removal would end it.
        mid = side.rows["mid"][blamed]
        differs = np.abs(mid - suggested) > AGREEMENT * side.noise[blamed]
        is_alone = (inside[:, 2:5] & (np.transpose(left) == 0)).sum(1) == 1
        dropped = differs | (is_alone & (excess[worst] > GROSS_SHARE * mid))
        suggested = np.where(differs, suggested, np.nan)
        yield blamed[dropped], suggested[dropped]
        still = np.isin(side.expiry[at], side.expiry[at[worst]])
        still[culprits] = False
        at = at[still]


def _beside(side: OneSide, at: np.ndarray, chosen: np.ndarray, otherwise: Floats | float) -> Floats:
    """The chord between the rows of `at` on either side of each chosen one, if it has both."""
    triples = at[(chosen[:, None] + _REACH[2:5]) % len(at)]
    mid, chain = side.rows["mid"][triples], side.expiry[triples]
    chord = mid[:, 1] - _bends(side.rows["strike"][triples], mid)[:, 0]
    inner = (chain[:, 0] == chain[:, 2]) & (triples[:, 0] < triples[:, 2])
    return np.where(inner, chord, otherwise)


def _arbitrage(side: OneSide, at: np.ndarray, chain: np.ndarray) -> Floats:
    """What a butterfly centred on each row, or a spread from it, earns beyond the noise.

    Rows are ordered along the last axis, and those of one expiry are equal in `chain`.
    """
    strike, mid = side.rows["strike"][at], side.rows["mid"][at]
    spread = np.nan_to_num(side.rows["ask"][at] - side.rows["bid"][at]).clip(0)
    # A typo widens its own spread, so the narrower of two counts.
    slack = side.noise[at[..., 1:]] + np.minimum(spread[..., 1:], spread[..., :-1]) / 2
    fall, width = -side.sign * np.diff(mid), np.diff(strike)
    vertical = (np.maximum(-fall, fall - STRETCH * width) - slack) * (width > 0)
    butterfly = _bends(strike, mid) - np.maximum(slack[..., 1:], slack[..., :-1])
    excess = np.zeros(at.shape)
    excess[..., :-1] += np.where((chain[..., 1:] == chain[..., :-1]) & (vertical > 0), vertical, 0)
    whole = (chain[..., 2:] == chain[..., :-2]) & (butterfly > 0)
    excess[..., 1:-1] += np.where(whole, butterfly, 0)
    return excess


def _bends(strike: Floats, mid: Floats) -> Floats:
    """Each inner price less the chord between its two neighbours, along the last axis."""
    width, rise = np.diff(strike), np.diff(mid)
    with np.errstate(divide="ignore", invalid="ignore"):
        above = rise[..., :-1] * width[..., 1:] - rise[..., 1:] * width[..., :-1]
        return above / (width[..., :-1] + width[..., 1:])
