"""What the index's closes say of volatility: its trend and its realised volatility.

Both are weighted means of past daily log returns, after Guyon and Lekeufack (2023).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from skinns_cli.market.quotes import Days, Floats
from skinns_cli.models.base import DailySeries, Snapshot

_WEEKDAYS_A_YEAR = 261
_USUAL_VOLATILITY, _USUAL_WEEKDAYS = 0.18, 5  # what stands in for returns before the first close
_LONGEST_COUNTED = 3  # weekdays; one return over a long gap says little of the days within it
# Imagined states: the fall in log realised volatility, a crash's volatility, and the range of
# the trend as a multiple of realised volatility.
_CALM, _CRASH, _TRENDS = 0.8, 1.0, (-5, 4)
_SLOW_TRENDS = 0.5  # the slow trend's range, as a share of that


class Kernel(NamedTuple):
    """Weights on past weekdays that sum to one: a mixture of exponential decays."""

    half_lives: tuple[float, ...]  # in weekdays
    shares: tuple[float, ...]

    @property
    def latest_weight(self) -> float:
        """The weight of the latest return, annualised."""
        return _WEEKDAYS_A_YEAR * float(self.covered(1))

    def covered(self, weekdays: np.ndarray | int) -> Floats:
        """The share of the weights that falls on the latest `weekdays`."""
        return (1 - 0.5 ** np.divide.outer(weekdays, self.half_lives)) @ self.shares

    def sums(self, values: Floats) -> Floats:
        """The annualised weighted sum before any of the daily `values`, and after each."""
        return _sums(self, values.astype(float).tobytes())


@lru_cache(maxsize=16)
def _sums(kernel: Kernel, content: bytes) -> Floats:
    """Cached, as each Greek of a day asks for the same sums again."""
    padded = np.append(0, np.frombuffer(content) * _WEEKDAYS_A_YEAR)
    total = np.zeros(len(padded))
    for half_life, share in zip(*kernel, strict=True):
        # Each sum is `decay` times the last, plus a new value. That recursion is solved as a
        # banded system, because importing scipy.signal would add a second to every command.
        decay = 0.5 ** (1 / half_life)
        bands = np.broadcast_to([[1], [-decay]], (2, len(padded)))
        total += scipy.linalg.solve_banded((1, 0), bands, share * (1 - decay) * padded)
    total.flags.writeable = False
    return total


TREND, SLOW_TREND = Kernel((4, 25, 120), (0.15, 0.5, 0.35)), Kernel((60,), (1,))
REALISED, SLOW_REALISED = Kernel((8, 60), (0.45, 0.55)), Kernel((120,), (1,))


def trend(kernel: Kernel, closes: DailySeries, dates: Days, move: Floats | float = 0) -> Floats:
    """The weighted mean return, a year, at each date's close and after a further log `move`.

    Returns before the first close count as zero.
    """
    returns, spans = _returns(closes)
    seen = _seen(closes, spans, dates)
    return kernel.sums(np.repeat(returns / spans, spans))[seen] + kernel.latest_weight * move


def realised(kernel: Kernel, closes: DailySeries, dates: Days, move: Floats | float = 0) -> Floats:
    """The root of the weighted mean squared return, a year, likewise.

    A short history is averaged over the days that it has, and a few days of usual volatility.
    """
    returns, spans = _returns(closes)
    counted = np.minimum(spans, _LONGEST_COUNTED)
    seen = _seen(closes, counted, dates)
    total = kernel.sums(np.repeat(returns**2 / spans, counted))[seen]
    covered = kernel.covered(seen)
    usual = kernel.covered(seen + _USUAL_WEEKDAYS) - covered
    total += usual * _USUAL_VOLATILITY**2 + kernel.latest_weight * move**2
    return np.sqrt(total / (covered + usual))


def history_share(first_close: np.datetime64, dates: Days) -> Floats:
    """The share of the trend's weights on each date that falls after the first close."""
    return TREND.covered(np.maximum(np.busday_count(first_close, dates), 0))


def imagined(states: Floats, shares: Floats) -> Floats:
    """Where the states [4, count] might go, from a calm to a crash.

    They are the trend and log realised volatility, and then their slow forms. Each moves part of
    the way to a far state, as `shares` [4, count] between zero and one say.
    """
    (reach, level, direction, lag), log_realised = shares, states[1]
    lowest, highest = log_realised - _CALM, np.maximum(log_realised + _CALM, np.log(_CRASH))
    far_realised = lowest + (highest - lowest) * level
    far_trend = np.exp(far_realised) * np.interp(direction, [0, 1], _TRENDS)
    far = np.stack([far_trend, far_realised, _SLOW_TRENDS * far_trend, far_realised])
    return states + np.stack([reach, reach, reach * lag, reach * lag]) * (far - states)


def up_to_today(snapshot: Snapshot) -> tuple[DailySeries, float]:
    """The closes including today's, and the log move of the snapshot's spot since that close.

    Where today has no close yet, the spot is taken as its close.
    """
    closes = snapshot.series["closes"]
    if len(closes.dates) and closes.dates[-1] == snapshot.date:
        return closes, float(np.log(snapshot.spot / closes.values[-1]))
    return DailySeries(*map(np.append, closes, (snapshot.date, snapshot.spot))), 0.0


def _returns(closes: DailySeries) -> tuple[Floats, np.ndarray]:
    """Log returns, and the weekdays that each spans. Callers spread a return over its span."""
    spans = np.maximum(np.busday_count(closes.dates[:-1], closes.dates[1:]), 1)
    return np.diff(np.log(closes.values)), spans


def _seen(closes: DailySeries, spans: np.ndarray, dates: Days) -> np.ndarray:
    """The sum of the returns' spans up to each date."""
    return np.append([0, 0], spans.cumsum())[closes.dates.searchsorted(dates, side="right")]
