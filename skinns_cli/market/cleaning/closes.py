"""Finding the closes that the same day's options contradict."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.cleaning.bad_days import excluding
from skinns_cli.market.cleaning.checks import paired
from skinns_cli.market.cleaning.implied import StrikePairs, present_values, years_of
from skinns_cli.market.curves import SESSIONS_A_YEAR, runs
from skinns_cli.market.daily import DayIndex, medians_of_best
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.rows import Rows, take

# A close may miss the implied level by the sum of these. Options trade for 15 minutes after it.
TIMING_SHARE, TIMING_DEVIATIONS = 0.001, 1.0
CARRY = 0.04  # a year
SPREAD = 0.02  # of the prices from which the level is read
SKEW = 1.3  # times the scale and the chance of no exercise, where one side must do without parity
DEEP, DEEP_TIME_VALUE = 2.0, 0.1  # in deviations to expiry
ROUGHLY = 0.1
REPEATED_SHARES = (0.12, 0.4)  # of that sum, for a close that repeats: many times, and once
STEADY_GAP = 0.03  # allowed on top where the days around share it, as when dividends are near
DAYS_AROUND = 21
DIVIDEND = 0.025  # by which a close may exceed the level if forwards do not rest on it
_ESTIMATES = 9  # a day, of which the median counts
_STRETCHES_SHOWN = 8
_TABLE = "closes"


@dataclass(frozen=True)
class CloseCheck:
    """Gathers the evidence month by month, so that one refusal can name every date."""

    ledger: Ledger
    by_parity: bool  # whether the forwards come from calls and puts

    def add(
        self, rows: Rows, other: Rows, index: DayIndex, sign: int, pairs: StrikePairs, sd: Floats
    ) -> None:
        """`rows` are one side's, screened. `sd` is each day's deviation of returns."""
        close = rows["spot"][index.starts]
        sound = np.where(rows["outlier"], np.nan, rows["mid"])
        level, doubt = _by_parity(rows | {"mid": sound}, other, index, sign)
        if np.isnan(level).any():  # a close that is far off makes outliers of all the quotes
            level, doubt = np.where(
                np.isnan(level), _by_parity(rows, other, index, sign), [level, doubt]
            )
        is_paired = ~np.isnan(level)
        if not is_paired.all():
            sloped, deep = _by_slopes(pairs, len(sd)), _by_deep_quotes(rows, index, sign, sd)
            # What is deep in the money can be told only if the close is roughly right.
            is_rough = np.abs(sloped[0] / close - 1) > ROUGHLY
            alone = np.where((deep[1] < sloped[1]) & ~is_rough | np.isnan(sloped[1]), deep, sloped)
            level, doubt = np.where(is_paired, [level, doubt], alone)
        self.ledger.add(
            _TABLE,
            date=index.dates,
            close=close,
            level=level,
            allowance=TIMING_SHARE + TIMING_DEVIATIONS * sd + doubt,
            is_paired=is_paired,
            dividend=DIVIDEND * (is_paired & self.by_parity),
        )

    def contradicted_by_then(self, first: np.datetime64) -> dict[np.datetime64, str]:
        """The days from `first` on whose close is wrong, each judged without any later day."""
        if _TABLE not in self.ledger:
            return {}
        start = np.searchsorted(self.ledger.dates(_TABLE), first) - DAYS_AROUND
        days = take(self.ledger[_TABLE], slice(max(start, 0), None))
        wrong = np.flatnonzero(_are_wrong(days, looks_ahead=False) & (days["date"] >= first))
        return {days["date"][at]: _described(days, at) for at in wrong.tolist()}

    def refuse_contradicted(self, source: str, misread: Days) -> None:
        """On a day that was `misread` one side alone misleads, so only pairs count."""
        if _TABLE not in self.ledger:
            return
        days = self.ledger[_TABLE]
        wrong, gap = _are_wrong(days, looks_ahead=True), days["close"] / days["level"] - 1
        for same in _frozen(days["close"]):
            moved = np.abs(gap[same] - np.fmin.reduce(gap[same]))
            share = max(REPEATED_SHARES[0], REPEATED_SHARES[1] / (len(moved) - 1) ** 0.5)
            if (moved > share * days["allowance"][same]).any():
                wrong[same.start + 1 : same.stop] = True
        wrong &= days["is_paired"] | ~np.isin(days["date"], misread)
        if wrong.any():
            raise _refusal(source, days, wrong)


def _are_wrong(days: Rows, looks_ahead: bool) -> np.ndarray:
    gap = days["close"] / days["level"] - 1
    steady = np.zeros(len(gap))
    if len(gap) >= (fewest := DAYS_AROUND // 2):
        around = pd.Series(gap).rolling(DAYS_AROUND, fewest, center=looks_ahead)
        steady = around.median().to_numpy().clip(-STEADY_GAP, STEADY_GAP)
    is_dividend = (gap > 0) & (gap < days["dividend"])
    return (np.fmin(np.abs(gap), np.abs(gap - steady)) > days["allowance"]) & ~is_dividend


def _by_parity(rows: Rows, other: Rows, index: DayIndex, sign: int) -> list[Floats]:
    """Each day's level of the spot from calls and puts of one strike, and its doubt as a share."""
    ours, theirs = paired(rows, other, DayIndex.of(other["date"]).sample[0])
    asset, cash = present_values(rows, ours)
    strike, mids = rows["strike"][ours], (rows["mid"][ours], other["mid"][theirs])
    level = (strike * cash + sign * (mids[0] - mids[1])) / asset
    # Far from the money one of the two is dear, and its mid is uncertain.
    error = (_error(rows, ours) + _error(other, theirs)) / np.minimum(strike, rows["spot"][ours])
    doubt = CARRY * years_of(rows["days"][ours]) + error
    alive = rows["days"][ours] > 0
    day, values = index.day_of(ours[alive]), [level[alive], doubt[alive]]
    return medians_of_best(day, len(index.dates), values[1], values, _ESTIMATES, 3)


def _by_slopes(pairs: StrikePairs, days: int) -> list[Floats]:
    """As `_by_parity`, from the prices and slopes of one side, which the skew misleads."""
    skew = SKEW * pairs.scale * np.maximum(1 - pairs.exercise, 0.25) / np.abs(pairs.level)
    doubt = CARRY * years_of(pairs.days) + skew
    # Ranking by doubt would favour the slopes that noise has made too steep.
    return medians_of_best(pairs.day, days, pairs.days, [pairs.level, doubt], 2 * _ESTIMATES, 5)


def _by_deep_quotes(rows: Rows, index: DayIndex, sign: int, sd: Floats) -> list[Floats]:
    """Likewise, from the options so deep in the money that they are nearly forward contracts."""
    at, day = index.sample
    strike, spot, years = rows["strike"][at], rows["spot"][at], years_of(rows["days"][at])
    asset, cash = present_values(rows, at)
    deviation = sd[day] * np.sqrt(SESSIONS_A_YEAR * years)
    depth = sign * (asset - strike / spot * cash)
    level = (strike * cash + sign * rows["mid"][at]) / asset
    doubt = CARRY * years + _error(rows, at) / spot + DEEP_TIME_VALUE * deviation
    deep = (depth > DEEP * deviation) & (rows["days"][at] > 0)
    deep &= np.bincount(day, deep)[day] >= 3
    # Most of them may be stale, so the one that best bears the close out speaks for the day.
    rank = np.abs(level / spot - 1) + doubt
    return medians_of_best(day[deep], len(sd), rank[deep], [level[deep], doubt[deep]], 1, 1)


def _error(rows: Rows, at: np.ndarray) -> Floats:
    """By which each mid may miss the option's value."""
    return np.fmax(SPREAD * rows["mid"][at], (rows["ask"][at] - rows["bid"][at]) / 2)


def _frozen(close: Floats) -> list[slice]:
    repeats = close[1:] == close[:-1]
    return [slice(run.start, run.stop + 1) for run in runs(repeats) if repeats[run.start]]


def _described(days: Rows, at: int) -> str:
    return (
        f"on {days['date'][at]}, when the spot is {days['close'][at]:.10g} and the options imply "
        f"about {days['level'][at]:.6g}"
    )


def _refusal(source: str, days: Rows, wrong: np.ndarray) -> UserError:
    dates, misses = days["date"], np.nan_to_num(np.abs(days["close"] / days["level"] - 1))
    stretches = []
    for run in [run for run in runs(wrong) if wrong[run.start]][:_STRETCHES_SHOWN]:
        span = f"from {dates[run.start]} to {dates[run.stop - 1]}, most of all "
        worst = _described(days, run.start + misses[run].argmax())
        stretches.append(span * bool(run.stop - run.start > 1) + worst)
    extent = f" on {wrong.sum():,} of {len(dates):,} days:" * (len(dates) > 1)
    otherwise = f", or {excluding(dates[wrong])}" * (not wrong.all())
    return UserError(
        f"{source}: the options contradict the spot{extent} {'; '.join(stretches)}. Correct the "
        f"spot, which must be of the options' own underlying and time of day{otherwise}."
    )
