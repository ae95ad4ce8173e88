"""The prior of the correction to the theory: a Gaussian process, Markov from smile to smile.

The correction is a level plus two Matern processes in the strike, which are zero at the money. All
smiles share one. The other is each smile's own, and drifts as variance accrues. In a basis of
shapes that suits both, each shape's size follows an autoregression of its own. How large the two
processes are is learned from the quotes.
"""

import numpy as np
from scipy.linalg import eigh, null_space

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.banded import WIDTH, band_of
from skinns_cli.surface.bands import SPLINES
from skinns_cli.surface.basis import CENTRES, SIZE, stencil
from skinns_cli.surface.ssvi import level_covariance

# The usual size of each process in log volatility, which grows in the wings, and its length.
_OWN_SIZE, _OWN_LENGTH = 0.018 * (1 + 6 * CENTRES**2), 0.36
_SHARED_SIZE, _SHARED_LENGTH = 0.025 * (1 + 4 * CENTRES**4), 0.6
_REACH = 0.85  # the position beyond which the tails are the theory's
_MEMORY = 8.0  # of a smile's own process, in log variance
_LEAST_GAP = 0.005  # two expiries differ as if at least this far apart
_FIRST_OWN, _FIRST_SHARED = 7.0, 25.0  # generous variances to begin with, over the usual ones
_PRIOR_SHAPES = 5.0  # a usual variance counts as much as this many shapes that the quotes fix


def _matern(size: Floats, length: float) -> Floats:
    """The coefficients' covariance. A smoothness of 7/2 gives densities a continuous slope."""
    gap = np.abs(CENTRES[:, None] - CENTRES) * (7**0.5 / length)
    size = size / np.sqrt(1 + (CENTRES / _REACH) ** 12)
    return np.outer(size, size) * (1 + gap + 0.4 * gap**2 + gap**3 / 15) * np.exp(-gap)


def _shapes() -> tuple[Floats, Floats]:
    """The shapes as columns, each of unit variance, and the share of it that is a smile's own."""
    own = _matern(_OWN_SIZE, _OWN_LENGTH)
    shared = _matern(_SHARED_SIZE, _SHARED_LENGTH)
    free = null_space(stencil(np.zeros(1)).matrices()[0].T)
    own, shared = (np.linalg.inv(free.T @ np.linalg.solve(x, free)) for x in (own, shared))
    shares, measures = eigh(own, own + shared)
    level = 1 - 0.6 * CENTRES**2  # wings move less than the money does
    return np.column_stack([level, free @ np.linalg.inv(measures.T)]), shares


SHAPES, _OWN = _shapes()
_MEASURES = np.linalg.inv(SHAPES)
_SQUARES = _MEASURES[:, :, None] * _MEASURES[:, None]
# The bands of each shape's square within a smile, and then of its product with the next smile's.
_BANDS = band_of(np.vstack([np.kron(side, _SQUARES) for side in np.eye(2)])).reshape(2 * SIZE, -1)


class Prior:
    """Shape m of smile j is `carried[j, m]` times that of smile j - 1, plus a random step.

    `band` is the precision of the coefficients that follows.
    """

    def __init__(self, maturities: Floats, levels: Floats, events: float) -> None:
        own = level_covariance(maturities, maturities, events) / 4
        shared = level_covariance(maturities[1:], maturities[:-1], events) / 4
        self.carried, self.steps = np.zeros((2, len(levels), SIZE))
        self.carried[1:, 0] = shared / own[:-1]
        self.steps[:, 0] = own - np.append(0, shared**2 / own[:-1])
        self._forgotten = -np.expm1(-(np.diff(levels) + _LEAST_GAP) / _MEMORY)[:, None]
        # Once total variance nears one, wings have no room to be steeper than the theory's.
        self._room = np.exp(-np.diff(np.exp(levels)))[:, None]
        self._resize(_FIRST_OWN, _FIRST_SHARED, np.ones_like(self._room))

    def _resize(self, own: float, shared: float, breaks: Floats) -> None:
        self.own, self.shared, self.breaks = own, shared, breaks
        total = self.steps[0, 1:] = own * _OWN + shared * (1 - _OWN)
        lost = self._forgotten * (own * _OWN / total)
        self.carried[1:, 1:] = (1 - lost) * self._room
        self.steps[1:, 1:] = total * lost * (2 - lost) * breaks
        self.band = self._precision()

    def _precision(self) -> Floats:
        precision = 1 / self.steps
        sides = np.zeros((len(precision), 2, SIZE))
        sides[:-1, 1] = -precision[1:] * self.carried[1:]
        sides[:, 0] = precision
        sides[:-1, 0] -= sides[:-1, 1] * self.carried[1:]
        return (sides.reshape(len(sides), -1) @ _BANDS).reshape(-1, WIDTH)

    def learn(
        self, correction: Floats, within: Floats, across: Floats, quoted: np.ndarray
    ) -> float:
        """MacKay's update, from the posterior's mean and covariance. It returns the most growth.

        Each variance becomes the squared size that was found, over the number of shapes that the
        quotes have fixed. `quoted` are the smiles that have any.
        """
        sizes, squares = correction @ _MEASURES[1:].T, _SQUARES[1:].reshape(SIZE - 1, -1).T
        doubt, joint = (blocks.reshape(len(sizes), -1) @ squares for blocks in (within, across))
        total, carried, steps = self.steps[0, 1:], self.carried[1:, 1:], self.steps[1:, 1:]

        share = self.shared * (1 - _OWN) / total**2
        found = self.shared * (sizes[quoted] ** 2).mean(0) @ share
        fixed = (total - doubt[quoted].mean(0)).clip(0) @ share
        shared = (_PRIOR_SHAPES + found) / (_PRIOR_SHAPES + fixed)

        found = self.own * ((sizes[1:] - carried * sizes[:-1]) ** 2 / steps).sum(1, keepdims=True)
        doubt = doubt[1:] + carried * (carried * doubt[:-1] - 2 * joint[:-1])
        fixed = (1 - doubt / steps).clip(0, 1).sum(1, keepdims=True)
        own = (_PRIOR_SHAPES + found.sum()) / (_PRIOR_SHAPES + fixed.sum())
        # A smile may change abruptly at an event, so each step has a size of its own too.
        breaks = (_PRIOR_SHAPES + found * self.breaks / own) / (_PRIOR_SHAPES + fixed)
        before = steps.copy()
        self._resize(own, shared, breaks)
        return float((self.steps[1:, 1:] / before).max())

    def step_variances(self) -> Floats:
        """Of the step to each smile [smiles, positions], where bands are kept."""
        return self.steps @ (SHAPES.T @ SPLINES) ** 2
