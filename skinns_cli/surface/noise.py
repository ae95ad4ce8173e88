"""How far a quote may lie from the surface, learned from the quotes.

A quote's error in log volatility has Student's t distribution, so that a stale or wild one loses
its say. Its squared scale has three parts: one that follows the spread, one that is the same for
every price, as rounding to a tick is, and one that is the same for every volatility.
"""

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.observations import Observations

FREEDOM = 4.0  # of the t distribution
_FIRST_SCALES = np.array([0.25, 0.15, 0.001])  # of the three parts, until the quotes say otherwise
_USUAL_SPREAD = 0.02  # half of it over the price, for a median option that is quoted without one
_LEAST_SCALE = 2e-5  # about what the splines can resolve
_PRIOR_QUOTES = 4.0  # a current estimate counts as much as this many quotes
_MEDIAN_SQUARE = 0.549  # of that distribution


def robust_weights(squares: Floats) -> Floats:
    """The share of its weight that a quote keeps, given its squared error over its scale's."""
    return (FREEDOM + 1) / (FREEDOM + squares)


class Noise:
    def __init__(self, quotes: Observations) -> None:
        value, is_known = quotes.time_value, quotes.half_spread > 0
        # Spreads grow roughly as the root of the price.
        if is_known.any():
            usual = np.mean(quotes.half_spread[is_known] / np.sqrt(value[is_known]))
        else:
            usual = _USUAL_SPREAD * np.sqrt(np.median(value))
        spread = np.where(is_known, quotes.half_spread, usual * np.sqrt(value))
        tick = np.partition(spread, len(spread) // 20)[len(spread) // 20]
        # If the bid has no time value, the quote is only a ceiling.
        doubt = np.where(quotes.half_spread > 0.999 * value, 10, 1) / quotes.vega
        parts = np.stack([spread * doubt, tick * doubt, np.ones_like(spread)])
        self._parts = (parts * _FIRST_SCALES[:, None]) ** 2

    @property
    def variance(self) -> Floats:
        """The squared scale of each quote's error."""
        return self._parts.sum(0) + _LEAST_SCALE**2

    def start(self, expiry: np.ndarray, distance: Floats, residuals: Floats) -> Floats:
        """First weights, and a first scale, from each quote's gap to the line of its neighbours."""
        gaps = np.diff(distance) + 1e-9
        right = (gaps[:-1] / np.abs(gaps[:-1] + gaps[1:]).clip(1e-9)).clip(0, 1)
        left, variance = 1 - right, self.variance
        bend = residuals[1:-1] - left * residuals[:-2] - right * residuals[2:]
        squares = bend**2 / (variance[1:-1] + left**2 * variance[:-2] + right**2 * variance[2:])
        inner = np.flatnonzero(expiry[:-2] == expiry[2:])
        weights = np.ones_like(variance)
        if len(inner):
            ratio = np.median(squares[inner]) / _MEDIAN_SQUARE + 1e-12
            ratio **= len(inner) / (len(inner) + 4 * _PRIOR_QUOTES)
            self._parts *= ratio
            weights[inner + 1] = robust_weights(squares[inner] / ratio)
        return weights / self.variance

    def update(self, residuals: Floats, weights: Floats, uncertainty: Floats) -> Floats:
        """The next weights, after a fit with `weights` that left this variance at each quote."""
        # Each quote is judged by the fit that the others would give.
        freedom = (1 - weights * uncertainty).clip(1e-6, 1)
        squares, uncertainty = (residuals / freedom) ** 2, uncertainty / freedom
        for _ in range(3):
            total = self.variance + uncertainty
            shares, ratios = self._parts / total, squares / total
            found = shares @ (ratios * robust_weights(ratios))
            self._parts *= ((_PRIOR_QUOTES + found) / (_PRIOR_QUOTES + shares.sum(1)))[:, None]
        variance = self.variance
        self.surprises = squares / (variance + uncertainty)
        return robust_weights(self.surprises) / variance
