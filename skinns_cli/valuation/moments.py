"""Risk-neutral moments of the log return, from the whole of each smile.

For x = ln(S_T/F) and a payoff f that is zero at the forward, E f(x) is the integral over k of
(f''(k) - f'(k)) exp(-k) times the option out of the money at k (Bakshi, Kapadia and Madan, 2003).
"""

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.surface.black import time_value
from skinns_cli.valuation.smiles import Smiles

DAYS = np.array([30, 91, 182, 365])

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)  # on each side of the forward
_FARTHEST = 200.0  # in ln(K/F)
_FARTHEST_INVERTED = 12.0  # where only a call's price is known, rounding swamps the puts beyond


def moments(smiles: Smiles) -> dict[str, np.ndarray]:
    """The table's columns. `vix` is annual and in points, and `variance` is over the days."""
    years = DAYS / DAYS_A_YEAR
    scale = smiles.deviation(years)[:, None]
    half = np.arcsinh((_FARTHEST if smiles.is_direct else _FARTHEST_INVERTED) / scale) / 2
    distance = half * np.concatenate([_NODES - 1, _NODES + 1])
    k = scale * np.sinh(distance)
    widths = scale * np.cosh(distance) * half * np.tile(_WEIGHTS, 2)
    # An option with no volatility has no time value.
    values = np.nan_to_num(time_value(k, smiles.deviations(np.nan_to_num(k), years)))
    mass = values * np.exp(-k) * widths
    payoffs = (-1, 2 - 2 * k, 6 * k - 3 * k**2, 12 * k**2 - 4 * k**3)
    mean, second, third, fourth = ((mass * payoff).sum(1) for payoff in payoffs)
    variance = second - mean**2
    variance[~(variance > 0)] = np.nan  # as from a model that allows an arbitrage
    return {
        "days": DAYS,
        "vix": 100 * np.sqrt(-2 * mean / years),
        "variance": variance,
        "skewness": (third - 3 * mean * second + 2 * mean**3) / variance**1.5,
        "kurtosis": (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2,
    }
