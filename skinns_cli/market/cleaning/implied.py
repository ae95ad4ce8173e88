"""The index level and the volatility that a day's options imply, roughly and without the close.

Screening takes the index at expiry to be logistic. A price is then s ln(1 + exp(v/s)), where v is
the present value of the matching forward contract and s a scale. That formula is close to
Black's, has fatter tails, and can be inverted at once.
"""

from dataclasses import dataclass

import numpy as np

from skinns_cli.market.contracts import expiry_ids
from skinns_cli.market.curves import DAYS_A_YEAR, SESSIONS_A_YEAR
from skinns_cli.market.daily import DayIndex, medians_of_best
from skinns_cli.market.quotes import Floats
from skinns_cli.market.rows import Rows

DEVIATIONS_A_SCALE = np.log(2) * np.sqrt(2 * np.pi)  # equates the two formulas at the money
UNKNOWN_VOLATILITY = 0.6  # as in a crash, so that a day too thin to tell is judged leniently

_DISTANCES = np.geomspace(1e-4, 30, 600)  # |v|/s
_TIME_VALUES = np.log1p(np.exp(-_DISTANCES))  # over s
_LOG_RATIOS = np.log(_DISTANCES / _TIME_VALUES)
_PAIRS_FOR_VOLATILITY = 15
_SHORTEST_DAYS = 4


def logistic_price(forward_value: Floats, scale: Floats) -> Floats:
    return scale * np.logaddexp(0, forward_value / scale)


def logistic_scale(forward_value: Floats, price: Floats) -> Floats:
    """The inverse of `logistic_price`, for prices above the intrinsic value."""
    time_value = price - np.maximum(forward_value, 0)
    ratio = np.log(np.abs(forward_value) / time_value + 1e-12)
    return time_value / np.interp(ratio, _LOG_RATIOS, _TIME_VALUES)


def years_of(days: np.ndarray) -> Floats:
    """An option's last day counts as a whole one."""
    return np.maximum(days, 1) / DAYS_A_YEAR


def is_vague(rows: Rows, at: np.ndarray | slice) -> np.ndarray:
    """Whether each spread exceeds its mid, which then says little of the option's value."""
    return 2 * rows["bid"][at] < rows["mid"][at]


def present_values(rows: Rows, at: np.ndarray) -> tuple[Floats, Floats]:
    """What a point of the index, and a point of cash, delivered at expiry is worth today."""
    years = years_of(rows["days"][at])
    dividend_yield = rows["dividend_yield"][at] if "dividend_yield" in rows else 0.0
    return np.exp(-dividend_yield * years), np.exp(-rows["rate"][at] * years)


@dataclass(frozen=True)
class StrikePairs:
    """Neighbouring strikes of one side, and what each pair's mean price and slope imply."""

    day: np.ndarray
    days: np.ndarray  # to expiry
    exercise: Floats  # the chance of it
    scale: Floats  # in points
    level: Floats  # of the index
    volatility: Floats

    @staticmethod
    def of(rows: Rows, index: DayIndex, sign: int) -> "StrikePairs":
        """From a sample of each day's ordered rows. `sign` is 1 for calls and -1 for puts."""
        low, day = index.sample
        high = np.minimum(low + 1, len(rows["key"]) - 1)
        width = rows["strike"][high] - rows["strike"][low]
        paired = (expiry_ids(rows["key"][low]) == expiry_ids(rows["key"][high])) & (width > 0)
        drop = sign * (rows["mid"][low] - rows["mid"][high])
        paired &= (drop > 0.15 * width) & (drop < 1.1 * width) & (rows["days"][low] > 0)
        paired &= ~(is_vague(rows, low) | is_vague(rows, high))
        low, high, day = low[paired], high[paired], day[paired]
        asset, cash = present_values(rows, low)
        exercise = np.clip(drop[paired] / width[paired] / cash, 0.01, 0.99)
        distance = np.log(exercise / (1 - exercise))
        scale = (rows["mid"][low] + rows["mid"][high]) / 2 / np.logaddexp(0, distance)
        strike, days = (rows["strike"][low] + rows["strike"][high]) / 2, rows["days"][low]
        level = (strike * cash + sign * scale * distance) / asset
        volatility = DEVIATIONS_A_SCALE * scale / strike / np.sqrt(years_of(days))
        return StrikePairs(day, days, exercise, scale, level, volatility)

    def daily_volatility(self, days: int) -> Floats:
        """[days]: near the money at the shortest maturities, a year; NaN if too few say."""
        near = np.flatnonzero((self.exercise < 0.85) & (self.days >= _SHORTEST_DAYS))
        values = [self.volatility[near]]
        return medians_of_best(
            self.day[near], days, self.days[near], values, _PAIRS_FOR_VOLATILITY, 3
        )[0]


def daily_deviation(volatility: Floats) -> Floats:
    """The standard deviation of a day's return, from `StrikePairs.daily_volatility`."""
    return np.where(np.isnan(volatility), UNKNOWN_VOLATILITY, volatility) / SESSIONS_A_YEAR**0.5
