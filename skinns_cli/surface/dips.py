"""One hump in each density, unless the quotes show two.

A price says little of its second derivative, so a ripple well inside the spreads can put a dip in
the density. Each dip is pressed with a fixed force for each quote near it. Those that the quotes
do not need go. A deep one with strong evidence, as before earnings, is left alone.
"""

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.banded import Factor, add_rows
from skinns_cli.surface.basis import SIZE, SPAN
from skinns_cli.surface.conditions import BUTTERFLY_MARGIN, DISTANCES, GRID, Conditions

_BODY = np.flatnonzero(np.abs(DISTANCES) < 2.3)
_LEAST_DIP, _SHALLOW = 0.002, 0.1  # of the density's peak
_COST, _COST_A_QUOTE = 5.0, 0.7  # of a dip, as a sum of squared errors over their variances
_SIGNIFICANT = 9.0  # a deep dip, squared and over its variance
_AIM = 1.4  # pressing by more than the dip leaves a slope, and not a ripple
_MOST_STEPS = 4


def without_idle_dips(
    best: Floats, precision: Floats, covariance: Floats, levels: Floats, counts: np.ndarray
) -> Floats:
    """New coefficients. What presses on them is added to their band `precision`.

    `covariance` is that of each smile's coefficients, and `counts` are its quotes near the money.
    """
    costs, before = _COST + _COST_A_QUOTE * counts, np.full(len(levels), np.inf)
    for _ in range(_MOST_STEPS):
        smile, depth, rows, columns = _dips(best, levels)
        own = columns % SIZE
        block = covariance[smile[:, None, None], own[:, :, None], own[:, None]]
        evidence = 1 / np.einsum("da,dab,db->d", rows, block, rows)
        is_idle = (depth < _SHALLOW) | (evidence < _SIGNIFICANT)
        smile, depth, rows, columns = (x[is_idle] for x in (smile, depth, rows, columns))
        if not (depth < 0.8 * before[smile]).any():
            break
        before[smile] = depth
        push = add_rows(precision, rows, columns, costs[smile], np.full(len(smile), _AIM))
        best = best + Factor(precision.copy()).solve(push).reshape(best.shape)
    return best


def _dips(coefficients: Floats, levels: Floats) -> tuple[np.ndarray, Floats, Floats, np.ndarray]:
    """The smiles with a dip, its depth, and the gradient and columns of the share filled."""
    conditions, scale = Conditions(coefficients, levels), np.exp(levels / 2)[:, None]
    k, deviation = scale * np.sinh(DISTANCES[_BODY]), scale * np.exp(conditions.y[:, _BODY])
    d2 = -k / deviation - deviation / 2
    normal = np.exp(-(d2**2) / 2 - k) / deviation
    density = conditions.g[:, _BODY] * normal
    dips, valley, peak = _deepest_dips(density)
    smile = np.flatnonzero(dips > _LEAST_DIP * density.max(1))

    at = (smile[:, None], np.column_stack([valley, peak])[smile])
    points = _BODY[at[1]]
    slopes, columns = conditions.gradients((at[0] * len(DISTANCES) + points).ravel())
    slopes, columns = (x[:, :SPAN].reshape(-1, 2, SPAN) for x in (slopes, columns))
    rows = slopes * (normal[at] * BUTTERFLY_MARGIN[points])[..., None]
    by_level = density[at] * (d2[at] * (d2[at] + deviation[at]) - 1)
    rows += by_level[..., None] * GRID.weights[0, points]
    rows *= np.array([[1], [-1]]) / dips[smile, None, None]
    depth = dips[smile] / density[smile].max(1)
    return smile, depth, rows.reshape(-1, 2 * SPAN), columns.reshape(-1, 2 * SPAN)


def _deepest_dips(density: Floats) -> tuple[Floats, np.ndarray, np.ndarray]:
    """For each row: the depth, the valley, and the lower of the peaks on either side."""
    rises = np.diff(density) > 0
    peaks = np.where(np.pad(rises[:, :-1] & ~rises[:, 1:], ((0, 0), (1, 1))), density, -np.inf)
    left = np.maximum.accumulate(peaks, axis=1)
    brim = np.minimum(left, np.maximum.accumulate(peaks[:, ::-1], axis=1)[:, ::-1])
    valley, rows = (brim - density).argmax(1), np.arange(len(density))
    brim = brim[rows, valley]
    return brim - density[rows, valley], valley, (peaks == brim[:, None]).argmax(1)
