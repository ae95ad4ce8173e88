"""What the spot and the prices say about units, and the carry that put-call parity implies."""

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.daily import medians
from skinns_cli.market.quotes import Floats
from skinns_cli.market.reading.tables import Table
from skinns_cli.market.rows import Rows

STRIKE_UNITS = {1: "points", 1000: "thousandths of a point"}
FARTHEST_MONEYNESS = 5  # either way
FEWEST_NEAR = 0.2  # of the strikes; the others may be from before a split
SAMPLE = 2000
NEAR_MONEY = 0.1
PARITY_DAYS = range(30, 731)


def strike_scale(table: Table, rows: Rows, own: np.ndarray) -> int:
    """What the strikes of the table's `own` rows must be divided by to compare with the spot."""
    sample = own[:: len(own) // SAMPLE + 1]
    strikes, spots = rows["strike"][sample], rows["spot"][sample]
    ratios = strikes / spots
    limit = np.log(FARTHEST_MONEYNESS)
    shares = {scale: np.mean(np.abs(np.log(ratios / scale)) < limit) for scale in STRIKE_UNITS}
    if shares[best := max(shares, key=shares.__getitem__)] >= FEWEST_NEAR:
        return best
    at = np.argsort(ratios)[len(ratios) // 2]
    raise table.refusal(
        "strike",
        f"a typical strike is {strikes[at]:.10g} on {rows['date'][sample[at]]}, when the spot is "
        f"{spots[at]:g}, which fits neither points nor thousandths. Check that the spot is this "
        "option's underlying, and give strikes in one of those units.",
    )


def paired(rows: Rows, other: Rows, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers in two ordered sides of the `chosen` rows of `other` that both quote soundly."""
    if not len(rows["key"]):
        return chosen[:0], chosen[:0]
    match = np.searchsorted(rows["key"], other["key"][chosen]).clip(max=len(rows["key"]) - 1)
    sound = rows["key"][match] == other["key"][chosen]
    for side, at in ((rows, match), (other, chosen)):
        sound &= ~(side["bid"][at] > side["ask"][at]) & ~np.isnan(side["mid"][at])
    return match[sound], chosen[sound]


class Parities:
    """Call minus put near the money. `dates` and `days` have a row for each date and expiry."""

    def __init__(self, calls: Rows, puts: Rows) -> None:
        """Each side is in order."""
        near = np.abs(puts["strike"] / puts["spot"] - 1) <= NEAR_MONEY
        near &= (puts["days"] >= PARITY_DAYS.start) & (puts["days"] < PARITY_DAYS.stop)
        call, put = paired(calls, puts, np.flatnonzero(near))
        chains = puts["date"][put].view(np.int64) * PARITY_DAYS.stop + puts["days"][put]
        _, self._starts, self._chain = np.unique(chains, return_index=True, return_inverse=True)
        self._strikes = puts["strike"][put]
        self._differences = calls["mid"][call] - puts["mid"][put]
        self.dates, self.days, self._spots = (
            puts[name][put[self._starts]] for name in ("date", "days", "spot")
        )

    def dividend_yields(self, rates: Floats) -> Floats:
        """From the median over strikes of the index's present value; NaN if that is negative."""
        years = self.days / DAYS_A_YEAR
        values = self._differences + self._strikes * np.exp(-rates * years)[self._chain]
        prepaid = medians(self._chain, len(years), values)
        return -np.log(np.where(prepaid > 0, prepaid, np.nan) / self._spots) / years
