"""A model's European prices and sensitivities, turned into those of the American options.

The premium is taken at the model's own volatility. When the spot or the date moves, that volatility
moves as the model's own sensitivities say, so a model's smile reaches the premium's Greeks too.
"""

from typing import TYPE_CHECKING

import numpy as np

from skinns_cli.market.american.exercise import EarlyExercise, Terms
from skinns_cli.market.quotes import Floats

if TYPE_CHECKING:
    from skinns_cli.pricing.american.options import AmericanOptions

_VOLATILITY_STEP = 0.03  # of the volatility
_ROUNDING = 1e-9  # of spot


class AmericanValues:
    """All is in points, and of each option's own side. Arguments are the European values."""

    def __init__(self, exercise: EarlyExercise, terms: Terms) -> None:
        self._terms, self._options = terms, exercise.options(terms)
        self._exercise_value = terms.exercise_value()

    def european(self, quoted: Floats) -> Floats:
        """The inverse of `price`."""
        return quoted - self._options.premium_within(quoted)

    def price(self, european: Floats) -> Floats:
        return np.maximum(_price(self._options, european), self._exercise_value)

    def in_spot(
        self, european: Floats, delta: Floats, gamma: Floats | float = 0.0
    ) -> tuple[Floats, Floats, Floats]:
        """The price, delta and gamma. Delta is right without the European gamma too."""
        options, spot = self._options, self._terms.spot
        middle, step = _price(options, european), options.spot_step(european)
        slopes, moves = [], np.expm1([step, -step])
        for move in moves:
            moved = options.at_spot(options.spot * (1 + move))
            shift = spot * (moved.asset / options.asset - 1)
            there = european + shift * (delta + shift * np.nan_to_num(gamma) / 2)
            slopes.append((_price(moved, there) - middle) / (move * spot))
        bend = 2 * (slopes[0] - slopes[1]) / ((moves[0] - moves[1]) * spot)
        slope = slopes[0] - bend * moves[0] * spot / 2
        is_exercised = self._is_exercised(middle) & ~np.isnan(delta)
        return (
            np.maximum(middle, self._exercise_value),
            np.where(is_exercised, 1.0 - 2 * self._terms.is_put, slope),
            np.where(is_exercised, 0, bend) + 0 * gamma,
        )

    def theta(self, european: Floats, delta: Floats, theta: Floats) -> Floats:
        """`theta` holds the yield constant, whereas a cash dividend only comes nearer."""
        terms, step, prices = self._terms, self._options.time_step(), []
        for years in (step, -step):
            later = self._options.later(years)
            assumed = self._options.asset * np.exp(terms.dividend_yield * years)
            shift = terms.spot * (later.asset / assumed - 1)
            prices.append(_price(later, european + theta * years + np.nan_to_num(delta) * shift))
        found = (prices[0] - prices[1]) / (2 * step)
        return np.where(self._is_exercised(_price(self._options, european)), 0 * theta, found)

    def vega(self, european: Floats, vega: Floats, volatility: Floats) -> Floats:
        step = _VOLATILITY_STEP * volatility
        up, down = (_price(self._options, european + vega * move) for move in (step, -step))
        is_exercised = self._is_exercised(_price(self._options, european))
        return np.where(is_exercised, 0, (up - down) / (2 * step))

    def _is_exercised(self, price: Floats) -> np.ndarray:
        value = np.maximum(self._exercise_value, self._options.exercise_value)
        return (value > 0) & (price <= value + _ROUNDING * self._terms.spot)


def _price(options: "AmericanOptions", european: Floats) -> Floats:
    return european + options.premium_over(european)
