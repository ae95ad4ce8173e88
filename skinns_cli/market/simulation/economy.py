"""The daily path of the index, its variance factors, the yield curve and the dividend yield.

The path is random, but leans towards a rough outline of 1996-2022, so that a date means about
what it did: calm in 2005, a crash in October 2008, no interest in 2013.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from skinns_cli.market.curves import DAYS_A_YEAR, SESSIONS_A_YEAR
from skinns_cli.market.quotes import Days, Floats

CURVE_DAYS = np.array([7, 30, 60, 91, 182, 273, 365, 547, 730])

_DAY = 1 / SESSIONS_A_YEAR
# year, index level, background volatility, short rate (%), dividend yield (%)
_OUTLINE = np.array(
    [
        (1996.0, 620, 0.085, 5.3, 2.2),
        (1998.0, 980, 0.150, 5.4, 1.6),
        (2000.5, 1480, 0.160, 6.4, 1.1),
        (2002.0, 1130, 0.160, 1.8, 1.4),
        (2003.0, 870, 0.170, 1.2, 1.8),
        (2004.5, 1130, 0.085, 1.3, 1.7),
        (2006.5, 1280, 0.070, 5.2, 1.8),
        (2007.7, 1520, 0.120, 5.0, 1.8),
        (2009.1, 820, 0.220, 0.4, 3.0),
        (2011.0, 1260, 0.130, 0.2, 1.9),
        (2014.0, 1820, 0.085, 0.2, 2.0),
        (2016.0, 2020, 0.090, 0.4, 2.1),
        (2017.5, 2430, 0.060, 1.2, 1.9),
        (2019.0, 2750, 0.100, 2.5, 1.9),
        (2020.4, 3050, 0.150, 0.2, 1.9),
        (2022.0, 4600, 0.130, 0.2, 1.3),
        (2023.0, 3900, 0.160, 4.5, 1.7),
    ]
)
# the day of the peak, trading days of build-up, the fast factor's volatility at the peak
_CRISES = (
    ("1997-10-28", 4, 0.30),
    ("1998-08-31", 15, 0.38),
    ("2001-09-21", 6, 0.36),
    ("2002-07-23", 20, 0.36),
    ("2008-10-10", 19, 0.62),
    ("2008-11-20", 12, 0.66),
    ("2010-05-20", 12, 0.38),
    ("2011-08-08", 7, 0.42),
    ("2015-08-24", 3, 0.34),
    ("2018-02-05", 3, 0.32),
    ("2020-03-16", 17, 0.72),
)
_FAST_REVERSION, _FAST_VOLATILITY = 10.0, 4.6  # of the logarithm of the variance
_SLOW_REVERSION, _SLOW_VOLATILITY = 2.0, 1.3
_LARGEST_VARIANCE = 0.6
_JUMPS_A_YEAR, _JUMP_SHOCK = 2.0, 3.5  # in daily standard deviations
_INDEX_REVERSION = 1.5


@dataclass(frozen=True)
class Economy:
    """One row a trading day. Rates are in percent, rounded as the files hold them."""

    date: Days
    spot: Floats
    state: Floats  # [days, 3]: fast variance, slow variance, fear of a crash
    curve: Floats  # [days, len(CURVE_DAYS)]
    dividend_yield: Floats

    def rate(self, rows: np.ndarray, days: np.ndarray) -> Floats:
        """The decimal rate on each row's curve, linear in days and flat beyond its ends."""
        position = np.interp(days, CURVE_DAYS, np.arange(len(CURVE_DAYS)))
        left = np.minimum(position.astype(int), len(CURVE_DAYS) - 2)
        low, high = self.curve[rows, left], self.curve[rows, left + 1]
        return (low + (position - left) * (high - low)) / 100


def decimal_year(date: Days) -> Floats:
    return 1970 + date.astype(np.int64) / 365.25


def draw_economy(date: Days, random: np.random.Generator, variance: float | None) -> Economy:
    """If `variance` is given, the index has that constant variance and no jumps."""
    level, background, short_rate, dividend = (
        np.interp(decimal_year(date), _OUTLINE[:, 0], column) for column in _OUTLINE.T[1:]
    )
    own, slow_shock, fear_shock, rate_shock, slope_shock = random.standard_normal((5, len(date)))
    if variance is None:
        fast, stress = _fast_variance(date, 0.7 * background**2, random)
        slow = (
            0.7
            * background**2
            * np.exp(_reverting(0.6 * stress + 0.8 * slow_shock, _SLOW_REVERSION, _SLOW_VOLATILITY))
        )
        fear = np.exp(_reverting(0.3 * stress + fear_shock, 3.0, 0.9))
        # The index falls when variance rises, and moves by less than its options imply.
        shock = -0.7 * stress - 0.14 * slow_shock + 0.52 * own
        returns = np.sqrt(np.roll(fast + slow + 0.05**2, 1) * _DAY) * shock
        state = np.column_stack([fast, slow, fear])
    else:
        elapsed = np.diff(date, prepend=date[0]).astype(float) / DAYS_A_YEAR
        returns = np.sqrt(variance * elapsed) * own
        state = np.zeros((len(date), 3))
    returns[0] = 0
    gap = _reverting(returns / math.sqrt(_DAY), _INDEX_REVERSION, 1.0)
    short = short_rate * np.exp(_reverting(rate_shock, 2.0, 0.15))
    long = 1.2 + 0.8 * short + _reverting(slope_shock, 2.0, 0.5)
    reach = 1 - np.exp(-CURVE_DAYS / 730)
    return Economy(
        date=date,
        spot=(level * np.exp(gap)).round(2),
        state=state,
        curve=(short[:, None] + np.outer(long - short, reach)).round(6),
        dividend_yield=(dividend * np.exp(-gap)).round(6),
    )


def _reverting(shocks: Floats, reversion: float, volatility: float) -> Floats:
    """An Ornstein-Uhlenbeck path about zero, driven by daily shocks of unit variance."""
    return scipy.signal.lfilter([volatility * math.sqrt(_DAY)], [1, reversion * _DAY - 1], shocks)


def _fast_variance(
    date: Days, normal: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """The fast factor, and the shocks that drove it, jumps and crises included."""
    count, chance = len(date), _JUMPS_A_YEAR * _DAY
    stress = 0.82 * random.standard_t(7, count)
    stress += _JUMP_SHOCK * ((random.random(count) < chance) - chance)
    peaks: dict[int, tuple[int, float]] = {}
    for day, build_up, volatility in _CRISES:
        if date[0] <= np.datetime64(day) <= date[-1]:
            peak = int(np.searchsorted(date, np.datetime64(day)))
            peaks |= {peak - ahead: (ahead + 1, volatility**2) for ahead in range(build_up)}
    step = _FAST_VOLATILITY * math.sqrt(_DAY)
    path, now = np.empty(count), math.log(normal[0])
    for row in range(count):
        now += _FAST_REVERSION * _DAY * (math.log(normal[row]) - now)
        if row in peaks:  # a bridge to the peak, which drags the index down through the shock
            days_left, variance = peaks[row]
            stress[row] += min(max(math.log(variance) - now, 0) / days_left / step, 4)
        stress[row] = min(stress[row], (math.log(_LARGEST_VARIANCE) - now) / step)
        now += step * stress[row]
        path[row] = now
    return np.exp(path), stress
