"""The conditions for no static arbitrage, on a grid that reaches to infinity in both tails.

Butterflies are positive where Durrleman's g is, and calendar spreads where total variance rises at
a fixed ln(K/F). Each must clear a margin, so that it also holds between the points of the grid.
Between two smiles the calendar condition is linear, so it holds throughout if it does at both.

With y, u and s as in `basis.py`, and primes for derivatives in u:

    g = tilt² + weight * bend             tilt = 1 - tanh(u) y'    weight = exp(2y) / cosh²(u)
    bend = y'' - tanh(u) y' + (1 - lee) y'²                        lee = s² exp(2y) / 4
    calendar = tilt + dy / d(ln s)
"""

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.basis import INTERVALS, SIZE, SPAN, distance_of, stencil

DISTANCES = distance_of(np.linspace(-1, 1, 4 * INTERVALS + 1))
GRID = stencil(DISTANCES, 2)
_MATRICES, _TANH, _SECH2 = GRID.matrices(), np.tanh(DISTANCES), np.cosh(DISTANCES) ** -2
_COLUMNS = np.hstack([GRID.columns, GRID.columns + SIZE])

# A fat tail has a small g of its own, so the margin falls with the distance.
BUTTERFLY_MARGIN = 0.02 / (1 + DISTANCES**4 / 8) + 4e-4
_CALENDAR_MARGIN, _CEILING_MARGIN = 0.03, 0.01
_NEAREST_TAIL = 2.5  # in ln(F/K)
_FARTHEST_TAIL = -4.5  # the distance beyond which the splines are too coarse to bend
_TAIL_ROOM = (0.7, 0.22)  # in log volatility: where the quotes end, and from twice as far
_END_SAG = 3.0  # the splines bend most in their last steps to infinity
_LEAST_TILT = 0.05  # below it, the square in g gives way to its tangent, whose slope is not zero


class Conditions:
    """`slack` [5, smiles, grid] is each condition over its margin.

    They are the butterfly at a smile and halfway to the next, the calendar at the two smiles, and
    a `ceiling` [smiles, grid] on y.
    """

    def __init__(
        self, coefficients: Floats, levels: Floats, ceiling: Floats | float = np.inf
    ) -> None:
        self._gaps, count = np.diff(levels)[:, None] / 2, len(levels)
        terms = _with_halves(coefficients) @ _MATRICES + GRID.offsets[:, None]
        y, slope, bend = terms.reshape(3, 2, count, -1)
        square, tilt = np.exp(2 * y), 1 - _TANH * slope
        self._slope, self._weight, self._pivot = slope, square * _SECH2, tilt.clip(_LEAST_TILT)
        self._lee = square * (np.exp(_with_halves(levels)) / 4).reshape(2, count, 1)
        self._bend = bend + slope * (slope * (1 - self._lee) - _TANH)
        g = self._pivot * (2 * tilt - self._pivot) + self._weight * self._bend
        self.y, self.g, self.least_g = y[0], g[0], g.min()

        self.slack = np.empty((5, *self.y.shape))
        self.slack[:2] = g / BUTTERFLY_MARGIN
        growth = np.diff(self.y, axis=0) / self._gaps
        self.slack[2, :-1] = (growth + tilt[0, :-1]) / _CALENDAR_MARGIN
        self.slack[3, :-1] = (growth + tilt[0, 1:]) / _CALENDAR_MARGIN
        self.slack[1:, -1] = np.inf
        self.slack[4] = (ceiling - self.y) / _CEILING_MARGIN

    def allow_for_sag(self) -> None:
        """Lower each slack by as much as a parabola could sag between it and its neighbours."""
        at_smiles, halfway = self.slack[0], self.slack[1, :-1]
        sag = ((at_smiles[:-1] + at_smiles[1:]) / 8 - halfway / 4).clip(0)
        for slack in (at_smiles, self.slack[1:4, :-1]):
            across = np.diff(slack, 2).clip(0) / 8
            slack[..., 1:-1] -= across
            slack[..., [0, -1]] -= _END_SAG * across[..., [0, -1]]
        halfway -= sag

    def worst_points(self) -> np.ndarray:
        """The flat indices at which a condition is broken, and more so than at either side."""
        is_worst = self.slack < 1
        rises = self.slack[..., 1:] > self.slack[..., :-1]
        is_worst[..., 1:] &= ~rises
        is_worst[..., :-1] &= rises
        return np.flatnonzero(is_worst)

    def gradients(self, points: np.ndarray) -> tuple[Floats, np.ndarray]:
        """Of the slack at sorted flat indices, and the coefficients that each is in.

        Both are [points, 2 * SPAN]: for the smile, and then for the next.
        """
        kind, smile, at = np.unravel_index(points, self.slack.shape)
        count, end = np.count_nonzero(kind < 2), np.count_nonzero(kind < 4)
        value, slope, bend = GRID.weights[:, at]
        tanh, rows = _TANH[at, None], np.empty((len(points), 2, SPAN))

        parts = (self._pivot, self._weight, self._slope, self._lee, self._bend)
        tilt, weight, y1, lee, curve = (part.take(points[:count])[:, None] for part in parts)
        by_slope = weight * (2 * y1 * (1 - lee) - tanh[:count]) - 2 * tilt * tanh[:count]
        row = 2 * weight * (curve - lee * y1**2) * value[:count] + by_slope * slope[:count]
        row = (row + weight * bend[:count]) / BUTTERFLY_MARGIN[at[:count], None]
        rows[:count, 1] = row * (kind[:count, None] / 2)
        rows[:count, 0] = row - rows[:count, 1]

        calendar = np.arange(count, end)
        growth = value[calendar] / self._gaps[smile[calendar]] / _CALENDAR_MARGIN
        rows[calendar, 0], rows[calendar, 1] = -growth, growth
        rows[calendar, kind[calendar] - 2] -= tanh[calendar] * slope[calendar] / _CALENDAR_MARGIN

        rows[end:, 0], rows[end:, 1] = -value[end:] / _CEILING_MARGIN, 0
        # The last smile has no next, and no gradient in one.
        columns = np.minimum(smile[:, None] * SIZE + _COLUMNS[at], len(self.y) * SIZE - 1)
        return rows.reshape(len(points), 2 * SPAN), columns


def tail_ceiling(safe: Floats, levels: Floats, widest: float) -> Floats:
    """Keeps the left tail near that of `safe`, beyond the `widest` ln(F/K) that is quoted.

    A short expiry's steep wing would otherwise reach the long ones, and swamp their moments.
    """
    k = np.exp(levels / 2)[:, None] * np.sinh(-DISTANCES)
    room = np.interp(k / max(widest, _NEAREST_TAIL), (1, 2), _TAIL_ROOM, left=np.inf)
    ceiling = safe @ _MATRICES[0] + GRID.offsets[0] + room
    return np.where(DISTANCES > _FARTHEST_TAIL, ceiling, np.inf)


def _with_halves(values: Floats) -> Floats:
    """Those of each smile, and then those halfway to the next."""
    return np.concatenate([values, (values[:-1] + values[1:]) / 2, values[-1:]])
