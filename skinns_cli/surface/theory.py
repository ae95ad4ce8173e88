"""A theory's smiles as splines: where the fit starts, and what it returns to without quotes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.basis import PROJECTION, SIZE, TABLE_DISTANCES, TABLE_OFFSETS, TABLE_SPLINES
from skinns_cli.surface.prior import SHAPES
from skinns_cli.surface.ssvi import Ssvi, curve_of

Theory = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""From maturities and ln(K/F) [maturities, strikes], to log deviations, NaN where there is none.

Then come their changes [parameters, maturities, strikes] for a typical error in each parameter.
"""

# Markets' far wings are steeper than SSVI's, and less so as total variance grows.
_WINGS = 0.22 * np.exp(-(((np.abs(TABLE_DISTANCES) - 3.3) / 1.1) ** 2)) @ PROJECTION
_WING_VARIANCE = 0.3
_PRICED = np.abs(TABLE_DISTANCES) < 3.5
_MOST_DEVIATIONS = 4.5  # beyond which a pricer's rounding hides the volatility
_ABSURD = 0.5  # a theory this far from SSVI in log volatility has left its range
_TOLERANCE = 1e-4  # in log volatility, at the money


class Start(NamedTuple):
    levels: Floats  # [smiles]: the log of total variance at the money
    safe: Floats  # [smiles, SIZE]: SSVI's coefficients, which allow no arbitrage
    mean: Floats  # the theory's
    directions: Floats  # [parameters, smiles * SIZE]: how those move with its parameters


def start_from(ssvi: Ssvi, theory: Theory | None, maturities: Floats) -> Start:
    """The theory gives the smiles' shapes, and the levels between and beyond the expiries."""
    curve = curve_of(ssvi.raw, maturities)
    if theory:
        own = 2 * theory(maturities, np.zeros((len(maturities), 1)))[0][:, 0]
        is_known = np.abs(own - curve) < 2 * _ABSURD
        if is_known.any():
            curve += np.interp(maturities, maturities[is_known], (own - curve)[is_known])
    levels = ssvi.clock(maturities, curve)
    table, changes = ssvi.table(maturities, levels, _strikes(levels, TABLE_DISTANCES))
    table -= levels[:, None] / 2
    safe = (table - TABLE_OFFSETS) @ PROJECTION
    if not theory:
        mean = safe + _WINGS * np.exp(-np.exp(levels) / _WING_VARIANCE)[:, None]
        return Start(levels, safe, mean, (changes @ PROJECTION).reshape(len(changes), -1))

    strikes = _strikes(curve, TABLE_DISTANCES[_PRICED])
    own, changes = theory(maturities, strikes)
    gaps = np.concatenate([[own - curve[:, None] / 2 - table[:, _PRICED]], changes])
    reach = np.abs(strikes) * np.exp(-own) + np.exp(own) / 2
    is_known = np.isfinite(gaps).all(0) & (reach < _MOST_DEVIATIONS) & (np.abs(gaps[0]) < _ABSURD)
    weights = np.where(is_known, np.exp(-(reach**2) / 2), 0) / _TOLERANCE**2
    smoothed = _smoothed(np.where(is_known, gaps, 0), weights)
    return Start(levels, safe, safe + smoothed[0], smoothed[1:].reshape(len(changes), safe.size))


def _strikes(levels: Floats, distances: Floats) -> Floats:
    return np.exp(levels / 2)[:, None] * np.sinh(distances)


def _smoothed(values: Floats, weights: Floats) -> Floats:
    """Splines [..., smiles, SIZE] through the values, which level off where there are none."""
    shapes = SHAPES.T @ TABLE_SPLINES[:, _PRICED]
    weighted = shapes * weights[:, None]
    sizes = np.linalg.solve(
        weighted @ shapes.T + np.eye(SIZE), weighted @ values.transpose(1, 2, 0)
    )
    return (SHAPES @ sizes).transpose(2, 0, 1)
