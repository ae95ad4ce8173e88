"""Values of the small tables that cannot be right, judged by that day and the earlier ones."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.market.cleaning.set_aside import SetAside
from skinns_cli.market.curves import Curves, run_numbers
from skinns_cli.market.quotes import Days, Floats

VIX_RANGE = (2, 200)
VIX_JUMP, LONE_VIX_JUMP = 1.5, 5.0  # ratios, with and without the day's options as witnesses
VIX_RATIOS = (0.8, 1.5)  # to the options' volatility, between which any jump is believed
CLOSE_JUMP = 1.35  # a ratio; the S&P 500's largest is 1.26, in October 1987
TENOR_JUMP, CURVE_JUMP = 0.01, 0.03  # of one tenor against the rest, and of a whole curve
FULL_WEIGHT_DAYS = 90  # a shorter tenor moves prices less, and may jump in proportion
_REMEMBERED = 5
_DAYS_APART = 10**6


def sound_vix(vix: Curves, volatility: Curves, record: SetAside) -> Curves:
    """Less the closes that are out of range, or that jump when the day's options do not."""
    values = np.where((vix.values > VIX_RANGE[0]) & (vix.values < VIX_RANGE[1]), vix.values, np.nan)
    ratio = values / (100 * volatility.at(vix.dates))
    jump = _jumps(values)
    wrong = np.isnan(values) | (np.fmin(jump, np.abs(np.log(ratio))) > np.log(LONE_VIX_JUMP))
    wrong |= (
        (jump > np.log(VIX_JUMP))
        & (_jumps(ratio) > 0.75 * jump)
        & ((ratio < VIX_RATIOS[0]) | (ratio > VIX_RATIOS[1]))
    )
    for date, value in zip(vix.dates[wrong], vix.values[wrong], strict=True):
        record.add(date, "VIX", f"a VIX of {value:g} is taken as missing")
    return vix.where(~wrong)


def sound_closes(spot: Curves, confirmed: Days, record: SetAside) -> Curves:
    """Less the jumps on days without options, which are read only as the index's history."""
    wrong = (_jumps(spot.values) > np.log(CLOSE_JUMP)) & ~np.isin(spot.dates, confirmed)
    for date, value in zip(spot.dates[wrong], spot.values[wrong], strict=True):
        record.add(date, "close", f"an index close of {value:.10g} is taken as missing")
    return spot.where(~wrong)


def _jumps(values: Floats) -> Floats:
    """The log distance from the value before, or from the median of the last few if that is less.

    So the day after a spike is no jump, and a lasting step is one only on its first day.
    """
    if len(values) < 2:
        return np.full(len(values), np.nan)
    earlier = pd.Series(np.log(values)).shift()
    usual = earlier.rolling(_REMEMBERED, 1).median()
    # With so few, the median cannot outvote a faulty first value.
    usual[:3] = earlier.shift()[:3]
    return np.fmin(*(np.abs(np.log(values) - before.to_numpy()) for before in (earlier, usual)))


def sound_curves(curves: Curves, name: str, source: str, record: SetAside) -> Curves:
    """Rates or yields, less the points that leap from both of the two curves before.

    The first two curves have no such past. A leap from the two after them is refused.
    """
    if len(np.unique(curves.dates)) < 3:
        return curves
    number = run_numbers(curves.dates)
    head = curves.where(number < 4)
    for at in np.flatnonzero(_leaps(head, number[number < 4], (1, 2))).tolist():
        raise UserError(
            f"{source}: {_described(head, at, name)} on {head.dates[at]} is far from those of the "
            "next dates. Correct it or remove its row."
        )
    wrong = _leaps(curves, number, (-1, -2))
    for at in np.flatnonzero(wrong).tolist():
        record.add(curves.dates[at], name, f"{_described(curves, at, name)} is taken as missing")
    return curves.where(~wrong)


def _leaps(curves: Curves, number: np.ndarray, steps: tuple[int, int]) -> np.ndarray:
    """Whether each point is far from the curves that lie both of these steps away."""
    starts = np.flatnonzero(np.diff(number, prepend=-1))
    shortest, longest = curves.days[starts], np.maximum.reduceat(curves.days, starts)
    weight = np.where(
        curves.days < longest[number], np.clip(curves.days / FULL_WEIGHT_DAYS, 0, 1), 1
    )

    def moves() -> Iterator[Floats]:
        for step in steps:
            to = (number + step).clip(0, number[-1])
            wanted = to * _DAYS_APART + curves.days.clip(shortest[to], longest[to])
            there = np.interp(wanted, number * _DAYS_APART + curves.days, curves.values)
            yield np.where(to == number + step, curves.values - there, 0)

    near, far = moves()
    move = np.where(np.abs(near) < np.abs(far), near, far) * weight
    leaps = np.abs(move) > TENOR_JUMP
    for curve in np.unique(number[leaps]):
        points = slice(*np.searchsorted(number, [curve, curve + 1]))
        # A central bank moves every tenor at once.
        together = np.count_nonzero(move[points] * np.sign(move[points].sum()) > TENOR_JUMP / 3)
        if together >= max(2, (points.stop - points.start) / 3):
            leaps[points] &= np.abs(move[points]) > CURVE_JUMP
    return leaps


def _described(curves: Curves, at: int, name: str) -> str:
    tenor = f" at {curves.days[at]:g} days" if curves.days[at] else ""
    return f"a {name} of {100 * curves.values[at]:.4g}%{tenor}"
