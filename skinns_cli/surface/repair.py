"""The surface nearest to the best fit that allows no static arbitrage, and has no idle dip."""

from typing import NamedTuple

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.banded import Equations, Factor
from skinns_cli.surface.conditions import Conditions
from skinns_cli.surface.dips import Dips

_ENOUGH, _AIM = 0.4, 2.5  # in margins
_STIFFNESS, _STIFFENING = 0.3, 8.0  # of a spring at first, and each time that it does not hold
_STIFFEST = 1e10  # in the coefficients, so that the equations can still be solved
_DAMPING = 1000.0  # keeps a step short in the tails, where the quotes do not
_DEEPEST = -0.5  # below this, g is far from linear
_SHARES = (0.99, 0.97, 0.9, 0.8, 0.6, 0.3, 0)  # of a failed search's correction, to try in turn
_MOST_STEPS, _DIP_STEPS, _MOST_HALVINGS = 40, 3, 6


class Repair(NamedTuple):
    coefficients: Floats
    steps: int
    converged: bool


def repaired(
    best: Floats, precision: Floats, levels: Floats, safe: Floats, ceiling: Floats, dips: Dips
) -> Repair:
    """The coefficients nearest to `best`, by the band `precision`, that meet the conditions.

    The search sets out from `safe`, which meets them. Each step holds the worst points with
    springs, and lets go of those that no longer press. Should that fail, the result is drawn back
    towards `safe` until it meets them. What presses on `dips` stays, and is added to `precision`.
    """

    def checked(coefficients: Floats) -> Conditions:
        conditions = Conditions(coefficients, levels, ceiling)
        conditions.allow_for_sag()
        return conditions

    current, trial, held = safe, best, np.empty(0, np.intp)
    conditions, band, pressure = checked(trial), np.empty_like(precision), 0.0
    stiffness = np.full(conditions.slack.size, _STIFFNESS)
    for step in range(_MOST_STEPS):
        filling = dips.equations(conditions) if step < _DIP_STEPS else None
        if filling:
            pressure = pressure + filling.add_to(precision, trial - best)
        elif conditions.slack.min() > _ENOUGH:
            return Repair(trial, step, True)
        held = np.union1d(held, conditions.worst_points())
        for _ in range(_MOST_HALVINGS):
            if conditions.least_g > _DEEPEST:
                break
            trial = (trial + current) / 2
            conditions = checked(trial)
        current, slack = trial, conditions.slack.take(held)
        stiffness[held[slack < _ENOUGH]] *= _STIFFENING
        rows, columns = conditions.gradients(held)
        weights = np.minimum(stiffness[held], _STIFFEST / np.square(rows).sum(1))
        springs, moved = Equations(rows, columns, weights, _AIM - slack), (current - best).ravel()

        band[:] = precision
        band[:, 0] += _DAMPING
        push = springs.add_to(band, moved) + _DAMPING * moved + pressure
        trial = best + Factor(band).solve(push).reshape(best.shape)
        held = held[springs.at(trial - current) < springs.targets]
        conditions = checked(trial)
    for share in _SHARES:
        blend = safe + share * (current - safe)
        if checked(blend).slack.min() > _ENOUGH / 2:
            break
    return Repair(blend, _MOST_STEPS, False)
