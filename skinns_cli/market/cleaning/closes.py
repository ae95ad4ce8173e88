"""Refusing an index close that the same day's options contradict."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.market.cleaning.checks import paired
from skinns_cli.market.cleaning.implied import StrikePairs, present_values, years_of
from skinns_cli.market.curves import runs
from skinns_cli.market.daily import DayIndex, medians_of_best
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.rows import Rows

# A close may miss the implied level by the sum of these. Options trade for 15 minutes after it.
TIMING_SHARE, TIMING_DEVIATIONS = 0.001, 1.0
CARRY = 0.04  # a year
SKEW = 1.3  # times the scale and the chance of no exercise, where one side must do without parity
REPEATED_SHARES = (0.12, 0.4)  # of that sum, for a close that repeats: many times, and once
STEADY_GAP = 0.03  # allowed on top where the days around share it, as when dividends are near
DAYS_AROUND = 21
_ESTIMATES = 9  # a day, of which the median counts
_STRETCHES_SHOWN = 8
_DATES_SHOWN = 40


@dataclass
class CloseCheck:
    """Gathers the evidence month by month, so that one refusal can name every date."""

    _dates: list[Days] = field(default_factory=list)
    _evidence: list[Floats] = field(default_factory=list)  # [close, implied, allowance] by day

    def add(
        self, rows: Rows, other: Rows, index: DayIndex, sign: int, pairs: StrikePairs, sd: Floats
    ) -> None:
        """`rows` are one side's, with their carry. `sd` is each day's deviation of returns."""
        close = rows["spot"][index.starts]
        level, doubt = _by_parity(rows, other, index, sign)
        if (lacking := np.isnan(level)).any():
            own_level, own_doubt = _by_one_side(pairs, len(close))
            level, doubt = np.where(lacking, own_level, level), np.where(lacking, own_doubt, doubt)
        self._dates.append(index.dates)
        self._evidence.append(
            np.array([close, level, TIMING_SHARE + TIMING_DEVIATIONS * sd + doubt])
        )

    def refuse_contradicted(self, source: str) -> None:
        if not self._dates:
            return
        dates = np.concatenate(self._dates)
        close, level, allowance = np.concatenate(self._evidence, axis=1)
        gap = close / level - 1
        steady = pd.Series(gap).rolling(DAYS_AROUND, 1, center=True).median().to_numpy()
        miss = np.fmin(np.abs(gap), np.abs(gap - steady.clip(-STEADY_GAP, STEADY_GAP)))
        wrong = miss > allowance
        for same in _frozen(close):
            moved = np.abs(gap[same] - np.fmin.reduce(gap[same]))
            share = max(REPEATED_SHARES[0], REPEATED_SHARES[1] / (len(moved) - 1) ** 0.5)
            if (moved > share * allowance[same]).any():
                wrong[same.start + 1 : same.stop] = True
        if wrong.any():
            raise _refusal(source, dates, close, level, wrong)


def _by_parity(rows: Rows, other: Rows, index: DayIndex, sign: int) -> list[Floats]:
    """Each day's index level from calls and puts of one strike, and its doubt as a share."""
    ours, theirs = paired(rows, other, DayIndex.of(other["date"]).sample[0])
    asset, cash = present_values(rows, ours)
    strike, mids = rows["strike"][ours], (rows["mid"][ours], other["mid"][theirs])
    level = (strike * cash + sign * (mids[0] - mids[1])) / asset
    # Far from the money one of the two is dear, and its mid is uncertain.
    doubt = CARRY * years_of(rows["days"][ours]) + 0.02 * (mids[0] + mids[1]) / strike
    alive = rows["days"][ours] > 0
    day, values = index.day_of(ours[alive]), [level[alive], doubt[alive]]
    return medians_of_best(day, len(index.dates), values[1], values, _ESTIMATES, 3)


def _by_one_side(pairs: StrikePairs, days: int) -> list[Floats]:
    """As `_by_parity`, from the prices and slopes of one side, which the skew misleads."""
    skew = SKEW * pairs.scale * np.maximum(1 - pairs.exercise, 0.25) / np.abs(pairs.level)
    doubt = CARRY * years_of(pairs.days) + skew
    # Ranking by doubt would favour the slopes that noise has made too steep.
    return medians_of_best(pairs.day, days, pairs.days, [pairs.level, doubt], 2 * _ESTIMATES, 5)


def _frozen(close: Floats) -> list[slice]:
    repeats = close[1:] == close[:-1]
    return [slice(run.start, run.stop + 1) for run in runs(repeats) if repeats[run.start]]


def _refusal(
    source: str, dates: Days, close: Floats, level: Floats, wrong: np.ndarray
) -> UserError:
    stretches = []
    for run in [run for run in runs(wrong) if wrong[run.start]][:_STRETCHES_SHOWN]:
        at = run.start + np.nan_to_num(np.abs(close[run] / level[run] - 1)).argmax()
        span = f"from {dates[run.start]} to {dates[run.stop - 1]}, most of all "
        stretches.append(
            f"{span if run.stop - run.start > 1 else ''}on {dates[at]}, when the close is "
            f"{close[at]:.10g} and the options imply about {level[at]:.1f}"
        )
    days = dates[wrong]
    listed = ", ".join(map(str, days[:_DATES_SHOWN])) + ", ..." * (len(days) > _DATES_SHOWN)
    return UserError(
        f"{source}: the options contradict the index close on {len(days):,} of {len(dates):,} "
        f"days: {'; '.join(stretches)}. Correct the closes, which must be of the options' own "
        "underlying and time of day, or leave the days out with "
        f"data.exclude_dates: [{listed}]."
    )
