"""Fitting whatever is missing, a block of windows at a time."""

import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import torch

from skinns_cli.execution.local import run_tasks
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.store import Record
from skinns_cli.execution.tasks import Shard, Task
from skinns_cli.portfolio.fitting import Fit, fit, padded_stocks
from skinns_cli.portfolio.folder import BLOCK_SIZE, Plan, PortfolioFolder, Series, block_of
from skinns_cli.portfolio.positions import extreme_groups
from skinns_cli.portfolio.prices import Prices
from skinns_cli.portfolio.settings import PortfolioSettings
from skinns_cli.portfolio.windows import Sample, rolling_windows, sample_of

_SEEDS_AT_ONCE = {"cpu": 1, "cuda": 10}


def roll(
    settings: PortfolioSettings,
    folder: PortfolioFolder,
    plan: Plan,
    shard: Shard,
    jobs: int | None,
    progress: Progress,
) -> None:
    at_once = _SEEDS_AT_ONCE[settings.device]
    runs = groupby(plan.series, lambda series: (series.eta, series.layers, series.seed // at_once))
    batches = [tuple(run) for _, run in runs]
    work = [
        Work(settings, folder, folder.prices(plan), batch, block)
        for block in plan.blocks
        for batch in batches
    ]
    mine = shard.groups((place, piece.cost) for place, piece in enumerate(work))
    tasks = [
        Task(str(place), piece, piece.cost)
        for place, piece in enumerate(work)
        if place in mine and not piece.is_finished()
    ]
    run_tasks(tasks, jobs, "Fitting", progress)


@dataclass(frozen=True)
class Work:
    settings: PortfolioSettings
    folder: PortfolioFolder
    prices: Path
    series: tuple[Series, ...]  # alike but for their seeds
    block: int

    @property
    def cost(self) -> float:
        return len(self.series) * (self.series[0].layers + 1)

    def is_finished(self) -> bool:
        """A unit is written whole. One with a failure is tried again, as the cause may be gone."""
        stored = [self.folder.unit(series, self.block).statuses() for series in self.series]
        return all(unit and not any(s.failure for s in unit.values()) for unit in stored)

    def __call__(self) -> None:
        torch.set_flush_denormal(True)
        units = [self.folder.unit(series, self.block) for series in self.series]
        with ExitStack() as locks:
            for unit in units:
                locks.enter_context(unit.lock())
            if self.is_finished():
                return
            records = defaultdict(list)
            for places in _batches(self.prices, self.settings, self.block):
                for series, record in self._fit(places):
                    records[series].append(record)
            for series, unit in zip(self.series, units, strict=True):
                unit.add(records[series])

    def _fit(self, places: list[Sample]) -> list[tuple[Series, Record]]:
        started, first = time.perf_counter(), self.series[0]
        members = [series for series in self.series for _ in places]
        samples, seeds = places * len(self.series), [series.seed for series in members]
        fits = fit(samples, seeds, first.layers, first.eta, self.settings)
        seconds = (time.perf_counter() - started) / len(fits)
        return [
            (series, self._record(fitted, sample.window, seconds))
            for place, (series, sample, fitted) in enumerate(
                zip(members, samples, fits, strict=True)
            )
            if (place + 1 - sample.window) % len(places) == 0  # else it only filled an empty place
        ]

    def _record(self, fitted: Fit, window: int, seconds: float) -> Record:
        if fitted.failure:
            return Record(window, seconds, fitted.failure)
        arrays = {"sides": extreme_groups(fitted.predictions, self.settings.window.groups)}
        if fitted.weights is not None:
            arrays["weights"] = fitted.weights
        return Record(window, seconds, "", arrays)


@lru_cache(maxsize=1)
def _batches(path: Path, settings: PortfolioSettings, block: int) -> list[list[Sample]]:
    """Each window has a fixed place in a batch of fixed width, whatever data follows it."""
    prices = Prices.load(path)
    windows = [w for w in rolling_windows(prices, settings)[0] if block_of(w.number) == block]
    samples = [sample_of(prices, window, settings.window) for window in windows]
    if settings.training.days == "full":
        return [[sample] for sample in samples]  # one such window fills the cache
    batches: dict[int, list[Sample]] = {}
    for sample in samples:
        places = batches.setdefault(padded_stocks(sample), [sample] * BLOCK_SIZE)
        places[(sample.window - 1) % BLOCK_SIZE] = sample
    return list(batches.values())
