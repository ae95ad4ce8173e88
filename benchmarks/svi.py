"""Raw SVI fitted to one expiry with SciPy: the practitioner's way to a day's surface.

Total variance is a + b (rho x + sqrt(x² + sigma²)) at x = ln(K/F) - m. Nothing ties one expiry to
the next, or keeps a slice free of butterfly arbitrage.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

FEWEST_QUOTES = 5

# SciPy's default takes over ten times as long, and lowers the error by at most 5%.
_TOLERANCE = 1e-2
# The slopes of the two wings stand in for b and rho, so that |rho| <= 1 is a simple bound.
_LOWER = (-np.inf, 0, 0, -np.inf, 1e-3)  # a, left slope, right slope, m, sigma
_SHAPES = np.stack(np.meshgrid(np.linspace(-1.5, 2.5, 9), np.geomspace(0.2, 4, 7))).reshape(2, -1)


def fit_svi(log_moneyness: np.ndarray, volatility: np.ndarray, maturity: float) -> Callable:
    """The smile with the least squared error in volatility, as a function of ln(K/F)."""
    # In units of the volatility at the money, every expiry's parameters are of order one.
    level = volatility[np.abs(log_moneyness).argmin()]
    deviation = level * maturity**0.5
    k, target = log_moneyness / deviation, volatility / level

    def jacobian(p: np.ndarray) -> np.ndarray:
        _, left, right, m, sigma = p
        x = k - m
        root = np.hypot(x, sigma)
        by_m = (left - right - (left + right) * x / root) / 2
        shape_columns = np.stack([by_m, (left + right) * sigma / (2 * root)], axis=1)
        return np.hstack([_basis(k, m, sigma), shape_columns]) / (2 * _smile(p, k))[:, None]

    def errors(p: np.ndarray) -> np.ndarray:
        return _smile(p, k) - target

    best = least_squares(errors, _start(k, target), jacobian, (_LOWER, np.inf), ftol=_TOLERANCE).x
    return lambda points: level * _smile(best, points / deviation)


def _start(k: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The best of a grid of m and sigma. Given those, the other three are a linear regression."""
    design = _basis(k, *_SHAPES[..., None]) / target[:, None]
    linear = np.linalg.solve(design.mT @ design, (design.mT @ target)[..., None])
    linear[:, 1:] = linear[:, 1:].clip(1e-6)
    best = np.square((design @ linear)[..., 0] - target).sum(1).argmin()
    return np.concatenate([linear[best, :, 0], _SHAPES[:, best]])


def _basis(k: np.ndarray, m: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    x = k - m
    root = np.hypot(x, sigma)
    return np.stack([np.ones_like(x), (root - x) / 2, (root + x) / 2], axis=-1)


def _smile(p: np.ndarray, k: np.ndarray) -> np.ndarray:
    return np.sqrt((_basis(k, *p[3:]) @ p[:3]).clip(1e-6))
