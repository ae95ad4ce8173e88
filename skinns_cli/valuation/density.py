"""The risk-neutral density, as the second derivative of call prices in the strike."""

from numbers import Real

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.models.loss import USUAL_VOLATILITY
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.valuation.last_day import LastDay

_POINTS, _LONGEST = 401, 10
# The ends of the log level: these many deviations, as an index's left tail is far the longer,
# but no further than these multiples of the forward, unless a lognormal's own tails are.
_DEVIATIONS, _MULTIPLES, _LOGNORMAL_DEVIATIONS = (60, 20), (200, 20), 5
# An upward skew, as of VIX or a takeover, needs the upper end this many times as far.
_REACHES, _LOST_MEAN = (1, 2, 4), 2e-4
_ROUNDING = 1e-6  # a probability this small is the pricer's own error


def density(day: LastDay, maturity: float) -> pd.Series:
    """Indexed by the underlying's level, and negative only where the model allows an arbitrage."""
    if not isinstance(maturity, Real) or not 0 < maturity <= _LONGEST:
        raise UserError(
            f"maturity is {maturity!r}. Give it in years, above 0 and up to {_LONGEST}."
        )
    at_spot = day.contracts(1, maturity)
    forward, discount = float((-at_spot.log_moneyness()).exp()), float(at_spot.discount())
    middle = day.contracts(forward, maturity)
    volatility = implied_volatility(middle, day.calls(middle)).nan_to_num(USUAL_VOLATILITY)
    for reach in _REACHES:
        strike = forward * np.exp(_log_levels(float(volatility) * maturity**0.5, reach))
        calls = day.calls(day.contracts(strike, maturity)).numpy()
        if calls[-1] < _LOST_MEAN * forward:
            break
    probability = np.diff(np.diff(calls) / np.diff(strike)) / discount
    # A far level weighs more in the mean, so less is forgiven there.
    probability[(probability < 0) & (probability * strike[1:-1].clip(min=1) > -_ROUNDING)] = 0
    level = day.spot * strike
    values = 2 * probability / (level[2:] - level[:-2])
    found = pd.Series(values, pd.Index(level[1:-1], name="level"), name="density")
    found.attrs["forward"] = day.spot * forward
    return found


def _log_levels(deviation: float, reach: float) -> np.ndarray:
    """Over the forward, and closest together around it."""
    lognormal = deviation * (deviation / 2 + _LOGNORMAL_DEVIATIONS)
    below, above = np.minimum(_DEVIATIONS, np.log(_MULTIPLES).clip(min=lognormal) / deviation)
    return deviation * np.sinh(np.linspace(-np.arcsinh(below), np.arcsinh(reach * above), _POINTS))
