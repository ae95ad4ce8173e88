"""The portfolio study's fits, a block of windows at a time."""

import time
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path

from skinns_cli.execution.batch import FitBatch
from skinns_cli.execution.store import Record
from skinns_cli.portfolio.fitting import PortfolioFit, fit, padded_stocks
from skinns_cli.portfolio.folder import BLOCK_SIZE, PortfolioNetwork, PortfolioPlan
from skinns_cli.portfolio.positions import extreme_groups
from skinns_cli.portfolio.prices import Prices
from skinns_cli.portfolio.settings import PortfolioSettings
from skinns_cli.portfolio.windows import StockSample, rolling_windows, sample_of

_SEEDS_AT_ONCE = {"cpu": 1, "cuda": 10}


def portfolio_batches(
    settings: PortfolioSettings, root: Path, plan: PortfolioPlan
) -> list[FitBatch]:
    """Block by block, so that a worker prepares a block's samples once for all its networks."""
    at_once = _SEEDS_AT_ONCE[settings.device]
    batches = []
    for windows in plan.fits(root, plan.series[0]).by_block().values():
        for _, alike in groupby(plan.series, lambda n: (n.eta, n.layers, n.seed // at_once)):
            networks = tuple(alike)
            fits = [plan.fits(root, network).only(windows) for network in networks]
            compute = partial(_records, settings, plan.prices(root), tuple(windows), networks)
            batches.append(FitBatch(fits, compute, len(fits) * fits[0].cost, reads=windows[0]))
    return batches


def _records(
    settings: PortfolioSettings,
    prices: Path,
    block: tuple[int, ...],
    networks: Sequence[PortfolioNetwork],
    windows: list[int],
) -> list[Record]:
    """`networks` differ in their seeds alone."""
    records = {}
    for samples in _equally_padded(prices, settings, block):
        if {sample.window for sample in samples}.isdisjoint(windows):
            continue
        started, seeds = time.perf_counter(), [n.seed for n in networks for _ in samples]
        fits = fit(samples * len(networks), seeds, networks[0].layers, networks[0].eta, settings)
        seconds = (time.perf_counter() - started) / len(fits)
        for place, (seed, fitted) in enumerate(zip(seeds, fits, strict=True)):
            window = samples[place % len(samples)].window
            if (place + 1 - window) % len(samples) == 0:  # else it only filled an empty place
                records[seed, window] = _record(fitted, window, seconds, settings.window.groups)
    return [records[network.seed, window] for network in networks for window in windows]


def _record(fitted: PortfolioFit, window: int, seconds: float, groups: int) -> Record:
    if fitted.failure:
        return Record(window, seconds, fitted.failure)
    arrays = {"sides": extreme_groups(fitted.predictions, groups)}
    if fitted.weights is not None:
        arrays["weights"] = fitted.weights
    return Record(window, seconds, "", arrays)


@lru_cache(maxsize=1)
def _equally_padded(
    path: Path, settings: PortfolioSettings, block: tuple[int, ...]
) -> list[list[StockSample]]:
    """The samples that train together. Each has a fixed place, whatever data follows it."""
    prices = Prices.load(path)
    windows = [window for window in rolling_windows(prices, settings)[0] if window.number in block]
    samples = [sample_of(prices, window, settings.window) for window in windows]
    if settings.training.days == "full":
        return [[sample] for sample in samples]  # one such window fills the processor's cache
    together: dict[int, list[StockSample]] = {}
    for sample in samples:
        places = together.setdefault(padded_stocks(sample), [sample] * BLOCK_SIZE)
        places[(sample.window - 1) % BLOCK_SIZE] = sample
    return list(together.values())
