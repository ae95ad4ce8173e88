"""The premium of a put under a continuous yield, as an integral over its exercise boundary.

The boundary is the fixed point of Andersen, Lake and Offengelt (2016). It does not depend on the
strike, so it is found for each expiry at a few fixed volatilities and interpolated between them.
A premium therefore owes nothing to the other options that are priced with it.
"""

import numpy as np
from scipy.special import ndtr

from skinns_cli.pricing.american.time_value import Floats

LOWEST_VOLATILITY, HIGHEST_VOLATILITY = 0.005, 20.0

# These keep the error under 1e-5 of spot for three years and volatilities up to 200%.
_NODES, _INNER, _OUTER = 7, 6, 16  # of the boundary, of its own integrals and of the premium's
_FIRST_ROUNDS, _ROUNDS = 3, 5
_STEP = 0.2  # between the logarithms of the fixed volatilities
_FARTHEST = 5.0  # deviations above the boundary's limit, beyond which there is no premium
_CHUNK = 2048  # puts at once, so that temporaries stay in the cache
_LEVELS = int(np.log(HIGHEST_VOLATILITY / LOWEST_VOLATILITY) / _STEP) + 4

# Times to expiry are shares of the maturity. The boundary is held at Chebyshev points of the root.
_ROOTS = (1 - np.cos(np.pi * np.arange(_NODES + 1) / _NODES)) / 2


def _interpolation(times: Floats) -> Floats:
    """[nodes, times]: weights that give the boundary, which is zero at expiry, at these times."""
    held, wanted = (
        np.polynomial.chebyshev.chebvander(2 * r - 1, _NODES) for r in (_ROOTS, np.sqrt(times))
    )
    return np.linalg.solve(held.T, wanted.T)[1:]


def _quadrature(points: int) -> tuple[Floats, Floats]:
    """Times and weights on (0, 1) for an integrand that is smooth in the root of either end."""
    x, weights = np.polynomial.legendre.leggauss(points)
    angle = (x + 1) * np.pi / 4
    return np.sin(angle) ** 2, weights * np.sin(2 * angle) * np.pi / 4


_TIMES = _ROOTS[1:] ** 2
_INNER_TIMES, _INNER_WEIGHTS = _quadrature(_INNER)
_OUTER_TIMES, _OUTER_WEIGHTS = _quadrature(_OUTER)
_TO_INNER = _interpolation(np.outer(_TIMES, _INNER_TIMES).ravel())
_TO_OUTER = _interpolation(_OUTER_TIMES)


class BoundaryPuts:
    """Puts of strike one with one boundary: the rate is positive, or zero and above the yield."""

    def __init__(self, maturity: Floats, rate: Floats, dividend_yield: Floats) -> None:
        terms = np.array([maturity, rate * maturity, dividend_yield * maturity])
        order = np.lexsort(terms)
        is_new = np.diff(terms[:, order], prepend=0).any(0)
        self._expiry = np.empty(len(order), int)
        self._expiry[order] = is_new.cumsum() - 1
        self._maturity, self._interest, self._payout = terms[:, order[is_new]]
        interest, payout = self._interest[:, None], self._payout[:, None]
        self._log_limit = _log_limit(self._interest, self._payout)
        wait = 1 - _OUTER_TIMES
        self._earned = interest * np.exp(-interest * wait) * _OUTER_WEIGHTS
        self._forgone = payout * np.exp(-payout * wait) * _OUTER_WEIGHTS
        self._drift = (interest - payout) * wait
        self._depths = np.full((len(self._maturity) * _LEVELS, _NODES), np.nan)

    def premium(self, rows: np.ndarray, spot: Floats, volatility: Floats) -> Floats:
        """Of these rows. It is minus infinity for a put that is exercised at once."""
        expiry = self._expiry[rows]
        deviation = volatility * np.sqrt(self._maturity[expiry])
        height = np.log(spot) - self._log_limit[expiry]
        nearest = height + np.minimum(self._interest - self._payout, 0)[expiry]
        reached = np.flatnonzero(nearest < deviation * (_FARTHEST + deviation / 2))
        premium = np.zeros(len(rows))
        for start in range(0, len(reached), _CHUNK):
            at = reached[start : start + _CHUNK]
            squares = self._squared_depths(of := expiry[at], volatility[at])
            deviations = deviation[at, None] * np.sqrt(1 - _OUTER_TIMES)
            above = height[at, None] + np.sqrt(np.abs(squares @ _TO_OUTER))
            d1 = (above + self._drift[of]) / deviations + deviations / 2
            earned = np.einsum("ij,ij->i", self._earned[of], ndtr(deviations - d1))
            forgone = np.einsum("ij,ij->i", self._forgone[of], ndtr(-d1))
            is_exercised = height[at] < -np.sqrt(squares[:, -1])
            premium[at] = np.where(is_exercised, -np.inf, earned - spot[at] * forgone)
        return premium

    def _squared_depths(self, expiry: np.ndarray, volatility: Floats) -> Floats:
        """[rows, nodes]: cubic in the logarithms of both, in which they are nearly linear."""
        place = np.log(volatility / LOWEST_VOLATILITY) / _STEP
        level = place.astype(int)
        cells = (expiry * _LEVELS + level)[:, None] + np.arange(4)
        if len(new := np.unique(cells[np.isnan(self._depths[cells, 0])])):
            of, at = np.divmod(new, _LEVELS)
            deviation = LOWEST_VOLATILITY * np.exp(_STEP * (at - 1)) * np.sqrt(self._maturity[of])
            self._depths[new] = 2 * np.log(_depths(self._interest[of], self._payout[of], deviation))
        return np.exp(np.einsum("ji,ijk->ik", cubic_weights(place - level), self._depths[cells]))


def cubic_weights(t: Floats) -> Floats:
    """[4, ...]: Lagrange's weights on the points -1, 0, 1 and 2."""
    inner, outer = (t + 1) * (t - 2) / 2, t * (t - 1) / 6
    return np.array([outer * (2 - t), inner * (t - 1), inner * -t, outer * (t + 1)])


def _log_limit(interest: Floats, payout: Floats) -> Floats:
    """The log of the boundary at expiry, where the interest on the strike first beats the yield."""
    return np.log(np.divide(interest, payout, np.ones(len(payout)), where=payout > interest))


def _depths(interest: Floats, payout: Floats, deviation: Floats) -> Floats:
    """[puts, nodes]: how far the log boundary lies below its limit. Time is in maturities."""
    limit = _log_limit(interest, payout)[:, None]
    r, q, s = interest[:, None] * _TIMES, payout[:, None] * _TIMES, deviation[:, None] * _ROOTS[1:]
    depth = _first_depths(r, q, s, limit)
    wait = 1 - _INNER_TIMES
    inner = s[..., None] * np.sqrt(wait)
    drift = (r - q)[..., None] * wait / inner + inner / 2
    earned, forgone = (x[..., None] * np.exp(-x[..., None] * wait) * _INNER_WEIGHTS for x in (r, q))
    for _ in range(_ROUNDS):
        later = np.sqrt(np.abs(depth**2 @ _TO_INNER)).reshape(inner.shape)
        d1 = (later - depth[..., None]) / inner + drift
        own = (limit - depth + r - q) / s + s / 2
        cash = np.exp(-r) * ndtr(own - s) + np.einsum("ijk,ijk->ij", earned, ndtr(d1 - inner))
        asset = np.exp(-q) * ndtr(own) + np.einsum("ijk,ijk->ij", forgone, ndtr(d1))
        depth = np.maximum(
            limit + np.log(np.maximum(asset, 1e-300) / np.maximum(cash, 1e-300)), 1e-9
        )
    return depth


def _first_depths(r: Floats, q: Floats, s: Floats, limit: Floats) -> Floats:
    """The boundary of Barone-Adesi and Whaley, roughly."""
    tilt = (r - q) / s**2 - 0.5
    power = tilt + np.sqrt(tilt**2 + 2 / s**2 * (1 + r / 2 + r * r / 12))
    depth = np.minimum(
        s, limit + np.log1p(1 / np.maximum(tilt + np.sqrt(tilt**2 + 2 * r / s**2), 1e-9))
    )
    for _ in range(_FIRST_ROUNDS):
        d1 = (limit - depth + r - q) / s + s / 2
        cash = -np.expm1(-r) + np.exp(-r) * ndtr(d1 - s)
        asset = -np.expm1(-q) + np.exp(-q) * ndtr(d1)
        bend = np.exp(-q - d1 * d1 / 2) / (np.sqrt(2 * np.pi) * s)
        boundary = np.exp(limit - depth)
        miss = boundary * asset * (1 + 1 / power) - cash
        slope = boundary * (asset * (1 + 1 / power) + bend / power)
        depth = np.maximum(depth + miss / np.maximum(slope, 1e-300), depth / 4)
    return depth
