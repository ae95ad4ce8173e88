"""Raw SVI fitted to each expiry with SciPy: the practitioner's way to a day's surface.

Total variance is a + b (rho x + sqrt(x² + sigma²)) at x = ln(K/F) - m. Nothing ties one expiry to
the next, or keeps a slice free of butterfly arbitrage.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.observations import Observations

FEWEST_QUOTES = 5
_FULL_VEGA = 0.048  # for each unit of deviation. It is that of a delta of 0.02 or 0.98.

# SciPy's default takes over ten times as long, and lowers the error by at most 5%.
_TOLERANCE = 1e-2
# The slopes of the two wings stand in for b and rho, so that |rho| <= 1 is a simple bound.
_LOWER = (-np.inf, 0, 0, -np.inf, 1e-3)  # a, left slope, right slope, m, sigma
_RIDGE = 1e-12 * np.eye(3)
_SHAPES = np.stack(np.meshgrid(np.linspace(-1.5, 2.5, 9), np.geomspace(0.2, 4, 7))).reshape(2, -1)


@dataclass(frozen=True)
class SviSurface:
    """Total variance is linear between the smiles. Beyond them, volatility is constant."""

    maturities: Floats  # [smiles]
    parameters: Floats  # [smiles, 6]: those of `_smile`, and then the volatility that scales them

    def volatility(self, log_moneyness: Floats, maturity: Floats) -> Floats:
        within = maturity.clip(self.maturities[0], self.maturities[-1])
        place = np.nan_to_num(np.interp(within, self.maturities, np.arange(len(self.maturities))))
        total = np.zeros_like(within)
        for smile, share in ((np.floor(place), 1 - place % 1), (np.ceil(place), place % 1)):
            p = self.parameters[smile.astype(int)].T
            deviation = p[5] * np.sqrt(self.maturities[smile.astype(int)])
            total += share * (deviation * _smile(p[:5], log_moneyness / deviation)) ** 2
        return np.sqrt(total / within)


def fit_svi(quotes: Observations) -> SviSurface:
    """By least squares in volatility, with less weight beyond deltas of 0.02 and 0.98."""
    volatility, root = np.exp(quotes.log_volatility), np.sqrt(quotes.maturity)
    weights = np.minimum(quotes.vega / quotes.deviation / _FULL_VEGA, 1)
    maturities, parameters = [], []
    for rows in _groups(quotes.expiry):
        maturities.append(maturity := np.median(quotes.maturity[rows]))
        k = quotes.log_moneyness[rows] * (maturity**0.5 / root[rows])
        parameters.append(_fit_smile(k, volatility[rows], weights[rows], maturity))
    if not maturities:
        return SviSurface(quotes.expiries[:1], np.array([[1, 0, 0, 0, 1, np.median(volatility)]]))
    return SviSurface(np.array(maturities), np.array(parameters))


def _groups(expiry: np.ndarray) -> Iterator[slice]:
    """The rows of each expiry. Neighbours with too few quotes of their own share a smile."""
    start, counts = 0, np.bincount(expiry)
    for count, end in zip(counts, counts.cumsum(), strict=True):
        if count >= FEWEST_QUOTES:
            start = end - count
        if end - start >= FEWEST_QUOTES:
            yield slice(start, end)
            start = end


def _fit_smile(
    log_moneyness: Floats, volatility: Floats, weights: Floats, maturity: float
) -> Floats:
    # In units of the volatility at the money, every expiry's parameters are of order one.
    level = volatility[np.abs(log_moneyness).argmin()]
    deviation = level * maturity**0.5
    k, target = log_moneyness / deviation, volatility / level

    def jacobian(p: Floats) -> Floats:
        _, left, right, m, sigma = p
        x = k - m
        root = np.hypot(x, sigma)
        by_m = (left - right - (left + right) * x / root) / 2
        shape_columns = np.stack([by_m, (left + right) * sigma / (2 * root)], axis=1)
        return (
            np.hstack([_basis(k, m, sigma), shape_columns])
            * (weights / (2 * _smile(p, k)))[:, None]
        )

    def errors(p: Floats) -> Floats:
        return (_smile(p, k) - target) * weights

    start = _start(k, target, weights)
    return np.append(
        scipy.optimize.least_squares(errors, start, jacobian, (_LOWER, np.inf), ftol=_TOLERANCE).x,
        level,
    )


def _start(k: Floats, target: Floats, weights: Floats) -> Floats:
    """The best of a grid of m and sigma. Given those, the other three are a linear regression."""
    design = _basis(k, *_SHAPES[..., None]) * (weights / target)[:, None]
    target = target * weights
    linear = np.linalg.solve(design.mT @ design + _RIDGE, (design.mT @ target)[..., None])
    linear[:, 1:] = linear[:, 1:].clip(1e-6)
    best = np.square((design @ linear)[..., 0] - target).sum(1).argmin()
    return np.concatenate([linear[best, :, 0], _SHAPES[:, best]])


def _basis(k: Floats, m: Floats, sigma: Floats) -> Floats:
    x = k - m
    root = np.hypot(x, sigma)
    return np.stack([np.ones_like(x), (root - x) / 2, (root + x) / 2], axis=-1)


def _smile(p: Floats, k: Floats) -> Floats:
    level, left, right, m, sigma = p
    x = k - m
    variance = level + (left + right) / 2 * np.hypot(x, sigma) + (right - left) / 2 * x
    return np.sqrt(np.maximum(variance, 1e-6))
