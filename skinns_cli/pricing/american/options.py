"""American options as European ones plus a premium, which can be put on or taken off."""

from copy import copy
from typing import NamedTuple

import numpy as np

from skinns_cli.pricing.american.boundary import (
    FINE,
    HIGHEST_VOLATILITY,
    LOWEST_VOLATILITY,
    ROUGH,
    BoundaryPuts,
)
from skinns_cli.pricing.american.lattice import lattice_premium, node_spacing
from skinns_cli.pricing.american.time_value import Floats, implied_deviation, time_value

_LATTICE_YEARS, _LATTICE_STEPS = (0.3, 1.0), (48, 80, 128, 320, 800)
_LATTICE_ERROR, _NEAR_BOUNDARY = 1e-4, 1.1  # of spot
_LATTICES_AT_ONCE = 512  # so that they stay in the cache
_TOLERANCE = 1e-6  # of spot, for the last correction to a quote's premium
_MOST_ROUNDS = 12
_HIGHEST_START = 3.0  # a deviation at which vega is still large
_SPOT_STEP, _TIME_STEP = 0.02, 0.02  # in deviations, and in maturities
_CALMEST = 0.05  # a volatility


class CashDividends(NamedTuple):
    """Each is [options, dividends], in order. An amount is zero where there is none to come."""

    years: Floats  # until the ex-date, which is before expiry
    amount: Floats


class AmericanOptions:
    """Flat arrays of options under Black-Scholes, in which a cash dividend drops the spot.

    `dividend_yield` is continuous and comes on top of the cash, as a fee for borrowing does.
    """

    def __init__(
        self,
        spot: Floats,
        strike: Floats,
        maturity: Floats,
        rate: Floats,
        dividend_yield: Floats,
        is_put: np.ndarray,
        cash: CashDividends | None = None,
        rough: bool = False,
    ) -> None:
        """`rough` saves most of the work, and may err by 5e-4 of spot deep in the money."""
        self._strike, self._maturity, self._rate = strike, maturity, rate
        self._yield, self._is_put = dividend_yield, is_put
        self._cash = cash or CashDividends(*np.zeros((2, len(spot), 0)))
        # Near the boundary a lattice errs by about half a step's interest on the strike.
        stake = np.abs(rate - dividend_yield) * maturity * strike / spot
        stake *= is_put & (strike > _NEAR_BOUNDARY * spot) & (not rough)
        tier = np.searchsorted(_LATTICE_YEARS, maturity)
        tier = np.maximum(tier, np.searchsorted(_LATTICE_STEPS[:-1], stake / 2 / _LATTICE_ERROR))
        self._steps = np.take(_LATTICE_STEPS, tier)
        # A call is a put with the spot and the strike, and the rate and the yield, exchanged.
        earned, forgone = np.where(is_put, [rate, dividend_yield], [dividend_yield, rate])
        may_exercise = (earned > 0) | (forgone < earned)
        self._by_lattice = may_exercise & (self._cash.amount.any(1) | (earned < 0))
        self._by_lattice |= ~is_put & self._pays_to_exercise()
        self._by_boundary = own = may_exercise & ~self._by_lattice
        self._puts = BoundaryPuts(
            maturity[own], earned[own], forgone[own], ROUGH if rough else FINE
        )
        self._put_row = self._by_boundary.cumsum() - 1
        self._place(spot)

    def _place(self, spot: Floats) -> None:
        """Sets all that depends on the spot. `asset` is the forward's present value."""
        sign, paid = 1.0 - 2 * self._is_put, self._strike * np.exp(-self._rate * self._maturity)
        years, amount = self._cash
        worth = amount * np.exp((self._yield - self._rate)[:, None] * years)
        kept = np.exp(-self._yield * self._maturity)
        self.spot, self.asset = spot, kept * np.maximum(spot - worth.sum(1), spot / 10)
        self.exercise_value = np.maximum(sign * (spot - self._strike), 0)
        self._floor = np.maximum(sign * (self.asset - paid), 0)
        # Bos and Vandermark: the later a dividend, the more it acts as a rise in the strike.
        late = kept * (worth * years).sum(1) / self._maturity
        log_strike = np.log((paid + late) / (self.asset + late))
        self._distance, self._scale = np.abs(log_strike), np.minimum(self.asset, paid) + late
        # What that leaves, to first order in the dividends, is a slight tilt of the volatility.
        midway = late - kept * (worth * years**2).sum(1) / self._maturity**2
        tilt = midway * log_strike / (2 * self._scale * np.exp(self._distance / 2))
        self._root = np.sqrt(self._maturity) * np.exp(tilt)

    def at_spot(self, spot: Floats) -> "AmericanOptions":
        moved = copy(self)  # which shares the boundaries found so far
        moved._place(spot)
        return moved

    def later(self, years: Floats) -> "AmericanOptions":
        """After so little time that no ex-date has passed."""
        cash = self._cash._replace(years=(self._cash.years - years[:, None]).clip(0))
        terms = (self._strike, self._maturity - years, self._rate, self._yield, self._is_put)
        aged = AmericanOptions(self.spot, *terms, cash)
        aged._steps = self._steps
        return aged

    def spot_step(self, european: Floats) -> Floats:
        """A move of the log spot for differences. A lattice's ripple repeats with each node."""
        share = np.where(self._by_lattice, node_spacing(self._steps), _SPOT_STEP)
        return share * self._root * self.volatility_of(european).clip(_CALMEST, None)

    def time_step(self) -> Floats:
        """Years for differences, which cross no ex-date."""
        years, amount = self._cash
        first = np.where((amount > 0) & (years > 0), years, np.inf).min(1, initial=np.inf)
        return np.minimum(_TIME_STEP * self._maturity, first / 2)

    def prices(self, volatility: Floats) -> tuple[Floats, Floats]:
        """The European price and the premium."""
        european, _, premium = self._at(np.arange(len(volatility)), volatility)
        return european, premium

    def volatility_of(self, european: Floats, rows: np.ndarray | slice = slice(None)) -> Floats:
        """Of the European prices of these rows; the lowest or the highest beyond their bounds."""
        value = (european - self._floor[rows]) / self._scale[rows]
        volatility = implied_deviation(self._distance[rows], value) / self._root[rows]
        return volatility.clip(LOWEST_VOLATILITY, HIGHEST_VOLATILITY)

    def premium_over(self, european: Floats) -> Floats:
        """What these European prices gain from early exercise, at their own volatilities."""
        premium = np.zeros(len(european))
        rows = np.flatnonzero((self._by_boundary | self._by_lattice) & ~np.isnan(european))
        premium[rows] = self._at(rows, self.volatility_of(european[rows], rows))[2]
        return premium

    def premium_within(self, quoted: Floats) -> Floats:
        """The inverse: how much of each American price is the premium.

        A price at or below the exercise value fits any volatility up to some level. It gets the
        premium of the lowest.
        """
        found = np.zeros(len(quoted))
        rows = np.flatnonzero((self._by_boundary | self._by_lattice) & ~np.isnan(quoted))
        excess = quoted[rows] - self.exercise_value[rows]
        exercised, rows = rows[excess <= 0], rows[excess > 0]
        found[exercised] = np.maximum(self.exercise_value - self._floor, 0)[exercised]
        found[rows] = self._solved(rows, quoted[rows])
        return found

    def _solved(self, rows: np.ndarray, quoted: Floats) -> Floats:
        """The premiums by the secant method in the volatility, kept within a bracket.

        It works on the root of the price's excess over the exercise value, since that excess
        falls to zero as a square at the boundary.
        """
        found, at = np.empty(len(rows)), np.arange(len(rows))
        volatility = np.minimum(self.volatility_of(quoted, rows), _HIGHEST_START / self._root[rows])
        low, high = (np.full(len(rows), limit) for limit in (LOWEST_VOLATILITY, HIGHEST_VOLATILITY))
        earlier = None
        for _ in range(_MOST_ROUNDS):
            own = rows[at]
            european, vega, premium = self._at(own, volatility)
            price, exercise = european + premium, self.exercise_value[own]
            miss = np.sqrt(np.maximum(price - exercise, 0)) - np.sqrt(quoted[at] - exercise)
            low, high = np.where(miss < 0, [volatility, high], [low, volatility])
            with np.errstate(divide="ignore", invalid="ignore"):
                if earlier is None:
                    step, correction, doubt = (quoted[at] - price) / vega, 0, premium
                else:
                    share = miss / (earlier[1] - miss)
                    step, correction = (
                        share * (volatility - earlier[0]),
                        share * (premium - earlier[2]),
                    )
                    doubt = np.abs(correction) / 10 + np.abs(step) * vega / 100
            proposed = volatility + step
            is_sound = (proposed >= low) & (proposed <= high) & (price > exercise)
            found[at] = np.maximum(premium + np.where(is_sound, correction, 0), 0)
            doubt = np.where(
                is_sound, doubt, np.minimum(np.abs(quoted[at] - price), (high - low) * quoted[at])
            )
            if not (going := doubt > _TOLERANCE * self.spot[own]).any():
                break
            earlier = volatility[going], miss[going], premium[going]
            volatility = np.where(is_sound, proposed, np.sqrt(low * high))[going]
            at, low, high = at[going], low[going], high[going]
        return found

    def _at(self, rows: np.ndarray, volatility: Floats) -> tuple[Floats, Floats, Floats]:
        """The European price of these rows, its vega, and the premium."""
        value, slope = time_value(self._distance[rows], volatility * self._root[rows])
        european = self._floor[rows] + self._scale[rows] * value
        premium = np.zeros(len(rows))
        if len(at := np.flatnonzero(self._by_boundary[rows])):
            own = rows[at]
            terms = self.spot[own], self._strike[own]
            given, received = np.where(self._is_put[own], terms, terms[::-1])
            found = self._puts.premium(self._put_row[own], given / received, volatility[at])
            premium[at] = received * found
        if len(at := np.flatnonzero(self._by_lattice[rows])):
            premium[at] = self._on_lattice(rows[at], volatility[at])
        least = np.maximum(self.exercise_value[rows] - european, 0)
        return european, slope * self._scale[rows] * self._root[rows], np.maximum(premium, least)

    def _on_lattice(self, rows: np.ndarray, volatility: Floats) -> Floats:
        premium, maturities = np.empty(len(rows)), self._maturity[rows]
        order = np.argsort(maturities, kind="stable")  # so that a chunk has few ex-dates
        for steps in _LATTICE_STEPS:
            tier = order[self._steps[rows[order]] == steps]
            for start in range(0, len(tier), _LATTICES_AT_ONCE):
                own = rows[at := tier[start : start + _LATTICES_AT_ONCE]]
                strike, maturity = self._strike[own], self._maturity[own]
                premium[at] = strike * lattice_premium(
                    self.spot[own] / strike,
                    self._rate[own] * maturity,
                    self._yield[own] * maturity,
                    volatility[at] * np.sqrt(maturity),
                    1.0 - 2 * self._is_put[own],
                    self._cash.years[own] / maturity[:, None],
                    self._cash.amount[own] / strike[:, None],
                    steps,
                )
        return premium

    def _pays_to_exercise(self) -> np.ndarray:
        """Whether some dividend exceeds the interest on the strike until the next, or expiry."""
        years, amount = self._cash
        ends = np.where(amount > 0, years, self._maturity[:, None])
        waits = np.diff(ends, append=self._maturity[:, None])
        interest = -self._strike[:, None] * np.expm1(-self._rate[:, None] * waits)
        return np.logical_or.reduce(amount > np.maximum(interest, 0), axis=1)


def yield_beyond(
    cash: CashDividends, spot: Floats, maturity: Floats, rate: Floats, total: Floats
) -> Floats:
    """The continuous yield that, with the cash, gives the same forward as the `total` yield."""
    rest, asset = np.zeros(len(spot)), spot * np.exp(-total * maturity)
    for _ in range(3):
        worth = (cash.amount * np.exp((rest - rate)[:, None] * cash.years)).sum(1)
        rest = np.log(np.maximum(spot - worth, spot / 10) / asset) / maturity
    return np.where(np.abs(rest) < 1e-9, 0, rest)
