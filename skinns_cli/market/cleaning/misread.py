"""Days on which so many quotes are impossible that the table must have been misunderstood.

Only strikes near the spot count, as a vendor may still list the contracts from before a split.
"""

from collections.abc import Iterator

import numpy as np

from skinns_cli.market.cleaning.implied import is_vague, present_values
from skinns_cli.market.contracts import expiry_ids
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.quotes import Floats
from skinns_cli.market.reading.layouts import Origin
from skinns_cli.market.rows import Rows
from skinns_cli.market.settings import SIGN, Side

LARGE_SHARE, FEWEST = 0.3, 5  # of a day's quotes near the spot
_NEAR, _FAR = 1.5, 2.0  # ratios of strike and spot, either way
_FAR_SHARE = 0.8  # of its value on exercise, under which a far option is of no use for parity
_HIGH_RATE = 0.1
_TIMING = 0.005  # of the spot

Fault = tuple[np.datetime64, str]

_OTHER_SIDE = (
    "Prices move with the strike as the other side's do. Check data.side, or add a column 'side' "
    "that says call or put."
)
_SWAPPED = "Their bids exceed their asks. Swap the names of those two columns."
_UNITS = "Give prices, strikes and spot in index points, for one underlying."


def impossible_days(rows: Rows, side: Side, origins: list[Origin]) -> Iterator[Fault]:
    """The days whose ordered prices cannot be this side's at this spot, whatever the carry."""
    index, sign = DayIndex.of(rows["date"]), SIGN[side]
    at, day = index.sample
    at, day = at[near := _is_near(rows, at)], day[near]
    slope, impossible = _slopes(rows, at, sign), _are_impossible(rows, at, sign)
    is_crossed = rows["bid"][at] > rows["ask"][at]
    total, wrong, right, lost, crossed = (
        np.bincount(day, counted, len(index.dates))
        for counted in (None, slope > 0, slope < 0, impossible, is_crossed)
    )
    for faulty in np.flatnonzero((crossed >= FEWEST) & (crossed > 9 * (total - crossed))):
        found = at[(day == faulty) & is_crossed]
        yield _fault(rows, side, origins, found, len(found) / total[faulty], _SWAPPED)
    is_reversed = (wrong >= FEWEST) & (wrong > 9 * right)
    for faulty in np.flatnonzero(is_reversed | _is_large(lost, total)):
        found = at[(day == faulty) & (slope > 0 if is_reversed[faulty] else impossible)]
        cause = _OTHER_SIDE if _are_other_side(rows, found, sign) else _UNITS
        yield _fault(rows, side, origins, found, len(found) / total[faulty], cause)


def depleted_days(rows: Rows, side: Side, origins: list[Origin]) -> Iterator[Fault]:
    """The days on which screening, which has set `outlier`, would take a large share."""
    found = np.flatnonzero(rows["outlier"])
    found = found[~is_vague(rows, found)]
    # Screening allows for a rate that is somewhat off, but a high one must be borne out.
    if len(high := np.flatnonzero(rows["rate"] > _HIGH_RATE)):
        shortfall = _floor(rows, high, SIGN[side]) - rows["mid"][high]
        found = np.union1d(found, high[shortfall > _TIMING * rows["spot"][high]])
    if len(found) < FEWEST:
        return
    index, found = DayIndex.of(rows["date"]), found[_is_near(rows, found)]
    day = index.day_of(found)
    lost = np.bincount(day, minlength=len(index.dates))
    total = np.add.reduceat(_is_near(rows, slice(None)), index.starts, dtype=int)
    for faulty in np.flatnonzero(_is_large(lost, total)):
        own = found[day == faulty]
        cause = _likely_cause(rows, own, SIGN[side])
        yield _fault(rows, side, origins, own, lost[faulty] / total[faulty], cause)


def without_impossible(rows: Rows, side: Side) -> Rows:
    """With NaN for each mid that is of another spot, whatever the carry."""
    strike, spot, sign = rows["strike"], rows["spot"], SIGN[side]
    is_far = (strike > _FAR * spot) | (spot > _FAR * strike)
    is_other = is_far & (rows["mid"] < _FAR_SHARE * sign * (spot - strike))
    is_other |= _are_impossible(rows, slice(None), sign)
    return rows | {"mid": np.where(is_other, np.nan, rows["mid"])}


def _are_impossible(rows: Rows, at: np.ndarray | slice, sign: int) -> np.ndarray:
    """Dearer than what they deliver, or at a fraction of what exercise would pay."""
    strike, spot, mid = (rows[name][at] for name in ("strike", "spot", "mid"))
    exercise = sign * (spot - strike)
    least = np.maximum(exercise / 2 - 0.05 * spot, exercise / 10 - 0.002 * spot)
    return (mid > (spot if sign > 0 else strike)) | (np.fmax(rows["ask"][at], mid) < least)


def _floor(rows: Rows, at: np.ndarray, sign: int) -> Floats:
    asset, cash = present_values(rows, at)
    return sign * (rows["spot"][at] * asset - rows["strike"][at] * cash)


def _likely_cause(rows: Rows, lost: np.ndarray, sign: int) -> str:
    if _are_other_side(rows, lost[np.isin(lost + 1, lost)], sign):
        return _OTHER_SIDE
    for name in filter(rows.__contains__, ("rate", "dividend_yield")):
        if abs(level := np.median(rows[name][lost])) > _HIGH_RATE:
            return (
                f"The likely cause is a {name} of {level:.0%} a year. Give it as a decimal, such "
                "as 0.03 for 3%."
            )
    if np.mean(rows["mid"][lost] < _floor(rows, lost, sign)) > 0.5:
        return (
            "They cost less than exercise would pay, so the spot is likely wrong, or of another "
            f"time than the quotes. {_UNITS}"
        )
    return "They contradict each other, as stale quotes do, or those of several underlyings."


def _fault(
    rows: Rows, side: Side, origins: list[Origin], found: np.ndarray, share: float, cause: str
) -> Fault:
    at = found[len(found) // 2]
    date, origin = rows["date"][at], origins[rows["origin"][at]]
    name = next(name for name in ("bid", "mid", f"{side[0]}_bid") if name in origin.used)
    problem = (
        f"on {date}, {share:.0%} of the {side}s near the money cannot be right. That of strike "
        f"{rows['strike'][at]:g} costs {rows['mid'][at]:g} with the spot at {rows['spot'][at]:g}. "
    )
    return date, str(origin.table.refusal(name, problem + cause))


def _is_near(rows: Rows, at: np.ndarray | slice) -> np.ndarray:
    strike, spot = rows["strike"][at], rows["spot"][at]
    return (strike < _NEAR * spot) & (spot < _NEAR * strike) & (rows["days"][at] > 0)


def _is_large(lost: np.ndarray, total: np.ndarray) -> np.ndarray:
    return (lost >= FEWEST) & (lost > LARGE_SHARE * total)


def _are_other_side(rows: Rows, at: np.ndarray, sign: int) -> bool:
    slope = _slopes(rows, at, sign)
    return bool(np.count_nonzero(slope > 0) > 3 * np.count_nonzero(slope < 0))


def _slopes(rows: Rows, at: np.ndarray, sign: int) -> np.ndarray:
    """Towards the expiry's next strike, signed so that it should be negative; 0 if it has none."""
    after = np.minimum(at + 1, len(rows["key"]) - 1)
    beside = expiry_ids(rows["key"][at]) == expiry_ids(rows["key"][after])
    beside &= rows["strike"][after] > rows["strike"][at]
    return sign * (rows["mid"][after] - rows["mid"][at]) * beside
