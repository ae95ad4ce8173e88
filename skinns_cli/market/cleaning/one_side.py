"""The calls or the puts of some days, with the allowance for noise that the rules share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skinns_cli.market.contracts import expiry_ids
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.quotes import Floats
from skinns_cli.market.rows import Rows, take

NOISE_SHARE, NOISE_DEVIATIONS = 0.002, 0.2  # of the spot, and of a day's deviation
AGREEMENT = 0.25  # of the noise, within which a mid is what its neighbours suggest
WRONG_CARRY = 0.08  # a year, for a wrong rate or a dividend yield left at zero
STRETCH = 1.15  # of intrinsic values, so that prices which are all too dear blame no one quote


@dataclass(frozen=True)
class OneSide:
    """Ordered rows, with their `rate` and perhaps `dividend_yield`."""

    rows: Rows
    index: DayIndex
    sign: int  # 1 for calls and -1 for puts
    deviation: Floats  # [days]: of a day's return

    @cached_property
    def expiry(self) -> np.ndarray:
        """[rows]: ascending, and equal for the rows of one date and expiry."""
        return expiry_ids(self.rows["key"])

    @cached_property
    def spot(self) -> Floats:
        """[days]"""
        return self.rows["spot"][self.index.starts]

    @cached_property
    def noise(self) -> Floats:
        """[rows]: by which a mid may stray from its neighbours."""
        share = np.maximum(NOISE_SHARE, NOISE_DEVIATIONS * self.deviation)
        return np.repeat(share * self.spot, self.index.counts)

    def only(self, at: np.ndarray) -> "OneSide":
        index = DayIndex.of(self.rows["date"][at])
        deviation = self.deviation[np.searchsorted(self.index.dates, index.dates)]
        return OneSide(take(self.rows, at), index, self.sign, deviation)
