"""What the spot and the prices say about units, and the carry that put-call parity implies."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR, runs
from skinns_cli.market.reading.chains import Rows
from skinns_cli.market.reading.layouts import Origin
from skinns_cli.market.reading.tables import Table

STRIKE_UNITS = {1: "points", 1000: "thousandths of a point"}
FARTHEST_MONEYNESS = 5  # of a month's typical strike, either way
ENOUGH_QUOTES = 50
SAMPLE = 2000
NEAR_MONEY = 0.1
PARITY_DAYS = range(30, 731)


def strike_scale(table: Table, strikes: np.ndarray, spots: np.ndarray) -> int:
    """What the table's strikes must be divided by to be comparable with the spot."""
    sample = slice(None, None, len(strikes) // SAMPLE + 1)
    ratios = strikes[sample] / spots[sample]
    at = np.argsort(ratios)[len(ratios) // 2]
    for scale in STRIKE_UNITS:
        if 1 / FARTHEST_MONEYNESS < ratios[at] / scale < FARTHEST_MONEYNESS:
            return scale
    raise table.refusal(
        "strike",
        f"a typical strike is {strikes[sample][at]:.10g} where the spot is {spots[sample][at]:g}, "
        "which fits neither points nor thousandths. Check that the spot is this option's "
        "underlying, and give strikes in one of those units.",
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


class Parity(NamedTuple):
    """Call minus put near the money, for one date and expiry."""

    date: np.datetime64
    days: int
    spot: float
    strikes: np.ndarray
    differences: np.ndarray

    def rate(self) -> float:
        """From the slope in strike, which owes nothing to dividends; NaN if it is unclear."""
        centred = self.strikes - self.strikes.mean()
        if self.days < 90 or np.ptp(self.strikes) < NEAR_MONEY / 2 * self.spot:
            return np.nan
        discount = -(centred @ self.differences) / (centred @ centred)
        return -np.log(discount) * DAYS_A_YEAR / self.days if 0.6 < discount < 1.2 else np.nan

    def dividend_yield(self, rate: float) -> float:
        years = self.days / DAYS_A_YEAR
        prepaid = np.median(self.differences + self.strikes * np.exp(-rate * years))
        return -np.log(prepaid / self.spot) / years if prepaid > 0 else np.nan


def parities(one: Rows, other: Rows, one_is_put: bool) -> Iterator[Parity]:
    """Pairs the two sides, each in order."""
    calls, puts = (other, one) if one_is_put else (one, other)
    if not len(calls["key"]):
        return
    near = (np.abs(puts["strike"] / puts["spot"] - 1) <= NEAR_MONEY) & ~(puts["bid"] > puts["ask"])
    put = np.flatnonzero(
        near & (puts["days"] >= PARITY_DAYS[0]) & (puts["days"] <= PARITY_DAYS[-1])
    )
    call = np.searchsorted(calls["key"], puts["key"][put]).clip(max=len(calls["key"]) - 1)
    paired = (calls["key"][call] == puts["key"][put]) & ~(calls["bid"][call] > calls["ask"][call])
    call, put = call[paired], put[paired]
    dates, days, spots, strikes = (puts[name][put] for name in ("date", "days", "spot", "strike"))
    differences = calls["mid"][call] - puts["mid"][put]
    for rows in runs(dates.view(np.int64) * PARITY_DAYS.stop + days):
        at = rows.start
        yield Parity(dates[at], int(days[at]), spots[at], strikes[rows], differences[rows])
