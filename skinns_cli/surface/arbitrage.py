"""The surface nearest to the best fit that allows no static arbitrage."""

from typing import NamedTuple

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.banded import Factor, add_rows
from skinns_cli.surface.conditions import Conditions

_ENOUGH, _AIM = 0.4, 1.5  # in margins
_STIFFNESS, _STIFFENING = 0.1, 4.0  # of a spring at first, and each time that it does not hold
_STIFFEST = 1e10  # in the coefficients, so that the equations can still be solved
_DAMPING = 1000.0  # keeps a step short in the tails, where the quotes do not
_DEEPEST = -0.5  # below this, g is far from linear
_MOST_STEPS, _MOST_HALVINGS = 40, 6


class Repair(NamedTuple):
    coefficients: Floats
    steps: int
    converged: bool


def without_arbitrage(
    best: Floats, precision: Floats, levels: Floats, safe: Floats, ceiling: Floats
) -> Repair:
    """The coefficients nearest to `best`, by the band `precision`, that meet the conditions.

    The search sets out from `safe`, which meets them. Each step holds the worst points with
    springs, and lets go of those that no longer press. Should that fail, the result is drawn back
    towards `safe` until it meets them.
    """
    current, trial, held = safe, best, np.empty(0, np.intp)
    conditions = Conditions(trial, levels, ceiling)
    stiffness = np.full(conditions.slack.size, _STIFFNESS)
    for step in range(_MOST_STEPS):
        if conditions.slack.min() > _ENOUGH:
            return Repair(trial, step, True)
        held = np.union1d(held, conditions.worst_points())
        for _ in range(_MOST_HALVINGS):
            if conditions.least_g > _DEEPEST:
                break
            trial = (trial + current) / 2
            conditions = Conditions(trial, levels, ceiling)
        current, slack = trial, conditions.slack.take(held)
        stiffness[held[slack < _ENOUGH]] *= _STIFFENING
        rows, columns = conditions.gradients(held)
        springs = np.minimum(stiffness[held], _STIFFEST / np.square(rows).sum(1))
        wanted = _AIM - slack + (rows * (current - best).take(columns)).sum(1)

        band = precision.copy()
        push = add_rows(band, rows, columns, springs, wanted) + _DAMPING * (current - best).ravel()
        band[:, 0] += _DAMPING
        change = Factor(band).solve(push)
        held = held[(rows * change[columns]).sum(1) < wanted]
        trial = best + change.reshape(best.shape)
        conditions = Conditions(trial, levels, ceiling)
    for share in (0.99, 0.97, 0.9, 0.8, 0.6, 0.3, 0):
        blend = safe + share * (current - safe)
        if Conditions(blend, levels).slack.min() > _ENOUGH / 2:
            break
    return Repair(blend, _MOST_STEPS, False)
