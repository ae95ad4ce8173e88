"""Quotes that cannot be right. Each is judged by the quotes of its own day and side alone.

Four rules apply in turn: the no-arbitrage bounds, blocks of stale contracts, the volatility of the
nearest quotes at any expiry, and the shape of the quote's own expiry. The last three start from the
quotes that do not lie on a line with the strikes beside them, which on a whole chain are very few.

A stock's chain has many vague quotes, such as 0.00 to 4.80. They are no evidence against another
quote, and are dropped only if their own mid is far from the price that firm quotes suggest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skinns_cli.market.cleaning.implied import (
    is_vague,
    logistic_price,
    logistic_scale,
    present_values,
    years_of,
)
from skinns_cli.market.cleaning.stale import stale_blocks
from skinns_cli.market.contracts import expiry_ids
from skinns_cli.market.daily import DayIndex, places
from skinns_cli.market.quotes import Floats
from skinns_cli.market.rows import Rows, take

BEYOND_BOUNDS, STALE, OUT_OF_LINE, TOO_WIDE = "beyond bounds", "stale", "out of line", "too wide"
REASONS = (BEYOND_BOUNDS, STALE, OUT_OF_LINE, TOO_WIDE)

# Allowances are shares of the spot, or multiples of the deviation of a day's return.
BOUND_SHARE, BOUND_DEVIATIONS = 0.01, 2.0  # for a close taken at another time than the quotes
BOUND_CARRY = 0.08  # a year, for a wrong rate or a dividend yield left at zero
NOISE_SHARE, NOISE_DEVIATIONS = 0.002, 0.2  # by which a mid may stray from its neighbours
FORWARD_DEVIATIONS, FORWARD_CARRY = 0.5, 0.03  # by which the forward may be misplaced
VOLATILITY_RATIO = 1.15  # either way, beyond the range of the nearest quotes
RATIO_WITH_DISTANCE = 0.15  # more for each unit of log maturity or of standardised moneyness
STRETCH = 1.15  # of intrinsic values, so that prices which are all too dear blame no one quote
SPREAD_RATIO = 4.0
AGREEMENT = 0.25  # of the noise, within which a mid is what its neighbours suggest
GROSS_SHARE = 0.1  # of a price
NEAREST, FEWEST_NEAREST = 7, 5
FEWEST_VAGUE = 5  # a day; fewer are taken for typos
_MOST_ROUNDS = 100  # each takes one quote from an expiry
_REACH = np.arange(-3, 4)


@dataclass(frozen=True)
class Outliers:
    """Row numbers that fail one rule, and the price that the rule would have put on each."""

    reason: str
    rows: np.ndarray
    expected: Floats


@dataclass(frozen=True)
class QuoteScreen:
    """A month of one side's ordered rows, with their `rate` and perhaps `dividend_yield`."""

    rows: Rows
    index: DayIndex
    sign: int  # 1 for calls and -1 for puts
    deviation: Floats  # [days]: of a day's return

    def outliers(self) -> Iterator[Outliers]:
        """No row is given twice."""
        if not len(vague := self._vague()):
            yield from self._contradicted()
            return
        sound = np.ones(len(self._chain), bool)
        sound[vague] = False
        firm = np.flatnonzero(sound)
        index = DayIndex.of(self.rows["date"][firm])
        deviation = self.deviation[np.searchsorted(self.index.dates, index.dates)]
        screen = QuoteScreen(take(self.rows, firm), index, self.sign, deviation)
        for found in screen._contradicted() if len(firm) else ():
            sound[firm[found.rows]] = False
            yield replace(found, rows=firm[found.rows])
        lowest, expected, highest = self._prices_of_nearest(vague, sound)
        mid, noise = self.rows["mid"][vague], self._noise[vague]
        far = (mid > highest + noise) | (mid < lowest - noise)
        far |= mid > self.rows["spot" if self.sign > 0 else "strike"][vague]
        yield Outliers(TOO_WIDE, vague[far], expected[far])

    def _vague(self) -> np.ndarray:
        """The rows whose spread exceeds their mid and the noise, on the days that have several."""
        at = np.flatnonzero(is_vague(self.rows, slice(None)))
        at = at[self.rows["ask"][at] - self.rows["bid"][at] > 2 * self._noise[at]]
        day = self.index.day_of(at)
        return at[np.bincount(day)[day] >= FEWEST_VAGUE]

    def _contradicted(self) -> Iterator[Outliers]:
        yield (beyond := self._beyond_bounds())
        sound = np.ones(len(self._chain), bool)
        sound[beyond.rows] = False
        suspects = np.flatnonzero(self._off_their_line() & sound)
        nearer = (suspects - self.sign).clip(0, len(sound) - 1)
        rises = self.rows["mid"][suspects] > self.rows["mid"][nearer] + self._noise[suspects]
        rises &= self._chain[suspects] == self._chain[nearer]
        if len(at := self._same_expiries(np.append(suspects[rises], beyond.rows))):
            stale = stale_blocks(self.rows, at[sound[at]], self.sign, self._noise)
            yield Outliers(STALE, *stale)
            sound[stale[0]] = False
        # An option that has expired has no volatility, and its bounds are enough.
        suspects = suspects[sound[suspects] & (self.rows["days"][suspects] > 0)]
        if not len(suspects):
            return
        lowest, expected, highest = self._prices_of_nearest(suspects, sound)
        mid, noise = self.rows["mid"][suspects], self._noise[suspects]
        # A wide spread is no fault if its mid is right.
        far = self._has_lone_spread(suspects) & ~(np.abs(mid - expected) <= AGREEMENT * noise)
        noise = noise + self._usual_spread(suspects) / 2
        far |= mid > highest + noise
        # A tail may be thinner than any neighbour suggests, so only its shape judges a zero bid.
        is_cheap = (mid < np.maximum(lowest - noise, lowest / 2)) & (mid < expected - noise)
        is_cheap &= self.rows["days"][suspects] >= 1  # a part of a day is counted as a whole
        far |= is_cheap & ~(is_vague(self.rows, suspects) & (mid < noise))
        yield Outliers(OUT_OF_LINE, suspects[far], expected[far])
        sound[suspects[far]] = False
        usual = self.rows["mid"].copy()
        usual[suspects] = np.where(np.isnan(expected), mid, expected)
        yield from self._misshapen(suspects, sound, usual)

    @cached_property
    def _chain(self) -> np.ndarray:
        """[rows]: ascending, and equal for the rows of one date and expiry."""
        return expiry_ids(self.rows["key"])

    @cached_property
    def _spot(self) -> Floats:
        return self.rows["spot"][self.index.starts]

    @cached_property
    def _noise(self) -> Floats:
        share = np.maximum(NOISE_SHARE, NOISE_DEVIATIONS * self.deviation)
        return np.repeat(share * self._spot, self.index.counts)

    def _beyond_bounds(self) -> Outliers:
        strike, spot, mid = (self.rows[name] for name in ("strike", "spot", "mid"))
        timing = (BOUND_SHARE + BOUND_DEVIATIONS * self.deviation) * self._spot
        received, paid = (spot, strike)[:: self.sign]
        # Discounting moves a bound by less than the allowance for carry, so most rows need none.
        at = np.flatnonzero((mid < received - paid - timing.min(initial=np.inf)) | (mid > received))
        asset, cash = present_values(self.rows, at)
        received, paid = (spot[at] * asset, strike[at] * cash)[:: self.sign]
        bound = np.clip(mid[at], received - paid, received)
        carry = BOUND_CARRY * years_of(self.rows["days"][at]) * np.maximum(spot[at], strike[at])
        beyond = np.abs(mid[at] - bound) > timing[self.index.day_of(at)] + carry
        return Outliers(BEYOND_BOUNDS, at[beyond], bound[beyond])

    def _same_expiries(self, at: np.ndarray) -> np.ndarray:
        """Every row that shares a date and an expiry with one of these."""
        chains = np.unique(self._chain[at])
        starts, ends = (np.searchsorted(self._chain, chains, end) for end in ("left", "right"))
        counts = ends - starts
        return np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())

    def _spreads_around(self, at: np.ndarray) -> tuple[Floats, NDArray[np.bool_]]:
        """[rows, 5]: with each row in the middle, and whether each is a strike beside it."""
        around = (at[:, None] + _REACH[1:-1]).clip(0, len(self._chain) - 1)
        beside = self._chain[around] == self._chain[at, None]
        beside &= self.rows["strike"][around] != self.rows["strike"][at, None]
        return np.abs(self.rows["ask"][around] - self.rows["bid"][around]), beside

    def _usual_spread(self, at: np.ndarray) -> Floats:
        """Each row's spread, as far as the strikes beside share it. A typo widens only its own."""
        spread, beside = self._spreads_around(at)
        usual = np.sort(np.where(beside, spread, 0))[:, -2]
        return np.nan_to_num(np.minimum(spread[:, 2], usual))

    def _has_lone_spread(self, at: np.ndarray) -> NDArray[np.bool_]:
        """Whether bid and ask lie far further apart, or across, than at the strikes beside."""
        spread, beside = self._spreads_around(at)
        limit = np.maximum(SPREAD_RATIO * (spread * beside).max(1), 2 * self._noise[at])
        return beside.any(1) & (spread[:, 2] > limit)

    def _off_their_line(self) -> NDArray[np.bool_]:
        """[rows]: far from the line through the two nearest strikes, or without two such."""
        strike, chain = self.rows["strike"], self._chain
        interior = chain[2:] == chain[:-2]
        bend = np.abs(_bends(strike, self.rows["mid"]))
        off = np.ones(len(chain), bool)
        off[1:-1] = ~(interior & (bend <= self._noise[1:-1]))
        edges = np.flatnonzero(np.diff(interior, prepend=False, append=False))
        for end, step in ((edges[::2], 1), (edges[1::2] + 1, -1)):
            near, far = end + step, end + 2 * step
            span, base = np.abs(strike[far] - strike[end]), np.abs(strike[far] - strike[near])
            off[end] = ~(bend[near - 1] * span <= self._noise[end] * base)
        return off

    def _placed(self, at: np.ndarray, day: np.ndarray) -> tuple[Floats, Floats, Floats]:
        """The forward contract's value, the root of maturity, and [2, rows] of coordinates."""
        asset, cash = present_values(self.rows, at)
        value = self.sign * (self._spot[day] * asset - self.rows["strike"][at] * cash)
        root = np.sqrt(years_of(self.rows["days"][at]))
        deviations = value / (self._spot[day] * self.deviation[day] * 16 * root)
        return value, root, np.array([np.arcsinh(deviations), 2 * np.log(root)], np.float32)

    def _prices_of_nearest(self, suspects: np.ndarray, sound: NDArray[np.bool_]) -> Floats:
        """[3, suspects]: prices at the lowest, the usual and the highest volatility nearby.

        The extreme neighbour on each side is ignored, as it may be the suspect or another fault.
        They are NaN on a day with too few quotes near the money.
        """
        day = self.index.day_of(suspects)
        volatilities, coordinates = self._references(np.unique(day), sound)
        value, root, place = self._placed(suspects, day)
        distance = (coordinates[0, day] - place[0, :, None]) ** 2
        distance += (coordinates[1, day] - place[1, :, None]) ** 2
        nearest = np.argpartition(distance, NEAREST - 1)[:, :NEAREST]
        nearby = np.sort(volatilities[day[:, None], nearest])
        count = np.count_nonzero(nearby > 0, axis=1)
        low, usual, high = nearby[np.arange(len(day)), [count * 0 + 1, count // 2, count - 2]]
        root[count < FEWEST_NEAREST] = np.nan
        # Near the money the neighbours' volatilities absorb most of a wrong rate or yield.
        carry = np.where(value > 0, BOUND_CARRY, FORWARD_CARRY) * root**2
        shift = self._spot[day] * (FORWARD_DEVIATIONS * self.deviation[day] + carry)
        dearest = np.maximum(value, STRETCH * value) + shift
        apart = np.sqrt(np.sort(np.take_along_axis(distance, nearest, 1))[:, NEAREST // 2])
        ratio = VOLATILITY_RATIO + RATIO_WITH_DISTANCE * apart
        scales = np.array([low / ratio, usual, high * ratio]) * root
        with np.errstate(invalid="ignore"):
            return logistic_price(np.array([value - shift, value, dearest]), scales)

    def _references(self, days: np.ndarray, sound: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """[days, quotes] of annual scales and [2, days, quotes] of coordinates, padded."""
        at, day = self.index.sample
        wanted = np.isin(day, days) & sound[at]
        at, day = at[wanted], day[wanted]
        value, root, place = self._placed(at, day)
        mid = self.rows["mid"][at]
        # Far from the money a price says little of volatility, and deep in it the close decides.
        telling = np.flatnonzero((mid > 1.15 * value) & (mid > -0.02 * value))
        day, column = day[telling], places(day[telling])
        shape = (len(self.index.dates), max(column.max(initial=0) + 1, NEAREST))
        volatilities, coordinates = np.full(shape, np.nan), np.full((2, *shape), 1e9, np.float32)
        volatilities[day, column] = logistic_scale(value[telling], mid[telling]) / root[telling]
        coordinates[:, day, column] = place[:, telling]
        return volatilities, coordinates

    def _misshapen(
        self, suspects: np.ndarray, sound: NDArray[np.bool_], expected: Floats
    ) -> Iterator[Outliers]:
        """Takes from each expiry in turn the quote that best explains its worst arbitrage."""
        near = np.unique((suspects[:, None] + _REACH).clip(0, len(sound) - 1))
        at = near[sound[near]]
        for _ in range(_MOST_ROUNDS):
            excess = self._arbitrage(at, self._chain[at])
            faults = np.flatnonzero(excess > 0)
            if not len(faults):
                return
            faults = faults[np.lexsort((-excess[faults], self._chain[at[faults]]))]
            worst = faults[places(self._chain[at[faults]]) == 0]
            window = worst[:, None] + _REACH
            around = at[window.clip(0, len(at) - 1)]
            inside = (window >= 0) & (window < len(at))
            inside &= self._chain[around] == self._chain[at[worst], None]
            chain = np.where(inside, 0, 10 + _REACH)
            left = [
                self._arbitrage(np.delete(around, k, 1), np.delete(chain, k, 1)).sum(1)
                for k in (2, 3, 4)
            ]
            misfit = np.abs(self.rows["mid"][around[:, 2:5]] - expected[around[:, 2:5]])
            blame = np.where(inside[:, 2:5], misfit / 4 - np.transpose(left), -np.inf)
            culprits = worst + blame.argmax(1) - 1
            blamed, suggested = at[culprits], self._beside(at, culprits, expected[at[culprits]])
            # On a thin day nothing may speak against the blamed quote. It is then passed over,
            # unless the arbitrage is gross and only its removal would end it.
            mid = self.rows["mid"][blamed]
            differs = np.abs(mid - suggested) > AGREEMENT * self._noise[blamed]
            is_alone = (inside[:, 2:5] & (np.transpose(left) == 0)).sum(1) == 1
            dropped = differs | (is_alone & (excess[worst] > GROSS_SHARE * mid))
            suggested = np.where(differs, suggested, np.nan)
            yield Outliers(OUT_OF_LINE, blamed[dropped], suggested[dropped])
            still = np.isin(self._chain[at], self._chain[at[worst]])
            still[culprits] = False
            at = at[still]

    def _beside(self, at: np.ndarray, chosen: np.ndarray, otherwise: Floats | float) -> Floats:
        """The chord between the rows of `at` on either side of each chosen one, if it has both."""
        triples = at[(chosen[:, None] + _REACH[2:5]) % len(at)]
        mid, chain = self.rows["mid"][triples], self._chain[triples]
        chord = mid[:, 1] - _bends(self.rows["strike"][triples], mid)[:, 0]
        inner = (chain[:, 0] == chain[:, 2]) & (triples[:, 0] < triples[:, 2])
        return np.where(inner, chord, otherwise)

    def _arbitrage(self, at: np.ndarray, chain: np.ndarray) -> Floats:
        """What a butterfly centred on each row, or a spread from it, earns beyond the noise.

        Rows are ordered along the last axis, and those of one expiry are equal in `chain`.
        """
        strike, mid = self.rows["strike"][at], self.rows["mid"][at]
        spread = np.nan_to_num(self.rows["ask"][at] - self.rows["bid"][at]).clip(0)
        # A typo widens its own spread, so the narrower of two counts.
        slack = self._noise[at[..., 1:]] + np.minimum(spread[..., 1:], spread[..., :-1]) / 2
        fall, width = -self.sign * np.diff(mid), np.diff(strike)
        vertical = (np.maximum(-fall, fall - STRETCH * width) - slack) * (width > 0)
        butterfly = _bends(strike, mid) - np.maximum(slack[..., 1:], slack[..., :-1])
        excess = np.zeros(at.shape)
        excess[..., :-1] += np.where(
            (chain[..., 1:] == chain[..., :-1]) & (vertical > 0), vertical, 0
        )
        whole = (chain[..., 2:] == chain[..., :-2]) & (butterfly > 0)
        excess[..., 1:-1] += np.where(whole, butterfly, 0)
        return excess


def _bends(strike: Floats, mid: Floats) -> Floats:
    """Each inner price less the chord between its two neighbours, along the last axis."""
    width, rise = np.diff(strike), np.diff(mid)
    with np.errstate(divide="ignore", invalid="ignore"):
        above = rise[..., :-1] * width[..., 1:] - rise[..., 1:] * width[..., :-1]
        return above / (width[..., :-1] + width[..., 1:])
