"""The splines in which every smile is written.

A smile's log deviation, ln(volatility sqrt(T)), is ln s + y(u). Here s is the deviation at the
money and u = asinh(ln(K/F) / s) is the `distance`. In these units all smiles look much alike.

    y(u) = ln(cosh u) / 2 + a quintic spline in tanh(u / 2.5)

The spline's argument is bounded, so a smile is defined at every strike, and total variance is
linear in ln(K/F) far out in both tails.
"""

from math import comb
from typing import NamedTuple

import numpy as np

from skinns_cli.market.quotes import Floats

DEGREE, INTERVALS = 5, 24
SPAN = DEGREE + 1  # the splines that are not zero at a point
SIZE = INTERVALS + DEGREE
_REACH = 2.5  # knots are about evenly spaced up to this distance
_FARTHEST = 20.0  # the distance that stands for infinity

CENTRES = (np.arange(SIZE) - (DEGREE - 1) / 2) * 2 / INTERVALS - 1
"""The position at which each spline peaks. The strikes fill the positions from -1 to 1."""


def _pieces() -> Floats:
    """[derivative, power, spline]: the splines of one interval, as polynomials on [0, 1]."""
    order, factorials = np.arange(SPAN), np.cumprod([1, *range(1, SPAN)])[:, None]
    # Each spline is an alternating sum of powers, one for each of its knots up to the interval.
    past = DEGREE - order[:, None] - order
    terms = [(-1) ** knot * comb(SPAN, knot) for knot in range(SPAN)] * (past >= 0)
    at_zero = (terms * past ** order[::-1, None, None]).sum(2) / factorials[::-1]
    derivatives = np.vstack([at_zero, np.zeros((2, SPAN))])
    return np.array([derivatives[d : d + SPAN] / factorials for d in range(3)])


_PIECES = _pieces()


def position_of(distance: Floats) -> Floats:
    return np.tanh(distance / _REACH)


def distance_of(position: Floats) -> Floats:
    limit = np.tanh(_FARTHEST / _REACH)
    return _REACH * np.arctanh(position.clip(-limit, limit))


class Stencil(NamedTuple):
    """y and its first derivatives in u at some points, as affine functions of coefficients."""

    first: np.ndarray  # [points]: the first of the splines that are not zero
    weights: Floats  # [derivatives, points, SPAN]
    offsets: Floats  # [derivatives, points]

    @property
    def columns(self) -> np.ndarray:
        return self.first[:, None] + np.arange(SPAN)

    def matrices(self) -> Floats:
        """[derivatives, SIZE, points]."""
        dense = np.zeros((len(self.weights), len(self.first), SIZE))
        np.put_along_axis(dense, self.columns[None], self.weights, axis=2)
        return np.ascontiguousarray(dense.mT)


def stencil(distance: Floats, derivatives: int = 0) -> Stencil:
    """At flat distances, with up to two derivatives."""
    position = position_of(distance)
    place = (position + 1) * (INTERVALS / 2)
    first = np.minimum(np.nan_to_num(place).astype(np.intp), INTERVALS - 1)
    powers = np.ones((SPAN, len(distance)))
    powers[1] = place - first
    for power in range(2, SPAN):
        np.multiply(powers[power - 1], powers[1], out=powers[power])
    weights = powers.T @ _PIECES[: derivatives + 1]
    offsets = [np.log(np.cosh(distance)) / 2]
    if derivatives:
        stretch = ((1 - position**2) * (INTERVALS / 2 / _REACH))[:, None]
        weights[1] *= stretch
        offsets.append(np.tanh(distance) / 2)
    if derivatives > 1:
        weights[2] = weights[2] * stretch**2 - weights[1] * (2 / _REACH * position[:, None])
        offsets.append(0.5 - 2 * offsets[1] ** 2)
    return Stencil(first, weights, np.array(offsets))


TABLE_POSITIONS = np.linspace(-1, 1, 2 * INTERVALS + 1)
TABLE_DISTANCES = distance_of(TABLE_POSITIONS)
"""Where theories and bands are tabulated."""

_TABLE = stencil(TABLE_DISTANCES)
TABLE_SPLINES = _TABLE.matrices()[0]
TABLE_OFFSETS = _TABLE.offsets[0]


def _projection() -> Floats:
    # The tails count for little, so that a smile with other tails is still exact near the money.
    weighted = TABLE_SPLINES * (1 - TABLE_POSITIONS**2 + 0.01) ** 4
    return np.linalg.solve(weighted @ TABLE_SPLINES.T, weighted).T


PROJECTION = _projection()
"""[table, SIZE]: from a spline's values in the table to its coefficients."""
