"""The daily inputs of `training.features`: their values, their scaling and what they reveal."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.knowledge.path import PathVolatility
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.models import index_path
from skinns_cli.models.base import DailySeries, History, MarketDays, Needs
from skinns_cli.models.information import INFORMATION, Information

GROUPS = 4  # of days with like features; the solved recipe pools quotes within each
BUMPS = torch.tensor([0, 1e-5, -1e-5], dtype=torch.float64)  # in the log of the spot

_OLDEST_DAYS = 100  # a value stays in use for a quarter, and a little more
# The input that a feature's usual change makes. It is smaller if the theory reads the features,
# since the network then has less to explain. Inputs level off at `_LARGEST_INPUT`.
_GAIN, _GAIN_WITH_THEORY, _LARGEST_INPUT = 0.2, 0.06, 1.2
_EXTREMES_AMONG = 128


class Feature(NamedTuple):
    series: str
    information: Information
    # From the series, the dates and a log move of the index since the close, to the values.
    values: Callable[[DailySeries, Days, Floats | float], Floats]
    scale: float | None  # a usual change; without one, the training days' standard deviation


def _as_of(series: DailySeries, dates: Days, _: Floats | float) -> Floats:
    """The latest value that is not after each date; NaN if there is no recent one."""
    place = series.dates.searchsorted(dates, side="right")
    is_recent = place > series.dates.searchsorted(dates - _OLDEST_DAYS)
    return np.append(np.nan, series.values)[place * is_recent]


def _trend(kernel: index_path.Kernel) -> Feature:
    return Feature("closes", "closes", partial(index_path.trend, kernel), 0.3)


def _log_realised(kernel: index_path.Kernel) -> Feature:
    return Feature("closes", "closes", lambda *day: np.log(index_path.realised(kernel, *day)), 0.3)


def _log_previous_vix(vix: DailySeries, dates: Days, move: Floats | float) -> Floats:
    """VIX's first day has none before it and takes its own close. It can only be a training day."""
    return np.log(_as_of(vix, dates - ~np.isin(dates, vix.dates[:1]), move))


_BUILT_IN = {
    "trend": _trend(index_path.TREND),
    "realised": _log_realised(index_path.REALISED),
    "slow_trend": _trend(index_path.SLOW_TREND),
    "slow_realised": _log_realised(index_path.SLOW_REALISED),
    "previous_vix": Feature("vix", "previous_close", _log_previous_vix, 0.2),
}


def feature(name: str) -> Feature:
    """A built-in feature, or else a column of `data.features`, which may hold today's news."""
    return _BUILT_IN.get(name) or Feature(f"features.{name}", "today", _as_of, None)


def feature_needs(names: Sequence[str], settings: tuple[str, ...] = ()) -> Needs:
    """The series that these features read, and the least information that covers them all."""
    features = [feature(name) for name in names]
    levels: list[Information] = ["training", *(f.information for f in features)]
    information = max(levels, key=list(INFORMATION).index)
    series = tuple(dict.fromkeys(f.series for f in features))
    return Needs(settings=settings, series=series, information=information)


def feature_values(
    names: Sequence[str], series: Mapping[str, DailySeries], dates: Days, move: Floats | float = 0
) -> Tensor:
    """[features, dates]. Realised volatility and VIX are given as logarithms."""
    table = np.empty((len(names), len(dates)))
    for row, name in zip(table, names, strict=True):
        declared = feature(name)
        row[:] = declared.values(series[declared.series], dates, move)
        if (unknown := np.flatnonzero(~np.isfinite(row))).size:
            source = "data.vix" if declared.series == "vix" else "data.features"
            raise UserError(
                f"training.features has {name}, which has no value for {dates[unknown[0]]} or the "
                f"{_OLDEST_DAYS} days before. Extend {source}, or set data.start later."
            )
    return torch.from_numpy(table)


class DailyStates(NamedTuple):
    """The features [features, rows] on the day of each row, or [features, 1] for a single day."""

    values: Tensor
    slopes: Tensor  # in the log of the index's next move

    def at(self, rows: slice) -> "DailyStates":
        return self if self.values.shape[1] == 1 else DailyStates(*(part[:, rows] for part in self))

    def following(self, moneyness: Tensor) -> Tensor:
        """The values, which autograd sees move with the spot that divides these strikes."""
        if not moneyness.requires_grad:
            return self.values
        return self.values + self.slopes * (moneyness.detach() / moneyness).log()

    def moved(self) -> Tensor:
        """The values [3, features, rows] after each of the `BUMPS`."""
        return self.values + self.slopes * BUMPS[:, None, None]


def daily_states(names: Sequence[str], days: MarketDays, rows: int) -> tuple[DailyStates, Days]:
    """The states and the dates of `rows` contracts, from the `days` that hold them in order.

    A feature reads nothing after its date, so the last day's series serve all the days.
    """
    places, snapshots = zip(*days, strict=True)
    dates = np.array([today.date for today in snapshots])
    series, moves = dict(snapshots[-1].series), np.zeros(len(dates))
    if "closes" in series:
        closes, moves[:] = zip(*map(index_path.up_to_today, snapshots), strict=True)
        series["closes"] = closes[-1]
    bumped = (BUMPS.numpy()[:, None] + moves).ravel()
    values = feature_values(names, series, np.tile(dates, len(BUMPS)), bumped)
    values = values.unflatten(1, (len(BUMPS), -1)).transpose(0, 1)
    counts = [len(range(rows)[place]) for place in places]
    day = np.repeat(np.arange(len(dates)), counts if len(dates) > 1 else 1)
    return DailyStates(values[0][:, day], spot_slope(values)[:, day]), dates[day]


def spot_slope(bumped: Tensor) -> Tensor:
    """The derivative in the log of the spot, from values [3, ...] at `BUMPS`."""
    return (bumped[1] - bumped[2]) / (2 * BUMPS[1])


@dataclass(frozen=True)
class FeatureScaling:
    """How one window's network sees the features: as departures from their training means."""

    centre: Tensor  # [features, 1], or [windows, features, 1] for a block
    gain: Tensor

    @staticmethod
    def fitted(names: Sequence[str], values: Tensor, gain: float) -> "FeatureScaling":
        """From the training days' `values` [features, days]. A constant column is left out."""
        centre = values.mean(1, keepdim=True)
        spread = (values - centre).square().mean(1, keepdim=True).sqrt()
        declared = values.new_tensor([feature(name).scale or np.nan for name in names])[:, None]
        own = (1 / spread).where(spread > 1e-9 * centre.abs(), 0)
        return FeatureScaling(centre, gain * own.where(declared.isnan(), 1 / declared))

    @staticmethod
    def stacked(windows: Sequence["FeatureScaling"], device: str) -> "FeatureScaling":
        fields = zip(*((window.centre, window.gain) for window in windows), strict=True)
        return FeatureScaling(*(torch.stack(field).to(device) for field in fields))

    @staticmethod
    def restored(state: Mapping[str, Tensor]) -> "FeatureScaling":
        return FeatureScaling(state["feature_centre"], state["feature_gain"])

    def state(self) -> dict[str, Tensor]:
        return {"feature_centre": self.centre, "feature_gain": self.gain} if len(self.gain) else {}

    def inputs(self, values: Tensor) -> Tensor:
        """The network's inputs [features, rows]. They level off far from the training days'."""
        scaled = (values - self.centre) * (self.gain / _LARGEST_INPUT)
        return _LARGEST_INPUT * scaled.tanh()

    def slopes(self, states: DailyStates) -> Tensor:
        """Those of the inputs, in the log of the spot."""
        return spot_slope(self.inputs(states.moved()))


class TrainingFeatures:
    """One window's features, at its quotes and at the states where the network is collocated."""

    def __init__(self, names: Sequence[str], history: History, explores: bool) -> None:
        """`explores` says that the theory reads the index's path, and so knows unseen states."""
        self._explores = explores
        self.names, self._dates = names, np.unique(history.quotes.date[: None if names else 0])
        self._daily = feature_values(names, history.series, self._dates)
        self.scaling = FeatureScaling.fitted(
            names, self._daily, _GAIN_WITH_THEORY if explores else _GAIN
        )

    def on(self, dates: Days) -> Tensor:
        """The values [features, rows] on training days."""
        if not self.names:
            return torch.empty(0, len(dates), dtype=torch.float64)
        return self._daily[:, self._dates.searchsorted(dates)]

    def groups(self, dates: Days) -> Tensor:
        """For each date, one of `GROUPS` groups of days whose features are alike."""
        inputs, group = self.scaling.inputs(self._daily).numpy(), np.zeros(len(self._dates), int)
        for _ in range(GROUPS.bit_length() - 1):
            group *= 2
            for members in (np.flatnonzero(group == number) for number in np.unique(group)):
                widest = inputs[inputs[:, members].var(1).argmax(), members]
                group[members] += widest > np.median(widest)
        return torch.from_numpy(group[self._dates.searchsorted(dates)])

    def extremes(self) -> Tensor:
        """Values [features, states]: the centre, and the states at each feature's two ends."""
        if not self.names:
            return torch.empty(0, 1, dtype=torch.float64)
        states = self.states(_EXTREMES_AMONG)
        ends = states[:, torch.cat([states.argmin(1), states.argmax(1)])]
        return torch.cat([self.scaling.centre, ends], 1)

    def states(self, count: int) -> Tensor:
        """Values [features, count] for collocation: the training days', in a scattered order.

        Where the theory knows them, trend and realised volatility go on as far as a crash.
        """
        shares = _scattered(count)
        states = self._daily[:, (shares[0] * len(self._dates)).astype(int)]
        if self._explores:
            rows = [self.names.index(name) for name in PathVolatility.features]
            states[rows] = torch.from_numpy(index_path.imagined(states[rows].numpy(), shares[1:]))
        return states


def _scattered(count: int) -> np.ndarray:
    """[5, count] points that fill the unit cube evenly, by steps of irrational length."""
    return (0.5 + np.sqrt([[2], [3], [5], [7], [11]]) * np.arange(count)) % 1
