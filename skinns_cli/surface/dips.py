"""One hump in each density, unless the quotes show two.

A price says little of its second derivative, so a ripple well inside the spreads can put a dip in
the density. Each dip is pressed with a fixed force for each quote near it. Those that the quotes
do not need go. A deep one with strong evidence, as before earnings, is left alone.
"""

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.banded import Equations
from skinns_cli.surface.basis import SIZE, SPAN
from skinns_cli.surface.conditions import BUTTERFLY_MARGIN, DISTANCES, GRID, Conditions

_BODY = slice(*np.searchsorted(DISTANCES, (-2.3, 2.3)))
_LEAST_DIP, _SHALLOW = 0.002, 0.1  # of the density's peak
_COST, _COST_A_QUOTE = 5.0, 0.7  # of a dip, as a sum of squared errors over their variances
_SIGNIFICANT = 9.0  # a deep dip, squared and over its variance
_AIM = 1.4  # pressing by more than the dip leaves a slope, and not a ripple
_PROGRESS = 0.7  # a dip is pressed again only if it fell to this share, or less


class Dips:
    """`covariance` is that of each smile's coefficients, and `counts` its quotes near the money."""

    def __init__(self, levels: Floats, covariance: Floats, counts: np.ndarray) -> None:
        self._scale = np.exp(levels / 2)[:, None]
        self._log_moneyness = self._scale * np.sinh(DISTANCES[_BODY])
        self._covariance, self._costs = covariance, _COST + _COST_A_QUOTE * counts
        self._pressed = np.full(len(levels), np.inf)

    def equations(self, conditions: Conditions) -> Equations | None:
        """What would fill the dips that are still worth pressing, as changes from `conditions`."""
        k, deviation = self._log_moneyness, self._scale * np.exp(conditions.y[:, _BODY])
        d2 = -k / deviation - deviation / 2
        normal = np.exp(-(d2**2) / 2 - k) / deviation
        density = conditions.g[:, _BODY] * normal
        dips, *ends = _deepest_dips(density)
        depth = dips / density.max(1)
        smile = np.flatnonzero((depth > _LEAST_DIP) & (depth < _PROGRESS * self._pressed))
        if not len(smile):
            return None

        # Each row is the gradient of the share of a dip that is filled.
        at = (smile[:, None], np.column_stack(ends)[smile])
        points = _BODY.start + at[1]
        slopes, columns = conditions.gradients((at[0] * len(DISTANCES) + points).ravel())
        rows = (
            slopes[:, :SPAN].reshape(-1, 2, SPAN)
            * (normal[at] * BUTTERFLY_MARGIN[points])[..., None]
        )
        by_level = density[at] * (d2[at] * (d2[at] + deviation[at]) - 1)
        rows += by_level[..., None] * GRID.weights[0, points]
        rows *= np.array([[1], [-1]]) / dips[smile, None, None]
        rows, columns = rows.reshape(-1, 2 * SPAN), columns[:, :SPAN].reshape(-1, 2 * SPAN)

        own = columns % SIZE
        block = self._covariance[smile[:, None, None], own[:, :, None], own[:, None]]
        evidence = 1 / np.einsum("da,dab,db->d", rows, block, rows)
        is_idle = (depth[smile] < _SHALLOW) | (evidence < _SIGNIFICANT)
        self._pressed[smile] = depth[smile]
        return Equations(rows, columns, self._costs[smile] * is_idle, np.full(len(smile), _AIM))


def _deepest_dips(density: Floats) -> tuple[Floats, np.ndarray, np.ndarray]:
    """For each row: the depth, the valley, and the lower of the peaks on either side."""
    rises, peaks = density[:, 1:] > density[:, :-1], np.full_like(density, -np.inf)
    np.copyto(peaks[:, 1:-1], density[:, 1:-1], where=rises[:, :-1] & ~rises[:, 1:])
    left = np.maximum.accumulate(peaks, axis=1)
    brim = np.minimum(left, np.maximum.accumulate(peaks[:, ::-1], axis=1)[:, ::-1])
    valley, rows = (brim - density).argmax(1), np.arange(len(density))
    brim = brim[rows, valley]
    return brim - density[rows, valley], valley, (peaks == brim[:, None]).argmax(1)
