"""Black's formula for the option out of the money, which keeps its digits far into both tails."""

import numpy as np
import scipy

from skinns_cli.market.quotes import Floats


def time_value(log_moneyness: Floats, deviation: Floats) -> Floats:
    """Undiscounted and over the forward. `deviation` is volatility times the root of maturity."""
    sign, d1 = np.where(log_moneyness < 0, -1, 1), deviation / 2 - log_moneyness / deviation
    ndtr = scipy.special.ndtr
    return sign * (ndtr(sign * d1) - np.exp(log_moneyness) * ndtr(sign * (d1 - deviation)))
