"""The premium of a put under a continuous yield, as an integral over its exercise boundary.

The boundary is the fixed point of Andersen, Lake and Offengelt (2016). It does not depend on the
strike, so it is found for each expiry at a few fixed volatilities and interpolated between them.
A premium therefore owes nothing to the other options that are priced with it.
"""

import numpy as np
from scipy.special import ndtr

from skinns_cli.pricing.american.time_value import Floats

LOWEST_VOLATILITY, HIGHEST_VOLATILITY = 0.005, 20.0

_FARTHEST = 4.5  # deviations above the boundary's limit, beyond which there is no premium
_CHUNK = 2048  # puts at once, so that temporaries stay in the cache
_FIRST_ROUNDS = 3


class Scheme:
    """How finely the boundary is found. Times to expiry are shares of the maturity."""

    def __init__(self, nodes: int, inner: int, outer: int, rounds: int, step: float) -> None:
        """`inner` and `outer` are the points of the boundary's integrals and of the premium's.

        `step` lies between the logarithms of the fixed volatilities.
        """
        self.rounds, self.step = rounds, step
        self.levels = int(np.log(HIGHEST_VOLATILITY / LOWEST_VOLATILITY) / step) + 4
        # The boundary is held at Chebyshev points in the root of time, and is known at expiry.
        self._points = -np.cos(np.pi * np.arange(nodes + 1) / nodes)
        self.roots = (1 + self._points[1:]) / 2
        self.inner_waits, self.inner_weights = _quadrature(inner)
        self.waits, self.weights = _quadrature(outer)
        self.to_inner = self._interpolation(np.outer(self.roots**2, 1 - self.inner_waits).ravel())
        self.to_outer = self._interpolation(1 - self.waits)

    def _interpolation(self, times: Floats) -> Floats:
        """[nodes, times]: the weights that give the boundary's squared depth at these times."""
        held, wanted = (
            np.polynomial.chebyshev.chebvander(points, len(self.roots))
            for points in (self._points, 2 * np.sqrt(times) - 1)
        )
        return np.linalg.solve(held.T, wanted.T)[1:]


def _quadrature(points: int) -> tuple[Floats, Floats]:
    """Times and weights on (0, 1) for an integrand that is smooth in the root of either end."""
    x, weights = np.polynomial.legendre.leggauss(points)
    angle = (x + 1) * np.pi / 4
    return np.sin(angle) ** 2, weights * np.sin(2 * angle) * np.pi / 4


FINE = Scheme(7, 6, 16, 5, 0.2)  # within 1e-5 of spot, to three years and a volatility of 200%
ROUGH = Scheme(4, 4, 8, 3, 0.45)  # a fifth of the work


class BoundaryPuts:
    """Puts of strike one with one boundary: the rate is positive, or zero and above the yield."""

    def __init__(
        self, maturity: Floats, rate: Floats, dividend_yield: Floats, scheme: Scheme
    ) -> None:
        self._scheme = scheme
        terms = np.array([maturity, rate * maturity, dividend_yield * maturity])
        order = np.lexsort(terms)
        is_new = np.diff(terms[:, order], prepend=0).any(0)
        self._expiry = np.empty(len(order), int)
        self._expiry[order] = is_new.cumsum() - 1
        self._maturity, self._interest, self._payout = terms[:, order[is_new]]
        interest, payout = self._interest[:, None], self._payout[:, None]
        self._log_limit = _log_limit(self._interest, self._payout)
        wait = scheme.waits
        self._earned = interest * np.exp(-interest * wait) * scheme.weights
        self._forgone = payout * np.exp(-payout * wait) * scheme.weights
        self._drift = (interest - payout) * wait
        self._depths = np.full((len(self._maturity) * scheme.levels, len(scheme.roots)), np.nan)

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
            deviations = deviation[at, None] * np.sqrt(self._scheme.waits)
            above = height[at, None] + np.sqrt(np.abs(squares @ self._scheme.to_outer))
            d1 = (above + self._drift[of]) / deviations + deviations / 2
            earned = np.einsum("ij,ij->i", self._earned[of], ndtr(deviations - d1))
            forgone = np.einsum("ij,ij->i", self._forgone[of], ndtr(-d1))
            is_exercised = height[at] < -np.sqrt(squares[:, -1])
            premium[at] = np.where(is_exercised, -np.inf, earned - spot[at] * forgone)
        return premium

    def _squared_depths(self, expiry: np.ndarray, volatility: Floats) -> Floats:
        """[rows, nodes]: cubic in the logarithms of both, in which they are nearly linear."""
        scheme = self._scheme
        place = np.log(volatility / LOWEST_VOLATILITY) / scheme.step
        level = place.astype(int)
        cells = (expiry * scheme.levels + level)[:, None] + np.arange(4)
        if len(new := np.unique(cells[np.isnan(self._depths[cells, 0])])):
            of, at = np.divmod(new, scheme.levels)
            deviation = (
                LOWEST_VOLATILITY * np.exp(scheme.step * (at - 1)) * np.sqrt(self._maturity[of])
            )
            self._depths[new] = 2 * np.log(
                _depths(self._interest[of], self._payout[of], deviation, scheme)
            )
        return np.exp(np.einsum("ji,ijk->ik", cubic_weights(place - level), self._depths[cells]))


def cubic_weights(t: Floats) -> Floats:
    """[4, ...]: Lagrange's weights on the points -1, 0, 1 and 2."""
    inner, outer = (t + 1) * (t - 2) / 2, t * (t - 1) / 6
    return np.array([outer * (2 - t), inner * (t - 1), inner * -t, outer * (t + 1)])


def _log_limit(interest: Floats, payout: Floats) -> Floats:
    """The log of the boundary at expiry, where the interest on the strike first beats the yield."""
    return np.log(np.divide(interest, payout, np.ones(len(payout)), where=payout > interest))


def _depths(interest: Floats, payout: Floats, deviation: Floats, scheme: Scheme) -> Floats:
    """[puts, nodes]: how far the log boundary lies below its limit. Time is in maturities."""
    limit = _log_limit(interest, payout)[:, None]
    r, q = (x[:, None] * scheme.roots**2 for x in (interest, payout))
    s = deviation[:, None] * scheme.roots
    depth = _first_depths(r, q, s, limit)
    wait = scheme.inner_waits
    inner = s[..., None] * np.sqrt(wait)
    drift = (r - q)[..., None] * wait / inner + inner / 2
    earned, forgone = (
        x[..., None] * np.exp(-x[..., None] * wait) * scheme.inner_weights for x in (r, q)
    )
    for _ in range(scheme.rounds):
        later = np.sqrt(np.abs(depth**2 @ scheme.to_inner)).reshape(inner.shape)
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
