"""The prices that the volatilities of a day's nearest quotes, at any expiry, would give a quote."""

import numpy as np
from numpy.typing import NDArray

from skinns_cli.market.cleaning.implied import (
    logistic_price,
    logistic_scale,
    present_values,
    years_of,
)
from skinns_cli.market.cleaning.one_side import STRETCH, WRONG_CARRY, OneSide
from skinns_cli.market.daily import places
from skinns_cli.market.quotes import Floats

NEAREST, FEWEST_NEAREST = 7, 5
FORWARD_DEVIATIONS, FORWARD_CARRY = 0.5, 0.03  # by which the forward may be misplaced
VOLATILITY_RATIO = 1.15  # either way, beyond the range of the nearest quotes
RATIO_WITH_DISTANCE = 0.15  # more for each unit of log maturity or of standardised moneyness
_ROOT_SESSIONS = 16  # roughly, from a day's deviation to a year's


def prices_of_nearest(side: OneSide, suspects: np.ndarray, sound: NDArray[np.bool_]) -> Floats:
    """[3, suspects]: prices at the lowest, the usual and the highest volatility nearby.

    The extreme neighbour on each side is ignored, as it may be the suspect or another fault.
    They are NaN on a day with too few quotes near the money.
    """
    day = side.index.day_of(suspects)
    volatilities, coordinates = _references(side, np.unique(day), sound)
    value, root, place = _placed(side, suspects, day)
    distance = (coordinates[0, day] - place[0, :, None]) ** 2
    distance += (coordinates[1, day] - place[1, :, None]) ** 2
    nearest = np.argpartition(distance, NEAREST - 1)[:, :NEAREST]
    nearby = np.sort(volatilities[day[:, None], nearest])
    count = np.count_nonzero(nearby > 0, axis=1)
    low, usual, high = nearby[np.arange(len(day)), [count * 0 + 1, count // 2, count - 2]]
    root[count < FEWEST_NEAREST] = np.nan
    # Near the money the neighbours' volatilities absorb most of a wrong rate or yield.
    carry = np.where(value > 0, WRONG_CARRY, FORWARD_CARRY) * root**2
    shift = side.spot[day] * (FORWARD_DEVIATIONS * side.deviation[day] + carry)
    dearest = np.maximum(value, STRETCH * value) + shift
    apart = np.sqrt(np.sort(np.take_along_axis(distance, nearest, 1))[:, NEAREST // 2])
    ratio = VOLATILITY_RATIO + RATIO_WITH_DISTANCE * apart
    scales = np.array([low / ratio, usual, high * ratio]) * root
    with np.errstate(invalid="ignore"):
        return logistic_price(np.array([value - shift, value, dearest]), scales)


def _references(side: OneSide, days: np.ndarray, sound: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """[days, quotes] of annual scales and [2, days, quotes] of coordinates, padded."""
    at, day = side.index.sample
    wanted = np.isin(day, days) & sound[at]
    at, day = at[wanted], day[wanted]
    value, root, place = _placed(side, at, day)
    mid = side.rows["mid"][at]
    # Far from the money a price says little of volatility, and deep in it the close decides.
    telling = np.flatnonzero((mid > STRETCH * value) & (mid > -0.02 * value))
    day, column = day[telling], places(day[telling])
    shape = (len(side.index.dates), max(column.max(initial=0) + 1, NEAREST))
    volatilities, coordinates = np.full(shape, np.nan), np.full((2, *shape), 1e9, np.float32)
    volatilities[day, column] = logistic_scale(value[telling], mid[telling]) / root[telling]
    coordinates[:, day, column] = place[:, telling]
    return volatilities, coordinates


def _placed(side: OneSide, at: np.ndarray, day: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """The forward contract's value, the root of maturity, and [2, rows] of coordinates."""
    asset, cash = present_values(side.rows, at)
    value = side.sign * (side.spot[day] * asset - side.rows["strike"][at] * cash)
    root = np.sqrt(years_of(side.rows["days"][at]))
    deviations = value / (side.spot[day] * side.deviation[day] * _ROOT_SESSIONS * root)
    return value, root, np.array([np.arcsinh(deviations), 2 * np.log(root)], np.float32)
