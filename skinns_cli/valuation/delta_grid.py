"""A day's volatilities at standard maturities and deltas, as in OptionMetrics' `vsurfd`."""

import numpy as np
import scipy

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats
from skinns_cli.surface.black import time_value
from skinns_cli.valuation.smiles import Smiles

DAYS = np.array([10, 30, 60, 91, 122, 152, 182, 273, 365, 547, 730])
DELTAS = np.concatenate([np.arange(-90, -5, 5), np.arange(10, 95, 5)])

_DISTANCES = np.sinh(np.linspace(-4, 4, 81))  # from the forward, in deviations at the money
_REFINEMENTS = 3


def delta_grid(smiles: Smiles) -> dict[str, np.ndarray]:
    """The table's columns. Deltas are Black-Scholes's in the spot, and premiums are European."""
    years = DAYS / DAYS_A_YEAR
    days, delta = DAYS.repeat(len(DELTAS)), np.tile(DELTAS, len(DAYS))
    maturity, sign = days / DAYS_A_YEAR, np.sign(delta)
    rate, dividend_yield = (column.repeat(len(DELTAS)) for column in smiles.carry(years))
    d1 = sign * scipy.special.ndtri(np.abs(delta) / 100 * np.exp(dividend_yield * maturity))
    k = _log_moneyness(smiles, years, d1.reshape(len(DAYS), -1)).ravel()
    is_found = np.isfinite(k)
    k = np.nan_to_num(k)
    volatility, low, high = (
        np.where(is_found, column, np.nan)
        for column in (smiles.volatility(k, maturity), *smiles.band(k, maturity))
    )
    forward = np.where(is_found, smiles.spot * np.exp((rate - dividend_yield) * maturity), np.nan)
    value = time_value(k, volatility * np.sqrt(maturity)) + (-sign * np.expm1(k)).clip(0)
    return {
        "days": days,
        "delta": delta,
        "cp_flag": np.where(delta > 0, "C", "P"),
        "impl_volatility": volatility,
        "impl_strike": forward * np.exp(k),
        "impl_premium": forward * value * np.exp(-rate * maturity),
        "volatility_low": low,
        "volatility_high": high,
        "extrapolated": smiles.is_extrapolated(k, maturity) | ~is_found,
    }


def _log_moneyness(smiles: Smiles, years: Floats, wanted: Floats) -> Floats:
    """Where d1 has the wanted values [maturities, deltas], or NaN.

    Without arbitrage d1 falls with the strike. A table inverts it, and then corrects its own error.
    """

    def d1_at(k: Floats) -> Floats:
        deviation = smiles.deviations(np.nan_to_num(k), years)
        return deviation / 2 - k / deviation

    strikes = smiles.deviation(years)[:, None] * _DISTANCES
    table = -d1_at(strikes)

    def inverse(d1: Floats) -> Floats:
        k = np.full_like(d1, np.nan)
        for row, is_known in enumerate(np.isfinite(table)):
            if is_known.any():
                rising = np.maximum.accumulate(table[row, is_known])
                k[row] = np.interp(-d1[row], rising, strikes[row, is_known], np.nan, np.nan)
        return k

    k = first = inverse(wanted)
    for _ in range(_REFINEMENTS):
        k = k + first - inverse(d1_at(k))
    return k
