"""The variance of a new quote about the surface, from which its band follows."""

from typing import NamedTuple

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.basis import TABLE_POSITIONS, TABLE_SPLINES, position_of

Z = 1.96
POSITIONS, SPLINES = TABLE_POSITIONS[::2], TABLE_SPLINES[:, ::2].copy()
"""Where variances are kept, and the splines there."""

_NEARNESS = (1 + ((POSITIONS[:, None] - POSITIONS) / 0.1) ** 2) ** -3
_LEVELS_APART = 0.3  # smiles within this of each other share what their errors show
_COVERED = 0.94  # of the quotes left out, which lie further from the others than new ones do
_LEAST_SQUARE = 0.02  # keeps a quote that happens to lie on the surface from counting for much
_OWN_SHARE = 0.9  # of a quote's weight, taken out of its own neighbourhood
_USUAL_WIDTH, _FEW_QUOTES = 4.0, 30  # the first counts as much as this many quotes


class LeftOut(NamedTuple):
    """Quotes against the fit that the others would give."""

    smile: np.ndarray
    distance: Floats
    error: Floats
    uncertainty: Floats  # the variance of that fit
    noise: Floats  # the variance that the fit allowed the quote


def quote_variances(uncertainty: Floats, levels: Floats, quotes: LeftOut) -> Floats:
    """[smiles, positions], given the surface's own `uncertainty` there.

    Far from the quotes it is that uncertainty. Near them it follows the errors that were seen,
    times one width, which is chosen to cover them.
    """
    place = (position_of(quotes.distance) + 1) / 2 * (len(POSITIONS) - 1)
    cell = quotes.smile * len(POSITIONS) + np.rint(place).astype(np.intp)
    nearness = (1 + ((levels[:, None] - levels) / _LEVELS_APART) ** 2) ** -2

    def nearby(values: Floats | None) -> Floats:
        sums = np.bincount(cell, values, uncertainty.size).reshape(uncertainty.shape)
        return nearness @ sums @ _NEARNESS

    squares = quotes.error**2 / (quotes.noise + quotes.uncertainty) + _LEAST_SQUARE
    own = np.log(quotes.noise * squares)
    counts, logs = nearby(None), nearby(own)
    allowed, seen = np.exp(nearby(np.log(quotes.noise)) / counts), np.exp(logs / counts)
    others = np.exp((logs.take(cell) - _OWN_SHARE * own) / (counts.take(cell) - _OWN_SHARE))

    share = quotes.uncertainty / (quotes.uncertainty + allowed.take(cell))
    needed = ((quotes.error / Z) ** 2 - share * quotes.uncertainty) / ((1 + share) * others)
    rank = int(_COVERED * len(needed))
    width = max(np.partition(needed, rank)[rank], 0)
    width = (len(needed) * width + _FEW_QUOTES * _USUAL_WIDTH) / (len(needed) + _FEW_QUOTES)
    share = uncertainty / (uncertainty + allowed)
    return share * uncertainty + (1 + share) * width * seen
