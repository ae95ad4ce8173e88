"""How far a quote may lie from the surface, learned from the quotes.

A quote's error in log volatility has Student's t distribution, so that a stale or wild one loses
its say. Its squared scale has three parts: one that follows the spread, one that is the same for
every price, as rounding to a tick is, and one that is the same for every volatility.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.observations import Observations

_FREEDOM = 4.0  # of the t distribution
_MEDIAN_SQUARE = 0.549  # of that distribution
_WRONG = 12.0  # scales. A quote much further off than this has no say at all.
_FIRST_SCALES = np.array([0.25, 0.15, 0.001])  # of the three parts, until the quotes say otherwise
_USUAL_SPREAD = 0.02  # half of it over the price, for a median option that is quoted without one
_LEAST_SHARE = 0.3  # of half the spread. Finer detail in the midpoints is no evidence of a shape.
_LEAST_SCALE = 5e-5  # about what the splines can resolve
_SLACK_CEILING = 0.003  # the weight that a ceiling keeps while the surface is well below it
_PRIOR_QUOTES = 4.0  # a current estimate counts as much as this many quotes
_NEIGHBOURS = 11  # their median sees through a run of stale quotes


def robust_weights(squares: Floats) -> Floats:
    """The share of its weight that a quote keeps, given its squared error over its scale's."""
    return (_FREEDOM + 1) / (_FREEDOM + squares)


class Noise:
    """`variance` is each quote's squared scale. One whose bid has no time value `is_ceiling`."""

    def __init__(self, quotes: Observations) -> None:
        value, is_known = quotes.time_value, quotes.half_spread > 0
        # Spreads grow roughly as the root of the price.
        if is_known.any():
            usual = np.mean(quotes.half_spread[is_known] / np.sqrt(value[is_known]))
        else:
            usual = _USUAL_SPREAD * np.sqrt(np.median(value))
        spread = np.where(is_known, quotes.half_spread, usual * np.sqrt(value))
        tick = np.partition(spread, len(spread) // 20)[len(spread) // 20]
        parts = np.stack([spread / quotes.vega, tick / quotes.vega, np.ones_like(spread)])
        self._parts = (parts * _FIRST_SCALES[:, None]) ** 2
        self._least = (is_known * _LEAST_SHARE * parts[0]) ** 2 + _LEAST_SCALE**2
        self._scale(1.0)
        self.is_ceiling = quotes.half_spread > 0.999 * value

    @property
    def first_variance(self) -> Floats:
        """`variance` until a fit has shown which ceilings are in its way."""
        return self.variance / np.where(self.is_ceiling, _SLACK_CEILING, 1)

    def start(self, expiry: np.ndarray, distance: Floats, errors: Floats) -> Floats:
        """First weights, and a first scale, from how each error differs from its neighbours'."""
        gaps, variance = np.abs(np.diff(distance)) + 1e-9, self.variance
        right = gaps[:-1] / (gaps[:-1] + gaps[1:])
        bend = errors[1:-1] - (1 - right) * errors[:-2] - right * errors[2:]
        expected = variance[1:-1] + (1 - right) ** 2 * variance[:-2] + right**2 * variance[2:]
        inner = np.flatnonzero((expiry[:-2] == expiry[2:]) & ~self.is_ceiling[1:-1])
        bends = np.zeros_like(variance)
        if len(inner):
            squares = (bend**2 / expected)[inner]
            ratio = np.median(squares) / _MEDIAN_SQUARE + 1e-12
            self._scale(ratio ** (len(inner) / (len(inner) + 4 * _PRIOR_QUOTES)))
            bends[inner + 1] = squares * (variance / self.variance)[inner + 1]
        away = (errors - _running_median(errors)) ** 2 / self.variance
        return robust_weights(np.maximum(bends, away)) / self.first_variance

    def learn(self, errors: Floats, uncertainty: Floats) -> None:
        """From each quote's error against the fit of the others, and the variance of that fit."""
        squares, is_firm = errors**2, ~self.is_ceiling
        for _ in range(3):
            total = self.variance + uncertainty
            shares, ratios = self._parts * (is_firm / total), squares / total
            found = shares @ (ratios * robust_weights(ratios))
            self._scale(((_PRIOR_QUOTES + found) / (_PRIOR_QUOTES + shares.sum(1)))[:, None])

    def weights(self, errors: Floats, uncertainty: Floats | None = None) -> Floats:
        """For the next fit. No quote is dismissed until the `uncertainty` about it is known."""
        if uncertainty is None:
            weights = robust_weights(errors**2 / self.variance)
        else:
            squares = errors**2 / (self.variance + uncertainty)
            weights = robust_weights(squares) / (1 + (squares / _WRONG**2) ** 2)
        return weights * np.where(self.is_ceiling & (errors > 0), _SLACK_CEILING, 1) / self.variance

    def _scale(self, factors: Floats | float) -> None:
        self._parts *= factors
        self.variance = self._parts.sum(0) + self._least


def _running_median(values: Floats) -> Floats:
    # SciPy 1.15's median_filter corrupts memory.
    half = _NEIGHBOURS // 2
    windows = sliding_window_view(np.pad(values, half, mode="reflect"), _NEIGHBOURS)
    return np.sort(windows)[:, half]
