"""What the spot and the prices say about units, and the carry that put-call parity implies."""

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.daily import medians
from skinns_cli.market.quotes import Floats
from skinns_cli.market.reading.layouts import Origin
from skinns_cli.market.reading.tables import Table
from skinns_cli.market.rows import Rows

STRIKE_UNITS = {1: "points", 1000: "thousandths of a point"}
FARTHEST_MONEYNESS = 5  # of a month's typical strike, either way
ENOUGH_QUOTES = 50
SAMPLE = 2000
NEAR_MONEY = 0.1
PARITY_DAYS = range(30, 731)


def strike_scale(table: Table, rows: Rows, own: np.ndarray) -> int:
    """What the strikes of the table's `own` rows must be divided by to compare with the spot."""
    sample = own[:: len(own) // SAMPLE + 1]
    strikes, spots = rows["strike"][sample], rows["spot"][sample]
    ratios = strikes / spots
    at = np.argsort(ratios)[len(ratios) // 2]
    for scale in STRIKE_UNITS:
        if 1 / FARTHEST_MONEYNESS < ratios[at] / scale < FARTHEST_MONEYNESS:
            return scale
    raise table.refusal(
        "strike",
        f"a typical strike is {strikes[at]:.10g} on {rows['date'][sample[at]]}, when the spot is "
        f"{spots[at]:g}, which fits neither points nor thousandths. Check that the spot is this "
        "option's underlying, and give strikes in one of those units.",
    )


def check_prices(rows: Rows, is_put: bool, origins: list[Origin]) -> None:
    """Refuse a month whose ordered prices cannot be those of this side at this spot."""
    if len(rows["mid"]) < ENOUGH_QUOTES:
        return
    side, sign = ("put", -1) if is_put else ("call", 1)
    strike, spot, mid = rows["strike"], rows["spot"], rows["mid"]

    def refuse(at: int, problem: str) -> Exception:
        origin = origins[rows["origin"][at]]
        name = next(n for n in ("mid", "bid", f"{side[0]}_bid") if n in origin.used)
        return origin.table.refusal(
            name,
            f"on {rows['date'][at]} the {side} of strike {strike[at]:g} costs {mid[at]:g} with the "
            f"spot at {spot[at]:g}, and {problem}",
        )

    neighbours = (np.diff(strike) > 0) & (np.diff(rows["days"]) == 0)
    slope = sign * np.diff(mid) * neighbours
    wrong, right = np.count_nonzero(slope > 0), np.count_nonzero(slope < 0)
    if wrong >= ENOUGH_QUOTES / 2 and wrong > 9 * right:
        problem = "prices move with the strike as the other side's do. Check data.side."
        raise refuse(int(slope.argmax()), problem)
    intrinsic = sign * (spot - strike)
    impossible = (mid > (strike if is_put else spot)) | (mid < intrinsic / 2 - 0.05 * spot)
    if impossible.mean() > 0.3:
        raise refuse(
            int(impossible.argmax()),
            f"{impossible.mean():.0%} of that month's prices are as impossible. "
            "Give prices, strikes and spot in index points, for one underlying.",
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
