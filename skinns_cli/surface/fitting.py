"""From one day's quotes to a surface."""

from typing import NamedTuple

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats
from skinns_cli.surface.bands import LeftOut, quote_variances
from skinns_cli.surface.basis import stencil
from skinns_cli.surface.conditions import tail_ceiling
from skinns_cli.surface.dips import Dips
from skinns_cli.surface.noise import Noise
from skinns_cli.surface.observations import Observations
from skinns_cli.surface.posterior import Design, Posterior
from skinns_cli.surface.prior import Prior
from skinns_cli.surface.repair import repaired
from skinns_cli.surface.spline_surface import SplineSurface
from skinns_cli.surface.ssvi import Ssvi, fit_ssvi
from skinns_cli.surface.theory import Theory, start_from

# Smiles without quotes carry the theory between and beyond the expiries.
_STANDARD_DAYS = np.array(
    [0.02, 1, 4, 10, 18, 30, 50, 80, 120, 180, 270, 400, 600, 900, 1800, 4000]
)
_LEAST_GAP = 0.25  # in ln T, from a standard maturity to a quoted one
_MOST_ROUNDS, _SETTLED = 6, 5.0  # another round of learning follows if the prior grew by more
_NEAR = 1.5  # the distance within which quotes shape the body of the density
_WILD, _WILD_GROWTH = 0.55, 0.27  # no correction is this large, at the money and for each distance


class Fitted(NamedTuple):
    surface: SplineSurface
    ssvi: Ssvi
    residuals: Floats  # of the quotes, in log volatility
    steps: int  # that the repair took
    converged: bool


def fit_surface(quotes: Observations, theory: Theory | None = None) -> Fitted:
    """The surface that starts from `theory`, or else from SSVI."""
    noise = Noise(quotes)
    ssvi = fit_ssvi(quotes, noise.first_variance)
    maturities = _maturities(quotes.expiries)
    levels, safe, mean, directions = start_from(ssvi, theory, maturities)

    quoted = np.searchsorted(maturities, quotes.expiries)
    smile = quoted[quotes.expiry]
    distance = np.arcsinh(quotes.log_moneyness * np.exp(-levels / 2)[smile])
    points = stencil(distance)
    design = Design(smile, points, len(maturities))
    gaps = quotes.log_volatility + (np.log(maturities) - levels)[smile] / 2 - points.offsets[0]
    gaps -= design.at_quotes @ mean.ravel()
    is_plausible = np.abs(gaps) < _WILD + _WILD_GROWTH * np.abs(distance)

    def solved(weights: Floats) -> Posterior:
        return Posterior(design, prior.band, weights * is_plausible, gaps)

    prior = Prior(maturities, levels, ssvi.events)
    rough = solved(noise.start(smile, distance, gaps))
    posterior = solved(noise.weights(rough.errors))
    # Quotes near the money cannot show that the theory is right far from it, so the band is never
    # narrower than under the first prior.
    least = posterior.variances + posterior.theory_variances(directions)
    for _ in range(_MOST_ROUNDS):
        before, (errors, uncertainty) = posterior, posterior.left_out()
        noise.learn(errors, uncertainty)
        growth = prior.learn(before.correction, *before.blocks, quoted)
        posterior = solved(noise.weights(errors, uncertainty))
        if growth < _SETTLED:
            break

    firm = ~noise.is_ceiling | noise.is_ceiling.all()
    best, precision = mean + posterior.correction, posterior.precision()
    counts = np.bincount(smile, np.abs(distance) < _NEAR, len(levels))
    dips = Dips(levels, before.blocks[0], counts)
    ceiling = tail_ceiling(safe, levels, -quotes.log_moneyness[firm].min())
    repair = repaired(best, precision, levels, safe, ceiling, dips)

    left_out = LeftOut(*(x[firm] for x in (smile, distance, errors, uncertainty, noise.variance)))
    variances = quote_variances(np.maximum(least, before.variances), levels, left_out)
    starts = np.searchsorted(smile, quoted)
    ends = [extreme.reduceat(distance, starts) for extreme in (np.minimum, np.maximum)]
    surface = SplineSurface(
        maturities,
        levels,
        repair.coefficients,
        variances.astype(np.float32),
        prior.step_variances().astype(np.float32),
        np.column_stack([quotes.expiries, *ends]),
    )
    residuals = gaps - design.at_quotes @ (repair.coefficients - mean).ravel()
    return Fitted(surface, ssvi, residuals, repair.steps, repair.converged)


def _maturities(expiries: Floats) -> Floats:
    standard = _STANDARD_DAYS / DAYS_A_YEAR
    is_apart = np.abs(np.log(standard[:, None] / expiries)).min(1) > _LEAST_GAP
    return np.union1d(expiries, standard[is_apart])
