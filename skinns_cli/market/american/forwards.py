"""Forwards and rates from American calls and puts, for which parity does not hold.

A pair loses both its premiums, at the volatility of the option out of the money, and parity then
applies. The premiums depend on the forward and the rate in turn, so this is repeated.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skinns_cli.market.american.dividends import yields_of
from skinns_cli.market.american.exercise import EarlyExercise, Terms
from skinns_cli.market.carry.forwards import (
    Forwards,
    first_forwards,
    implied_forwards,
    mean_forward,
    rates_of,
    reaches,
    settled,
)
from skinns_cli.market.carry.pairs import PairedSides, Pairs
from skinns_cli.market.curves import Curves
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.quotes import Floats
from skinns_cli.market.rows import Rows

_ACROSS = 16  # pairs of an expiry, for its rate
_SHORTEST_DAYS = 50  # of an expiry that says anything of the rate
_MOST_ROUNDS, _STRIDES = 10, (0.7, 4.0)
_RATE_STRIDE = 1.3  # a plain round covers about three quarters of the way that is left
# Changes in the log forward and the log discount, after which about a tenth as much is left.
_CLOSE_ENOUGH, _RATE_CLOSE_ENOUGH = 5e-4, 3e-3


@dataclass(frozen=True)
class AmericanParity:
    """Each side's rows are in order of key. Nothing is computed until it is asked for."""

    calls: Rows
    puts: Rows
    rates: Curves | None  # implied if not given
    cash: Curves | None

    def forwards(self) -> Forwards:
        return self._solved[0] if len(self._sides) else implied_forwards(self.calls, self.puts)

    def implied_rates(self) -> Forwards:
        """As if no rates were given."""
        return replace(self, rates=None).forwards()

    def misses(self) -> tuple[Floats, Floats]:
        """How far the pairs lie from parity, in spreads, as European options and as American."""
        sides = self._sides
        if not len(sides):
            return np.empty(0), np.empty(0)
        across = _long_across(sides)
        rate = rates_of(sides.expiries, across, self.rates)
        european, _ = first_forwards(sides, sides.across(_ACROSS), rate)
        return _misses(across, european), self._solved[1]

    @cached_property
    def _sides(self) -> PairedSides:
        return PairedSides(self.calls, self.puts)

    @cached_property
    def _solved(self) -> tuple[Forwards, Floats]:
        return _solve(self._sides, self.rates, self.cash)


def timing_of(found: Forwards, cash: Curves | None) -> Curves:
    """By date. A dividend that is known to fall before the first expiries is no timing."""
    if cash:
        paid = yields_of(cash, found.date, found.years, found.spot, found.rate)
        found = replace(found, forward=found.forward * np.exp(paid * found.years))
    dates, first = np.unique(found.date, return_index=True)
    return Curves.series(dates, found.timing()[first])


def _solve(
    sides: PairedSides, rates: Curves | None, cash: Curves | None
) -> tuple[Forwards, Floats]:
    """The forwards, and the `_misses` of the pairs across the long expiries."""
    across = _long_across(sides)
    # Far below the spot a put has hardly any premium, which makes a fair start.
    low = _doubted(across, (across.put - across.call / 10).clip(0))
    rate = rates_of(sides.expiries, low, rates)
    found, near = first_forwards(sides, sides.across(_ACROSS), rate, american=True)
    usable = reaches(near, found.forward)
    quoted = Pairs(*(np.hstack([vars(near)[name], vars(across)[name]]) for name in vars(near)))
    european, count = quoted, near.strike.shape[1]
    index, going, last = DayIndex.of(found.date), usable, None
    for _ in range(_MOST_ROUNDS):
        exercise = EarlyExercise(timing_of(found[usable], cash), cash)
        european = _without_premiums(quoted, european, found, going, exercise)
        premiums = quoted.call - european.call + quoted.put - european.put
        rate = rates_of(sides.expiries, _doubted(european, premiums)[:, count:], rates)
        forward = mean_forward(european[:, :count], np.exp(rate * found.years))
        gap = (forward - found.forward) * going
        step = gap * _secant_strides(gap, *last) if last else gap
        rate_step = (rate - found.rate) * going * (_RATE_STRIDE if last else 1)
        found = replace(found, rate=found.rate + rate_step, forward=found.forward + step)
        usable, last = usable & (found.forward > 0), (gap, step)
        is_rough = np.abs(gap) > np.maximum(_CLOSE_ENOUGH * found.forward, near.noise.min(1) / 2)
        is_rough |= np.abs(rate_step) * found.years > _RATE_CLOSE_ENOUGH
        # Each day stops by itself, so that it owes nothing to the others.
        rough_days = np.logical_or.reduceat(is_rough & usable, index.starts)
        going = usable & rough_days.repeat(index.counts)
        if not going.any():
            break
    return settled(found, european[:, :count], usable), _misses(european[:, count:], found)


def _secant_strides(gap: Floats, last_gap: Floats, last_step: Floats) -> Floats:
    """How many times its gap each forward should move. Plain rounds crawl under a high yield."""
    closed = last_gap - gap
    return np.divide(last_step, closed, np.ones(len(gap)), where=closed != 0).clip(*_STRIDES)


def _long_across(sides: PairedSides) -> Pairs:
    return sides.across(_ACROSS).only(sides.expiries["days"][:, None] >= _SHORTEST_DAYS)


def _misses(pairs: Pairs, found: Forwards) -> Floats:
    """[expiries, pairs]: how far each is from parity, in spreads; zero if it has no weight."""
    parity = (found.forward[:, None] - pairs.strike) * np.exp(-found.rate * found.years)[:, None]
    return np.nan_to_num(np.abs(pairs.call - pairs.put - parity) / pairs.noise)


def _doubted(pairs: Pairs, premiums: Floats) -> Pairs:
    """A premium rests on a constant volatility, so it counts as that much more spread."""
    return replace(pairs, noise=np.hypot(pairs.noise, premiums))


def _without_premiums(
    quoted: Pairs, european: Pairs, found: Forwards, going: np.ndarray, exercise: EarlyExercise
) -> Pairs:
    """`european` is the last round's result. It gives the volatilities; only `going` change."""
    at = np.nonzero(np.isfinite(quoted.noise) & going[:, None])
    count, own = len(at[0]), found[np.tile(at[0], 2)]
    strike, is_put = np.tile(quoted.strike[at], 2), np.arange(2 * count) >= count
    terms = Terms(
        own.date, own.spot, strike, own.years, own.rate, own.dividend_yield, is_put, own.date
    )
    options = exercise.options(terms, rough=True)
    cheaper = np.arange(count) + count * (strike < own.forward)[:count]
    prices = np.append(european.call[at], european.put[at])
    _, premium = options.prices(np.tile(options.volatility_of(prices[cheaper], cheaper), 2))
    call, put = european.call.copy(), european.put.copy()
    call[at], put[at] = quoted.call[at] - premium[:count], quoted.put[at] - premium[count:]
    return replace(quoted, call=call, put=put)
