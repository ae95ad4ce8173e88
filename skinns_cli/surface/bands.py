"""The variance of a new quote about the surface, from which its band follows."""

from typing import NamedTuple

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.basis import TABLE_POSITIONS, TABLE_SPLINES, position_of

Z = 1.96
POSITIONS, SPLINES = TABLE_POSITIONS[::2], TABLE_SPLINES[:, ::2].copy()
"""Where variances are kept, and the splines there."""

_NEARNESS = (1 + ((POSITIONS[:, None] - POSITIONS) / 0.1) ** 2) ** -3
_LEVELS_APART = 0.3
_COVERED = 0.94
_LEAST_SQUARE = 0.02  # keeps a quote that happens to lie on the surface from counting for much
_OWN_SHARE = 0.9  # of a quote's weight, taken out of its own neighbourhood
_FEW_QUOTES, _USUAL_WIDTH = 30, 4.0


class LeftOut(NamedTuple):
    """Quotes against the fit that the others would give."""

    smile: np.ndarray
    distance: Floats
    error: Floats
    uncertainty: Floats  # the variance of that fit
    noise: Floats  # the variance that the fit allowed the quote


def quote_variances(uncertainty: Floats, levels: Floats, quotes: LeftOut) -> Floats:
    """[smiles, positions], given the surface's own `uncertainty` there.

    Near the quotes it is scaled to cover their errors. Far from them it is that uncertainty.
    """
    count = len(POSITIONS)
    column = np.rint((position_of(quotes.distance) + 1) / 2 * (count - 1)).astype(np.intp)
    cell, along = (
        quotes.smile * count + column,
        1 + ((levels[:, None] - levels) / _LEVELS_APART) ** 2,
    )
    squares = quotes.error**2 / (quotes.noise + quotes.uncertainty) + _LEAST_SQUARE
    sums = [
        np.bincount(cell, x, uncertainty.size)
        for x in (None, np.log(quotes.noise), np.log(squares))
    ]
    counts, *logs = along**-2 @ np.reshape(sums, (3, -1, count)) @ _NEARNESS
    allowed, seen = np.exp(logs[0] / counts), np.exp(np.add(*logs) / counts)

    share = quotes.uncertainty / (quotes.uncertainty + allowed.take(cell))
    # A quote must hardly vouch for itself.
    others = np.add(*logs).take(cell) - _OWN_SHARE * np.log(quotes.noise * squares)
    others = np.exp(others / (counts.take(cell) - _OWN_SHARE))
    needed = ((quotes.error / Z) ** 2 - share * quotes.uncertainty) / ((1 + share) * others)
    rank = int(_COVERED * len(needed))
    width = max(np.partition(needed, rank)[rank], 0)
    width = (len(needed) * width + _FEW_QUOTES * _USUAL_WIDTH) / (len(needed) + _FEW_QUOTES)
    share = uncertainty / (uncertainty + allowed)
    return share * uncertainty + (1 + share) * width * seen
