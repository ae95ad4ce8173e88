"""From one day's quotes to a surface."""

from typing import NamedTuple

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.arbitrage import without_arbitrage
from skinns_cli.surface.basis import (
    TABLE_POSITIONS,
    TABLE_SPLINES,
    position_of,
    stencil,
)
from skinns_cli.surface.noise import Noise
from skinns_cli.surface.observations import Observations
from skinns_cli.surface.posterior import Design, Posterior
from skinns_cli.surface.prior import Prior
from skinns_cli.surface.spline_surface import SplineSurface
from skinns_cli.surface.ssvi import Ssvi, fit_ssvi
from skinns_cli.surface.theory import Theory, start_from

_STANDARD = (
    np.array([0.02, 0.3, 1.5, 5, 10, 18, 30, 50, 80, 120, 180, 270, 400, 600, 900, 1800, 4000])
    / 365
)
_LEAST_GAP = 0.25  # in ln T, from a standard maturity to a quoted one
_ROUNDS = 2
_WILD = 0.27
_NOISE_WIDTH = 2.0


class Fitted(NamedTuple):
    surface: SplineSurface
    ssvi: Ssvi
    residuals: Floats  # of the quotes, in log volatility
    steps: int
    converged: bool
    debug: object


def fit_surface(quotes: Observations, theory: Theory | None = None) -> Fitted:
    """The surface that starts from `theory`, or else from SSVI."""
    noise = Noise(quotes)
    ssvi = fit_ssvi(quotes, noise.variance)
    is_apart = np.abs(np.log(_STANDARD[:, None] / quotes.expiries)).min(1) > _LEAST_GAP
    maturities = np.union1d(quotes.expiries, _STANDARD[is_apart])
    levels, safe, mean, directions = start_from(ssvi, theory, maturities)

    smile = np.searchsorted(maturities, quotes.expiries)[quotes.expiry]
    distance = np.arcsinh(quotes.log_moneyness * np.exp(-levels / 2)[smile])
    points = stencil(distance)
    design = Design(smile, points, len(maturities))
    gaps = quotes.log_volatility + (np.log(maturities) - levels)[smile] / 2 - points.offsets[0]
    gaps -= design.at_quotes @ mean.ravel()
    moves = (design.at_quotes @ directions.T).T

    prior, weights = Prior(maturities, levels, ssvi.events), noise.start(smile, distance, gaps)
    is_plausible = np.abs(gaps) < _WILD * (2 + np.abs(distance))
    for _ in range(_ROUNDS):
        weights *= is_plausible
        learned = Posterior(design, prior.band(), weights, gaps, directions, moves)
        residuals = gaps - design.at_quotes @ learned.change.ravel()
        weights = noise.update(residuals, weights, design.variances(learned.covariance))
        prior.update(learned.correction, *learned.blocks, np.unique(smile))
    weights *= is_plausible
    final = Posterior(design, prior.band(), weights, gaps, directions, moves)
    repair = without_arbitrage(mean + final.change, final.precision, levels, safe)

    variances = ((learned.covariance @ TABLE_SPLINES) * TABLE_SPLINES).sum(1)
    variances += _NOISE_WIDTH * _usual_noise(noise.variance, smile, distance, levels)
    starts = np.flatnonzero(np.diff(smile, prepend=-1))
    ends = [f.reduceat(distance, starts) for f in (np.minimum, np.maximum)]
    quoted = np.column_stack([quotes.expiries, *ends])
    steps = prior.between(TABLE_SPLINES)
    surface = SplineSurface(maturities, levels, repair.coefficients, variances, steps, quoted)
    residuals = gaps - design.at_quotes @ (repair.coefficients - mean).ravel()
    return Fitted(
        surface,
        ssvi,
        residuals,
        repair.steps,
        repair.converged,
        (prior, noise, final, mean, smile, distance, gaps, weights),
    )


def _usual_noise(variance: Floats, smile: np.ndarray, distance: Floats, levels: Floats) -> Floats:
    """The geometric mean [smiles, table] of the noise of the quotes nearby."""
    count = len(TABLE_POSITIONS)
    cell = smile * count + np.rint((position_of(distance) + 1) / 2 * (count - 1)).astype(np.intp)
    across = (1 + ((TABLE_POSITIONS[:, None] - TABLE_POSITIONS) / 0.06) ** 2) ** -3
    along = (1 + ((levels[:, None] - levels) / 0.2) ** 2) ** -2
    sums, counts = (
        along @ np.bincount(cell, values, len(levels) * count).reshape(-1, count) @ across
        for values in (np.log(variance), None)
    )
    return np.exp(sums / counts)
