"""Each expiry's forward and rate from its own day's calls and puts.

By put-call parity the call less the put is exp(-rT) (F - K). Its slope in the strike gives the
rate, and its level near the money the forward.
"""

from dataclasses import dataclass, replace

import numpy as np

from skinns_cli.market.carry.forward_curve import smooth_gaps
from skinns_cli.market.carry.implied_rates import expiry_rates, smooth_rates
from skinns_cli.market.carry.pairs import PairedSides, Pairs, robust_weights, row_medians
from skinns_cli.market.curves import DAYS_A_YEAR, Curves
from skinns_cli.market.daily import DayIndex, medians
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.rows import Rows, take

_ACROSS, _NEAR = 32, 8  # pairs of an expiry, for its rate and for its forward
_SOONEST_DAYS, _YIELD_DAYS = 3, (20, 400)  # after the day's first expiry
_USUAL_YIELDS = (-0.02, 0.1)


@dataclass(frozen=True)
class Forwards:
    """A row for each date and expiry that has a call and a put near the money, in order."""

    id: np.ndarray
    date: Days
    days: Floats
    spot: Floats
    rate: Floats
    forward: Floats

    @property
    def dividend_yield(self) -> Floats:
        """The yield that gives the forward, which holds any error in the spot too."""
        return self.rate - np.log(self.forward / self.spot) / self.years

    @property
    def years(self) -> Floats:
        return self.days / DAYS_A_YEAR

    def __getitem__(self, rows: np.ndarray) -> "Forwards":
        return Forwards(**take(vars(self), rows))

    def timing(self) -> Floats:
        """The log of the spot that the day's options imply over the one given.

        A close taken at another time than the quotes moves every forward alike, whereas a yield
        accrues. So this is what the first expiries' gaps leave once the later ones' yield is off.
        """
        index = DayIndex.of(self.date)
        day, days = np.repeat(np.arange(len(index.dates)), index.counts), len(index.dates)
        first, gap = index.starts[day], self.dividend_yield * self.years
        beyond = self.days - self.days[first]
        later = (beyond >= _YIELD_DAYS[0]) & (beyond <= _YIELD_DAYS[1])
        slopes = (gap - gap[first])[later] * DAYS_A_YEAR / beyond[later]
        usual = medians(day[later], days, slopes)
        alone = self.dividend_yield[index.starts].clip(*_USUAL_YIELDS)
        left = np.where(np.isnan(usual), alone, usual)[day] * self.years - gap
        soonest = beyond <= _SOONEST_DAYS
        return medians(day[soonest], days, left[soonest])[day]


def implied_forwards(calls: Rows, puts: Rows, rates: Curves | None = None) -> Forwards:
    """Of European options, from each side's rows in order of key. Unless given, `rates` too."""
    sides = PairedSides(calls, puts)
    if not len(sides):
        return Forwards(**sides.expiries, rate=np.empty(0), forward=np.empty(0))
    across = sides.across(_ACROSS)
    found, near = first_forwards(sides, across, rates_of(sides.expiries, across, rates))
    return settled(found, near, reaches(near, found.forward))


def settled(found: Forwards, near: Pairs, usable: np.ndarray) -> Forwards:
    """The `usable` expiries, of which the vague follow their neighbours. `near` are European."""
    found, near = found[usable], near[usable]
    growth = np.exp(found.rate * found.years)
    weights, scale = _weights(_forwards_of(near, growth), near.noise)
    # A few pairs may agree by luck, and then their spreads are the better guide.
    variances = (scale**2 + 1 / np.count_nonzero(weights, axis=1)) / weights.sum(1)
    gaps = np.log(found.forward / (found.spot * growth))
    smooth = smooth_gaps(found.date, found.years, gaps, np.sqrt(variances) / found.forward)
    return replace(found, forward=found.forward * np.exp(smooth - gaps))


def rates_of(expiries: Rows, pairs: Pairs, given: Curves | None) -> Floats:
    """[expiries]: the given rates, or else those that the pairs imply."""
    dates, days = expiries["date"], expiries["days"]
    if given:
        return given.at(dates, days)
    years = days / DAYS_A_YEAR
    return smooth_rates(dates, years, *expiry_rates(pairs, years))


def first_forwards(
    sides: PairedSides, across: Pairs, rate: Floats, american: bool = False
) -> tuple[Forwards, Pairs]:
    """The forwards by parity, and the pairs nearest the money, on which they rest."""
    growth = np.exp(rate * sides.expiries["days"] / DAYS_A_YEAR)
    rough = row_medians(_forwards_of(across, growth), 1 / (across.noise * _straddles(across)))
    near = sides.around(rough, _NEAR, american)
    return Forwards(**sides.expiries, rate=rate, forward=mean_forward(near, growth)), near


def _forwards_of(pairs: Pairs, growth: Floats) -> Floats:
    return pairs.strike + (pairs.call - pairs.put) * growth[:, None]


def _straddles(pairs: Pairs) -> Floats:
    return pairs.call + pairs.put


def mean_forward(pairs: Pairs, growth: Floats) -> Floats:
    """[expiries]: `growth` is the inverse of the discount factor."""
    forwards = _forwards_of(pairs, growth)
    weights, _ = _weights(forwards, pairs.noise)
    return (weights * forwards).sum(1) / weights.sum(1)


def _weights(forwards: Floats, noise: Floats) -> tuple[Floats, Floats]:
    # The median is not weighted, as a stale quote may well be a tight one.
    return robust_weights(forwards - row_medians(forwards, np.isfinite(noise))[:, None], noise)


def reaches(pairs: Pairs, forward: Floats) -> np.ndarray:
    """Whether strikes lie on both sides of the forward, or one within a straddle's price of it."""
    distance = pairs.strike - forward[:, None]
    is_near = (np.abs(distance) < 0.9 * _straddles(pairs)).any(1)
    return (forward > 0) & (is_near | (distance[:, 0] * distance[:, -1] <= 0))
