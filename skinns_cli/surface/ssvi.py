"""SSVI with a level for each expiry: the start of every fit, and its clock.

The model is that of `knowledge/ssvi.py`, in NumPy because this fit has only milliseconds. Each
expiry's total variance at the money may leave the model's curve, as weekends and earnings make it.
A level is the log of that variance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats
from skinns_cli.surface.noise import robust_weights
from skinns_cli.surface.observations import Observations

# The raw parameters are ln v_long, ln(v0 / v_long), ln kappa, and logits of the other three. Their
# prior is a flat term structure, a mild skew, and one shape at all maturities.
_PRIOR_MEAN = np.array([0.0, 0.0, 1.0, -0.7, 3.0, 0.0])
_PRIOR_SCALE = np.array([10.0, 0.5, 0.7, 0.8, 1.0, 0.7])
_STEP = 1e-6
_BUMPS = np.eye(6, 7, 1)[..., None] * _STEP  # [parameter, bump, 1]; the first bumps nothing

_MISFIT, _MISFIT_GROWTH = 0.07, 1.0  # of SSVI in log volatility, at the money and further out
_CELL, _MOST_CELLS = 0.6, 5  # one quote stands for each cell of this many deviations
_DRIFT, _DRIFT_LENGTH = 0.06, 1.5  # of the level around the curve, and its reach in ln T
_USUAL_EVENTS, _EVENT_LENGTH = 1e-3, 2 / DAYS_A_YEAR  # as `Ssvi.events`, and in years
_FAST, _FAST_DECAY = 0.38, 15.0  # of a shock to variance that passes within weeks
_FIRST_EVENTS = 0.02  # large, so that an expiry just after earnings is not taken for an error
_OWN_LEVEL = 0.004  # what each expiry's level has to itself
_PRIOR_QUOTES = 8.0  # the usual misfit counts as much as this many quotes
_MOST_STEPS, _FULL_STEPS, _TOLERANCE = 15, 6, 0.12
_LEAST_GROWTH = 0.05  # of the level, for each unit of ln T


def curve_of(raw: Floats, maturity: Floats) -> Floats:
    """The model's own levels."""
    kappa = np.exp(raw[2])
    return raw[0] + np.log(maturity - np.expm1(raw[1]) * np.expm1(-kappa * maturity) / kappa)


def log_variance(raw: Floats, level: Floats, log_moneyness: Floats) -> Floats:
    """The log of total variance."""
    rho, gamma, share = _shape(raw)
    peak, tilt = 1 - 2 * gamma, 1 + np.abs(rho)
    peak = peak**peak / (1 + peak) ** (1 + peak)
    eta = share * np.minimum(4 / tilt, 2 / np.sqrt(peak * tilt))
    pk = log_moneyness * (eta * np.exp((gamma - 1) * np.log1p(np.exp(level)) - gamma * level))
    return level + np.log((1 + rho * pk + np.sqrt((pk + rho) ** 2 + (1 - rho**2))) / 2)


def _shape(raw: Floats) -> tuple[Floats, Floats, Floats]:
    """Rho, gamma and eta's share, far enough from their limits for splines to follow the smile."""
    return 0.96 * np.tanh(raw[3] / 2), 0.5 * expit(raw[4]), 0.95 * expit(raw[5])


def level_covariance(first: Floats, second: Floats, events: float) -> Floats:
    """Of the levels around the curve, between maturities that broadcast.

    An event adds the same variance to every later expiry, so it matters less the later they are.
    """
    gap = np.abs(np.log(first / second)) * (3**0.5 / _DRIFT_LENGTH)
    drift = _DRIFT**2 * (1 + gap) * np.exp(-gap) + _OWN_LEVEL**2 * (gap == 0)
    early = [-np.expm1(-_FAST_DECAY * t) / (_FAST_DECAY * t) for t in (first, second)]
    return (
        drift
        + _FAST**2 * early[0] * early[1]
        + events / (np.maximum(first, second) + _EVENT_LENGTH)
    )


@dataclass(frozen=True)
class Ssvi:
    raw: Floats
    expiries: Floats
    levels: Floats
    events: float  # the variance that they give the level at one year

    @property
    def phi(self) -> Floats:
        """The parameters of the model `SSVI`."""
        term = np.exp([self.raw[0] + self.raw[1], self.raw[0], self.raw[2]])
        return np.array([*term, *_shape(self.raw)])

    def clock(self, maturities: Floats, curve: Floats) -> Floats:
        """Rising levels at `maturities`, which include the expiries, along a theory's `curve`."""
        quoted = np.searchsorted(maturities, self.expiries)
        covariance = level_covariance(maturities[:, None], self.expiries, self.events)
        pull = np.linalg.solve(covariance[quoted], self.levels - curve[quoted])
        least = _LEAST_GROWTH * np.log(maturities)
        excess = curve + covariance @ pull - least
        # The quoted levels are put in order first, so that no other can move them.
        held = excess[quoted]
        excess[quoted] = (np.maximum.accumulate(held) + np.minimum.accumulate(held[::-1])[::-1]) / 2
        after = np.searchsorted(quoted, np.arange(len(maturities)))
        ceiling = np.append(excess[quoted], np.inf)[after]
        return np.maximum.accumulate(np.minimum(excess, ceiling)) + least

    def table(
        self, maturities: Floats, levels: Floats, log_moneyness: Floats
    ) -> tuple[Floats, Floats]:
        """Log deviations, and their changes [6, ...] for a typical error in each parameter."""
        raw = self.raw[:, None, None] + _BUMPS
        curves = curve_of(raw, maturities)
        moved = levels + curves - curves[0]
        bumped = log_variance(raw[..., None], moved[..., None], log_moneyness) / 2
        return bumped[0], (bumped[1:] - bumped[0]) * (_PRIOR_SCALE.clip(max=1) / _STEP)[
            :, None, None
        ]


def fit_ssvi(quotes: Observations, noise: Floats) -> Ssvi:
    """By robust Gauss-Newton steps in the levels and the raw parameters.

    `noise` is each quote's variance in log volatility. The sizes of SSVI's misfit and of the events
    are learned on the way, by MacKay's updates.
    """
    expiries, count = quotes.expiries, len(quotes.expiries)
    reach = quotes.log_moneyness / quotes.deviation
    cell = np.rint(reach / _CELL).clip(-_MOST_CELLS, _MOST_CELLS) + 4 * _MOST_CELLS * quotes.expiry
    rows = np.unique(cell, return_index=True)[1]
    expiry, k = quotes.expiry[rows], quotes.log_moneyness[rows]
    target = 2 * quotes.log_volatility[rows] + np.log(expiries)[expiry]
    misfit, noise = 4 * (_MISFIT * (1 + _MISFIT_GROWTH * reach[rows] ** 2)) ** 2, 4 * noise[rows]

    weights = 1 / (misfit + noise)
    levels = np.bincount(expiry, weights * target) / np.bincount(expiry, weights)
    centre = _PRIOR_MEAN + np.eye(6)[0] * np.median(levels - np.log(expiries))
    raw, events, scale = centre, _FIRST_EVENTS, 1.0
    steady = level_covariance(expiries[:, None], expiries, 0)
    eventful = level_covariance(expiries[:, None], expiries, 1) - steady
    # These are the slopes of the quotes, and of the levels' gaps to the curve, in the unknowns.
    design, along = np.zeros((len(rows), count + 6)), np.eye(count, count + 6)
    prior, own_level = np.diag(_PRIOR_SCALE**-2), (np.arange(len(rows)), expiry)
    bumps, level_bump = _BUMPS[:, [0, 4, 5, 6, 0]], np.eye(5)[4][:, None] * _STEP
    for step_count in range(_MOST_STEPS):
        smiles = log_variance(raw[:, None, None] + bumps, levels[expiry] + level_bump, k)
        slopes, errors = (smiles[1:] - smiles[0]) / _STEP, target - smiles[0]
        design[:, -3:], design[own_level] = slopes[:3].T, slopes[3]
        curves = curve_of(raw[:, None, None] + _BUMPS[:, :4], expiries)
        along[:, count:-3], gaps = (curves[0] - curves[1:]).T / _STEP, curves[0] - levels

        variance = scale * misfit + noise
        weights = robust_weights(errors**2 / variance) / variance
        precision = _inverse(steady + events * eventful)
        weighted, pulled = design.T * weights, precision @ along
        information = weighted @ design
        system = information + along.T @ pulled
        system[count:, count:] += prior
        gradient = weighted @ errors + gaps @ pulled
        gradient[count:] += prior @ (centre - raw)
        covariance = _inverse(system)
        step = covariance @ gradient

        left, share = errors - design @ step, scale * misfit / variance
        fixed = share.sum() * (1 - np.vdot(covariance, information) / len(rows))
        scale = (_PRIOR_QUOTES + scale * (share * weights) @ left**2) / (_PRIOR_QUOTES + fixed)
        pull = precision @ gaps - pulled @ step
        fixed = events * np.vdot(precision - pulled @ covariance @ pulled.T, eventful)
        events = (_USUAL_EVENTS + events**2 * pull @ eventful @ pull) / (1 + fixed)

        size = np.abs(step).max()
        step /= max(1, size, step_count / _FULL_STEPS)
        levels, raw = levels + step[:count], raw + step[count:]
        if size < _TOLERANCE and step_count:
            break
    return Ssvi(raw, expiries, levels, events)


def _inverse(matrix: Floats) -> Floats:
    root = lapack.dtrtri(lapack.dpotrf(matrix)[0])[0]
    return root @ root.T
