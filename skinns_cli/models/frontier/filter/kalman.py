"""The filter's recursion from one close to the next.

Options and the index are not recorded at the same moment, so each day's quotes imply a forward of
their own. The filter estimates that gap and keeps it out of the surface: it is gone by tomorrow.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skinns_cli.models.frontier.filter import grid
from skinns_cli.models.frontier.filter.day import Day, Likelihood
from skinns_cli.models.frontier.filter.surface import Comoments, Surface

_UNINFORMED_VOLATILITY = 0.2
_LARGE_MOVE = 0.15  # in log volatility, in a day
_MOST_DAYS_OF_NEWS = 50
_DECAY = 0.5 ** (1 / 8)  # of the running averages: a half-life of eight days
_USUAL_RESPONSE = -0.04  # of one-month log volatility to a return of one daily deviation
_USUAL_STRIKE_RESPONSE = -0.015  # the same at a fixed strike
_VIX_NOISE = 0.012  # in log volatility
_IS_LASTING_GAP = np.isin(np.arange(grid.SIZE), [grid.LASTING_GAP, grid.CARRY_GAP])
_LASTING_GAP_PRECISION = grid.PRIOR_PRECISION * np.outer(_IS_LASTING_GAP, _IS_LASTING_GAP)


def filtered(days: Sequence[Day], holds_gaps: bool = False) -> list[Surface]:
    """Each day's surface, from it and earlier days. A day without time value is skipped.

    Quotes near the money hardly tell a lasting forward gap from the level of volatility, and over
    months their small misfits add up to a large gap. `holds_gaps` prevents that, by weighing each
    day's quotes against the lasting gaps' prior afresh.
    """
    found: list[Surface] = []
    latest = None
    for day in days:
        if (quotes := day.likelihood) is not None:
            if holds_gaps:
                quotes = quotes._replace(precision=quotes.precision + _LASTING_GAP_PRECISION)
            latest = _advanced(latest, day, quotes)
        found.append(latest or _prior(day, _UNINFORMED_VOLATILITY))
    return found


def _prior(day: Day, scale: float) -> Surface:
    return Surface(day, scale, grid.usual_state(scale), grid.PRIOR_COVARIANCE, np.log(scale))


def _advanced(previous: Surface | None, day: Day, quotes: Likelihood) -> Surface:
    """One step of the filter: predict the state, then update it with the quotes and with VIX."""
    before = previous or _prior(day, quotes.scale)
    state, covariance = before.state.copy(), before.covariance.copy()
    state[grid.DAY_GAP] = covariance[grid.DAY_GAP] = covariance[:, grid.DAY_GAP] = 0
    # Moves have fat tails: on a day when the level jumps, all else may have moved further too.
    jump = np.log(quotes.scale / before.scale) / _LARGE_MOVE
    elapsed = max(np.busday_count(before.day.chain.date, day.chain.date), 1)
    covariance += grid.DAILY_COVARIANCE * min(elapsed + jump**4, _MOST_DAYS_OF_NEWS)
    covariance[:] = np.linalg.solve(np.eye(grid.SIZE) + covariance @ quotes.precision, covariance)
    state += covariance @ (quotes.information - quotes.precision @ state)
    surface = replace(before, day=day, scale=quotes.scale, state=state, covariance=covariance)
    if np.isfinite(day.vix):
        surface = _with_vix(surface)
    if previous is None:
        return replace(surface, recent_level=surface.level)
    shock, strike = previous.shock(day.spot), np.sqrt(previous.day.spot * day.spot)
    now, then = (s.day.one_month_weights(strike) @ s.state[grid.NODES] for s in (surface, previous))
    news = Comoments(
        level=surface.level - previous.level - _USUAL_RESPONSE * shock,
        strike=float(now - then) - _USUAL_STRIKE_RESPONSE * shock,
        shock=shock,
    )
    return replace(
        surface,
        recent_level=_DECAY * previous.recent_level + (1 - _DECAY) * surface.level,
        comoments=Comoments(*(_DECAY * np.array(previous.comoments) + shock * np.array(news))),
    )


def _with_vix(surface: Surface) -> Surface:
    """The surface updated with VIX, which counts less the worse it has lately fitted."""
    weights, log_vix = surface.day.vix_observation
    miss, gain = log_vix - float(weights @ surface.state), surface.covariance @ weights
    expected = float(weights @ gain) + _VIX_NOISE**2
    excess = _DECAY * surface.vix_variance + (1 - _DECAY) * max(miss**2 - 2 * expected, 0)
    return replace(
        surface,
        state=surface.state + gain * (miss / (expected + excess)),
        covariance=surface.covariance - np.outer(gain, gain) / (expected + excess),
        vix_variance=excess,
    )
