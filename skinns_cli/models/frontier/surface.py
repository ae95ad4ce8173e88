"""The implied-volatility surface at each close, by a Kalman filter over the days' evidence.

Options and the index do not close at the same moment, so each day's quotes imply a forward of
their own. The filter estimates that gap and keeps it out of the surface: it is gone by tomorrow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.models.frontier import grid
from skinns_cli.models.frontier.chain import Chain, Greeks, variance_years
from skinns_cli.models.frontier.evidence import Day, Evidence, quote_weights

LOOKBACK_DAYS = 20

_UNINFORMED_VOLATILITY = 0.2
_LARGE_MOVE = 0.15  # in log volatility, in a day
_MOST_DAYS_OF_NEWS = 50
_MEMORY = 0.5 ** (1 / 8)  # of the running averages, a day
_USUAL_RESPONSE = -0.04  # of one-month log volatility to a return of one daily deviation
_USUAL_STRIKE_RESPONSE = -0.015  # the same at a fixed strike
_RESPONSE_PRIOR_DAYS = 10
_VIX_DAYS, _VIX_DISTANCE, _VIX_NOISE = 30, -0.4, 0.012
_ONE_AND_NINE_MONTHS = grid.maturity_weights(np.array([1, 9]) * grid.MONTH)


@dataclass(frozen=True, eq=False)
class Surface:
    """What is known at one close."""

    day: Day  # the latest that had evidence
    scale: float
    state: Floats
    covariance: Floats
    recent_level: float  # a running mean of `level`
    # Running sums of the shock times the level's surprise, times a strike's, and times itself.
    moments: tuple[float, ...] = (0, 0, 0)
    vix_variance: float = 0  # by how much VIX has lately been missed, beyond what was expected

    @cached_property
    def level(self) -> float:
        """Log volatility at the money, one month out."""
        return float(_ONE_AND_NINE_MONTHS[0] @ grid.term_structure(self.state))

    @cached_property
    def slope(self) -> float:
        return float(_ONE_AND_NINE_MONTHS[1] @ grid.term_structure(self.state)) - self.level

    @property
    def deviation(self) -> float:
        """Of the index's daily return."""
        return np.exp(self.level) / grid.ROOT_DAYS_A_YEAR

    @property
    def day_gap(self) -> float:
        """The log of the quotes' forward over the index's, in so far as it will not last."""
        return self.state[grid.DAY_GAP] * self.scale / grid.ROOT_DAYS_A_YEAR

    @property
    def response(self) -> float:
        """How much more than usual `level` has lately moved with the index."""
        return self.moments[0] / (self.moments[-1] + _RESPONSE_PRIOR_DAYS)

    @property
    def strike_response(self) -> float:
        """The same for a fixed strike's volatility, which does not slide along the smile."""
        return self.moments[1] / (self.moments[-1] + _RESPONSE_PRIOR_DAYS)

    @property
    def conditions(self) -> tuple[float, float, float]:
        """The state of the market for a network, each of order one."""
        return 5 * self.slope, 10 * (self.level - self.recent_level), 100 * self.response

    def lasting_gap(self, chain: Chain) -> Floats:
        return self.state[grid.LASTING_GAP] + self.state[grid.CARRY_GAP] * chain.maturity

    def distance(self, chain: Chain, log_return: float = 0) -> Floats:
        """Where the chain's strikes lay before the index moved by `log_return`."""
        return grid.distance(chain.log_moneyness + log_return, chain.clock, self.scale)

    def log_volatility(self, chain: Chain, log_return: float = 0) -> Floats:
        return grid.interpolated(self.state, self.distance(chain, log_return), chain.clock)

    def one_month(self, strike: float) -> float:
        """Log volatility at a strike in index points, one month out."""
        weights = _one_month_weights(strike / self.day.spot, self.scale)
        return float(weights @ self.state[grid.NODES])

    def greeks(self, chain: Chain) -> Greeks:
        """Of contracts quoted at this close."""
        return chain.greeks(self.log_volatility(chain), self.lasting_gap(chain) + self.day_gap)

    def shock(self, spot: float) -> float:
        """The index's return since this close in daily deviations, compressed beyond three."""
        return 3 * np.arcsinh(np.log(spot / self.day.spot) / self.deviation / 3)

    def expiry_residuals(self, chain: Chain) -> Floats:
        """[2, rows]: the shifts in log volatility and log forward that each expiry still wanted."""
        expiries, shifts = self._expiry_shifts
        place = expiries.searchsorted(chain.expiry).clip(max=len(expiries) - 1)
        return shifts[:, place] * (expiries[place] == chain.expiry)

    @cached_property
    def _expiry_shifts(self) -> tuple[np.ndarray, Floats]:
        greeks = self.greeks(self.day.chain)
        error = self.day.prices - greeks.price
        weights = quote_weights(greeks, error, self.scale)
        expiries, group = np.unique(self.day.chain.expiry, return_inverse=True)
        shifts = [
            np.bincount(group, weights * slope * error)
            / (np.bincount(group, weights * slope**2) + usual_size**-2)
            for slope, usual_size in ((greeks.vega, 0.02), (greeks.delta, 5e-4))
        ]
        return expiries, np.array(shifts)


def surfaces(days: Sequence[Day]) -> list[Surface]:
    """One for each day, from that day and those before it. A day without evidence is skipped."""
    found: list[Surface] = []
    latest = None
    for day in days:
        if day.evidence is not None:
            latest = _advanced(latest, day, day.evidence)
        found.append(latest or _prior(day, _UNINFORMED_VOLATILITY))
    return found


@lru_cache(maxsize=512)
def latest_surface(days: tuple[Day, ...]) -> Surface:
    return surfaces(days)[-1]


@lru_cache(maxsize=256)  # each day's filter passes over the days of the last one
def _one_month_weights(moneyness: float, scale: float) -> Floats:
    years = np.array([grid.MONTH])
    return grid.node_weights(grid.distance(np.log([moneyness]), years, scale), years)[0]


def _prior(day: Day, scale: float) -> Surface:
    return Surface(day, scale, grid.usual_state(scale), grid.PRIOR_COVARIANCE, np.log(scale))


def _advanced(previous: Surface | None, day: Day, evidence: Evidence) -> Surface:
    before = previous or _prior(day, evidence.scale)
    state, covariance = before.state.copy(), before.covariance.copy()
    state[grid.DAY_GAP] = covariance[grid.DAY_GAP] = covariance[:, grid.DAY_GAP] = 0
    # Moves have fat tails: on a day when the level jumps, all else may have moved further too.
    jump = np.log(evidence.scale / before.scale) / _LARGE_MOVE
    elapsed = max(np.busday_count(before.day.chain.date, day.chain.date), 1)
    covariance += grid.DAILY_COVARIANCE * min(elapsed + jump**4, _MOST_DAYS_OF_NEWS)
    covariance[:] = np.linalg.solve(np.eye(grid.SIZE) + covariance @ evidence.precision, covariance)
    state += covariance @ (evidence.information - evidence.precision @ state)
    surface = replace(before, day=day, scale=evidence.scale, state=state, covariance=covariance)
    if np.isfinite(day.vix):
        surface = _with_vix(surface)
    if previous is None:
        return replace(surface, recent_level=surface.level)
    shock, strike = previous.shock(day.spot), np.sqrt(previous.day.spot * day.spot)
    news = (
        surface.level - previous.level - _USUAL_RESPONSE * shock,
        surface.one_month(strike) - previous.one_month(strike) - _USUAL_STRIKE_RESPONSE * shock,
        shock,
    )
    return replace(
        surface,
        recent_level=_MEMORY * previous.recent_level + (1 - _MEMORY) * surface.level,
        moments=tuple(_MEMORY * np.array(previous.moments) + shock * np.array(news)),
    )


def _with_vix(surface: Surface) -> Surface:
    """VIX tells a move in volatility from one in the forward. One that fits badly is ignored."""
    weights, log_vix = _vix_reading(surface.day)
    miss, gain = log_vix - float(weights @ surface.state), surface.covariance @ weights
    expected = float(weights @ gain) + _VIX_NOISE**2
    excess = _MEMORY * surface.vix_variance + (1 - _MEMORY) * max(miss**2 - 2 * expected, 0)
    return replace(
        surface,
        state=surface.state + gain * (miss / (expected + excess)),
        covariance=surface.covariance - np.outer(gain, gain) / (expected + excess),
        vix_variance=excess,
    )


def _vix_reading(day: Day) -> tuple[Floats, float]:
    """The weights on the state that give log VIX, and its value on the surface's clock."""
    years = float(variance_years(day.chain.date, day.chain.date + _VIX_DAYS))
    return _vix_weights(years), np.log(day.vix / 100 * np.sqrt(_VIX_DAYS / 365 / years))


@lru_cache(maxsize=8)
def _vix_weights(years: float) -> Floats:
    weights = np.zeros(grid.SIZE)
    weights[grid.NODES] = grid.node_weights(np.array([_VIX_DISTANCE]), np.array([years]))[0]
    weights[grid.VIX_GAP] = 1
    return weights
