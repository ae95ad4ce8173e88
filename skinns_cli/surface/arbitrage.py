"""The conditions for no static arbitrage, and the best surface that meets them.

Butterflies are positive where Durrleman's g is, and calendar spreads where total variance rises at
a fixed ln(K/F). Both are held above a margin on a grid that reaches to infinity in both tails.
Between two smiles the calendar condition is linear, so it holds throughout if it does at both.
"""

from typing import NamedTuple

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.banded import WIDTH, Factor
from skinns_cli.surface.basis import INTERVALS, SIZE, SPAN, distance_of, stencil

_DISTANCES = distance_of(np.linspace(-1, 1, 4 * INTERVALS + 1))
_GRID = stencil(_DISTANCES, 2)
_MATRICES, _TANH, _SECH2 = _GRID.matrices(), np.tanh(_DISTANCES), np.cosh(_DISTANCES) ** -2
_COLUMNS = np.hstack([_GRID.columns, _GRID.columns + SIZE])
_PAIRS = np.triu_indices(2 * SPAN)
_PLACES = _COLUMNS[:, _PAIRS[0]] * (WIDTH - 1) + _COLUMNS[:, _PAIRS[1]]  # in a flat band

# A fat tail has a small g of its own, so the margin falls with the distance.
_BUTTERFLY_MARGIN = 0.02 / (1 + _DISTANCES**4 / 8) + 4e-4
_CALENDAR_MARGIN = 0.03
_LEAST_TILT = 0.05
_ENOUGH = 0.4  # of a margin
_AIM = 1.5
_STIFFNESS, _STIFFENING, _STIFFEST = 0.1, 4.0, 1e10
_DAMPING, _DEEPEST = 1000.0, -0.5
_MOST_STEPS, _MOST_HALVINGS = 40, 6


class Conditions:
    """`slack` [4, smiles, grid] is each condition over its margin.

    They are the butterfly at a smile and halfway to the next, and the calendar at both.
    """

    def __init__(self, coefficients: Floats, levels: Floats) -> None:
        y, slope, bend = coefficients @ _MATRICES + _GRID.offsets[:, None]
        self._gaps = np.diff(levels)[:, None] / 2
        growth = np.diff(y, axis=0) / self._gaps
        y, slope, bend, levels = map(_with_halves, (y, slope, bend, levels[:, None]))
        square = np.exp(2 * y)
        self._tilt, self._weight = 1 - _TANH * slope, square * _SECH2
        self._pivot = np.maximum(self._tilt, _LEAST_TILT)
        self._slope, self._lee = slope, np.exp(levels) / 4 * square
        self._bend = bend + slope * (slope * (1 - self._lee) - _TANH)
        self.slack = np.empty((4, *y.shape[1:]))
        self.slack[:2] = self._pivot * (2 * self._tilt - self._pivot) + self._weight * self._bend
        self.least_g = self.slack[:2].min()
        self.slack[:2] /= _BUTTERFLY_MARGIN
        self.slack[2, :-1] = (growth + self._tilt[0, :-1]) / _CALENDAR_MARGIN
        self.slack[3, :-1] = (growth + self._tilt[0, 1:]) / _CALENDAR_MARGIN
        self.slack[1:, -1] = np.inf

    def worst_points(self) -> np.ndarray:
        """The flat indices at which a condition is broken, and more so than at either side."""
        is_worst = self.slack < 1
        rises = self.slack[..., 1:] > self.slack[..., :-1]
        is_worst[..., 1:] &= ~rises
        is_worst[..., :-1] &= rises
        return np.flatnonzero(is_worst)

    def gradients(self, points: np.ndarray) -> Floats:
        """[points, 2 * SPAN], in the coefficients of a smile and the next, for sorted points."""
        kind, smile, at = np.unravel_index(points, self.slack.shape)
        count = np.searchsorted(kind, 2)
        value, slope, bend = _GRID.weights[:, at]
        tanh, rows = _TANH[at, None], np.empty((len(points), 2, SPAN))

        parts = (self._pivot, self._weight, self._slope, self._lee, self._bend)
        tilt, weight, y1, lee, curve = (part.take(points[:count])[:, None] for part in parts)
        by_slope = weight * (2 * y1 * (1 - lee) - tanh[:count]) - 2 * tilt * tanh[:count]
        row = 2 * weight * (curve - lee * y1**2) * value[:count] + by_slope * slope[:count]
        row = (row + weight * bend[:count]) / _BUTTERFLY_MARGIN[at[:count], None]
        rows[:count, 1] = row * (kind[:count, None] / 2)
        rows[:count, 0] = row - rows[:count, 1]

        growth = value[count:] / self._gaps[smile[count:]] / _CALENDAR_MARGIN
        rows[count:, 0], rows[count:, 1] = -growth, growth
        rows[np.arange(count, len(points)), kind[count:] - 2] -= (
            tanh[count:] * slope[count:] / _CALENDAR_MARGIN
        )
        return rows.reshape(len(points), -1)


def _with_halves(values: Floats) -> Floats:
    both = np.stack([values, values])
    both[1, :-1] += values[1:]
    both[1, :-1] /= 2
    return both


class Repair(NamedTuple):
    coefficients: Floats
    steps: int
    converged: bool


def without_arbitrage(best: Floats, precision: Floats, levels: Floats, safe: Floats) -> Repair:
    """The coefficients nearest to `best`, by the band `precision`, that meet the conditions.

    The search goes from `safe`, which meets them, and never strays so far that g is no longer
    nearly linear. Each step holds the worst points with springs, and lets go of those that no
    longer press. Should it fail, the result is drawn back towards `safe` until it meets them.
    """
    current, trial = safe, best
    held, stiffness = np.empty(0, np.intp), np.full(4 * len(best) * len(_DISTANCES), _STIFFNESS)
    for step in range(_MOST_STEPS):
        conditions = Conditions(trial, levels)
        if conditions.slack.min() > _ENOUGH:
            return Repair(trial, step, True)
        held = np.union1d(held, conditions.worst_points())
        for _ in range(_MOST_HALVINGS):
            if conditions.least_g > _DEEPEST:
                break
            trial = (trial + current) / 2
            conditions = Conditions(trial, levels)
        current, slack = trial, conditions.slack.take(held)
        stiffness[held[slack < _ENOUGH]] *= _STIFFENING
        _, smile, at = np.unravel_index(held, conditions.slack.shape)
        rows = conditions.gradients(held)
        springs = np.minimum(stiffness[held], _STIFFEST / np.square(rows).sum(1))[:, None] * rows
        columns = np.minimum(smile[:, None] * SIZE + _COLUMNS[at], best.size - 1)
        wanted = _AIM - slack + (rows * (current - best).take(columns)).sum(1)

        band = precision.copy()
        places = np.minimum(smile[:, None] * (SIZE * WIDTH) + _PLACES[at], band.size - 1)
        np.add.at(
            band.ravel(), places.ravel(), (springs[:, _PAIRS[0]] * rows[:, _PAIRS[1]]).ravel()
        )
        band[:, 0] += _DAMPING
        push = np.bincount(columns.ravel(), (wanted[:, None] * springs).ravel(), best.size)
        change = Factor(band).solve(push + _DAMPING * (current - best).ravel())
        trial = best + change.reshape(best.shape)
        held = held[(rows * change[columns]).sum(1) < wanted]
    for share in (0.99, 0.97, 0.9, 0.8, 0.6, 0.3, 0):
        blend = safe + share * (current - safe)
        if Conditions(blend, levels).slack.min() > _ENOUGH / 2:
            break
    return Repair(blend, _MOST_STEPS, False)
