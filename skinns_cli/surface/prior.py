"""The prior of the correction to the theory: a Gaussian process, Markov from smile to smile."""

import numpy as np
from scipy.linalg import eigh, null_space

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.banded import WIDTH, band_of
from skinns_cli.surface.basis import CENTRES, SIZE, stencil
from skinns_cli.surface.ssvi import level_covariance

_SIZE, _WING_GROWTH, _LENGTH, _POWER = 0.05, 15.0, 0.6, 3.0
_STEP, _STEP_FADE, _STEP_LENGTH, _STEP_GROWTH = 0.025, 0.75, 0.3, 6.0
_FADE, _AGE = 0.85, 1.0
_SMOOTH, _STEP_SMOOTH = 3.5, 3.5
_MEMORY = 4.0  # in log variance
_OWN_STEP = 0.005  # expiries differ as if at least this far apart
_PRIOR_STEPS, _PRIOR_SHAPES, _PRIOR_SIZES = 5.0, 5.0, 3.0


def _matern(size: Floats, length: float, nu) -> Floats:
    from scipy.special import gamma, kv

    gap = np.abs(CENTRES[:, None] - CENTRES) * ((2 * nu) ** 0.5 / length) + 1e-9
    return np.outer(size, size) * 2 ** (1 - nu) / gamma(nu) * gap**nu * kv(nu, gap)


def _setup() -> None:
    global _SHARED, _OWN, _MEASURES, _SHAPES, _SQUARES, _BANDS
    own = _matern(
        _STEP * (1 + _STEP_GROWTH * CENTRES**2) / np.sqrt(1 + (CENTRES / _STEP_FADE) ** 12),
        _STEP_LENGTH,
        _STEP_SMOOTH,
    )
    shared = _matern(
        _SIZE * (1 + _WING_GROWTH * CENTRES**4) / np.sqrt(1 + (CENTRES / _FADE) ** 12),
        _LENGTH,
        _SMOOTH,
    )
    free = null_space(stencil(np.zeros(1)).matrices()[0].T)
    own, shared = (np.linalg.inv(free.T @ np.linalg.solve(x, free)) for x in (own, shared))
    _OWN, measures = eigh(own, own + shared)
    _SHARED = 1 - _OWN
    _SHAPES = np.column_stack([1 - 0.6 * CENTRES**2, free @ np.linalg.inv(measures.T)])
    _MEASURES = np.linalg.inv(_SHAPES)
    squares = _MEASURES[:, :, None] * _MEASURES[:, None]
    _SQUARES = squares.reshape(SIZE, -1).T.copy()
    zero = np.zeros_like(squares)
    _BANDS = band_of(np.concatenate([np.dstack([squares, zero]), np.dstack([zero, squares])]))
    _BANDS = _BANDS.reshape(2 * SIZE, -1)


_setup()


def usual_shapes() -> Floats:
    return _SHAPES


class Prior:
    """Shape m of smile j is `carried[j, m]` times that of smile j - 1, plus a random step."""

    def __init__(self, maturities: Floats, levels: Floats, events: float) -> None:
        self._lost = -np.expm1(-(np.diff(levels, prepend=-np.inf) + _OWN_STEP) / _MEMORY)[:, None]
        own = level_covariance(maturities, maturities, events) / 4
        shared = np.append(0, level_covariance(maturities[1:], maturities[:-1], events) / 4)
        self._level_carried = shared / np.roll(own, 1)
        self._level_steps = own - self._level_carried * shared
        self._kept = np.exp(-_AGE * np.diff(np.exp(levels), prepend=0))[:, None]
        self.scales, self._breaks = np.ones(3), np.ones((len(levels), 1))
        self._refresh()

    def _refresh(self) -> None:
        level, own, shared = self.scales
        self._total = total = own * _OWN + shared * _SHARED
        lost = self._lost * (own * _OWN / total)
        lost[0] = 1
        self.carried = np.column_stack([self._level_carried, (1 - lost) * self._kept])
        self.steps = np.column_stack(
            [level * self._level_steps, total * lost * (2 - lost) * self._breaks]
        )

    def band(self) -> Floats:
        """The precision of the coefficients."""
        precision = 1 / self.steps
        sides = np.zeros((len(precision), 2, SIZE))
        sides[:-1, 1] = -precision[1:] * self.carried[1:]
        sides[:, 0] = precision
        sides[:-1, 0] -= sides[:-1, 1] * self.carried[1:]
        return (sides.reshape(len(sides), -1) @ _BANDS).reshape(-1, WIDTH)

    def update(self, correction: Floats, own: Floats, across: Floats, quoted) -> None:
        """MacKay's update of the steps' sizes, from the posterior's mean and covariance blocks."""
        sizes = correction @ _MEASURES.T
        doubt, shared = (blocks.reshape(len(sizes), -1) @ _SQUARES for blocks in (own, across))
        carried, steps = self.carried[1:], self.steps[1:]
        found = (sizes[1:] - carried * sizes[:-1]) ** 2 / steps
        freedom = (
            1 - (doubt[1:] + carried * (carried * doubt[:-1] - 2 * shared[:-1])) / steps
        ).clip(0, 1)
        share = self.scales[2] * _SHARED / self._total**2
        whole = (
            (sizes[quoted, 1:] ** 2).mean(0) @ share,
            (self._total - doubt[quoted, 1:].mean(0)).clip(0) @ share,
        )
        found, freedom = (np.column_stack([x[:, 0], x[:, 1:].sum(1)]) for x in (found, freedom))
        change = (_PRIOR_STEPS + found.sum(0)) / (_PRIOR_STEPS + freedom.sum(0))
        self.scales[:2] *= change
        self.scales[2] *= (_PRIOR_SIZES + whole[0]) / (_PRIOR_SIZES + whole[1])
        # The smile may break at an event, so each step has a size of its own too.
        found = found[:, 1:] / change[1] * self._breaks[1:]
        self._breaks[1:] = (_PRIOR_SHAPES + found) / (_PRIOR_SHAPES + freedom[:, 1:])
        self._refresh()

    def between(self, splines: Floats) -> Floats:
        """The variance [smiles, points] of the step to each smile."""
        return self.steps @ (_SHAPES.T @ splines) ** 2
