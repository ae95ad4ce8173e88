"""Black's formula for the option out of the money, over the lesser of the forward and the strike.

`distance` is |ln(K/F)| and `deviation` is the volatility times the root of maturity.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

Floats = NDArray[np.float64]


def time_value(distance: Floats, deviation: Floats) -> tuple[Floats, Floats]:
    """The value, and its slope in the deviation."""
    d1 = deviation / 2 - distance / deviation
    value = ndtr(d1) - np.exp(distance) * ndtr(d1 - deviation)
    return value, np.exp(d1 * d1 / -2) / np.sqrt(2 * np.pi)


def implied_deviation(distance: Floats, value: Floats) -> Floats:
    """The inverse, by the steps of `black_scholes.implied_volatility`. Bounds are not checked."""
    value, strike = value.clip(1e-30, 1 - 1e-6), np.exp(distance)
    d1 = ndtri(value * (value + strike) / (2 * value + (strike - 1)))
    deviation = np.maximum(d1 + np.sqrt(d1 * d1 + 2 * distance), 1e-8)
    for _ in range(3):
        reached, slope = time_value(distance, deviation)
        slope /= (reached := np.maximum(reached, 1e-300))
        newton = np.log(value / reached) / np.maximum(slope, 1e-300)
        bend = (distance / deviation) ** 2 / deviation - deviation / 4 - slope
        deviation = np.maximum(deviation + newton / np.maximum(1 + newton * bend / 2, 0.5), 1e-8)
    return deviation
