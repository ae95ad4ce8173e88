"""The risk-neutral density, as the second derivative of call prices in the strike."""

from collections.abc import Callable
from numbers import Real

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError

Calls = Callable[[np.ndarray, np.ndarray], pd.DataFrame]
"""From strikes over spot and maturities, to the table that `price` gives."""

_POINTS, _LONGEST = 401, 10
_DEVIATIONS = (-60, 20)  # of the log level; an index's left tail is far the longer
_MONEYNESS = (0.005, 20)
_USUAL_VOLATILITY = 0.2
_ROUNDING = 1e-6  # a probability this small is the pricer's own error


def density(calls: Calls, maturity: float) -> pd.Series:
    """Indexed by the index's level. It is negative only where the model allows an arbitrage."""
    if not isinstance(maturity, Real) or not 0 < maturity <= _LONGEST:
        raise UserError(
            f"maturity is {maturity!r}. Give it in years, above 0 and up to {_LONGEST}."
        )
    middle = calls(np.ones(1), np.array([maturity], float)).iloc[0]
    deviation = np.nan_to_num(middle["implied_volatility"], nan=_USUAL_VOLATILITY) * maturity**0.5
    ends = np.clip(np.array(_DEVIATIONS), *np.log(_MONEYNESS) / deviation)
    moneyness = np.exp(deviation * np.sinh(np.linspace(*np.arcsinh(ends), _POINTS)))
    priced = calls(moneyness, np.full(_POINTS, float(maturity)))
    strike, growth = priced["strike"].to_numpy(), np.exp(middle["rate"] * maturity)
    probability = np.diff(np.diff(priced["price"]) / np.diff(strike)) * growth
    probability[(probability < 0) & (probability > -_ROUNDING)] = 0
    level = pd.Index(strike[1:-1], name="level")
    found = pd.Series(2 * probability / (strike[2:] - strike[:-2]), level, name="density")
    found.attrs["forward"] = middle["spot"] * growth * np.exp(-middle["dividend_yield"] * maturity)
    return found
