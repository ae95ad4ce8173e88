"""A SKINN+HSV fit against the plain loop, which is run for all of its 500 steps."""

import time

import numpy as np
import torch
from torch import Tensor

from benchmarks import plain
from benchmarks.ratio import Ratio
from benchmarks.studies import scratch, skinns, usual_market
from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.knowledge.heston import Heston
from skinns_cli.market.panel import Panel
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import contracts_of, prices_of
from skinns_cli.study.results.collect import collect
from skinns_cli.study.settings import ScheduleSettings
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.schedule import splits_of
from skinns_cli.study.windows.split import Split

_WINDOWS = (8, 24, 40, 56, 72, 88)  # the middle of each block


def measure() -> list[Ratio]:
    output = scratch("window")
    options = ["--models", "SKINN+HSV", "--windows", "1-92", "--jobs", 1, "--output", output]
    skinns("roll", "--config", "heston.yaml", "--data", usual_market(), *options)
    study, market = collect(output), MarketView(Panel(output / "panel"))
    windows = splits_of(market.panel, ScheduleSettings())
    rival = np.mean([_plain_fit(market, windows[number]) for number in _WINDOWS], axis=0)
    ours = study.losses[study.losses.window.isin(_WINDOWS)].groupby("horizon").rmse.mean() * 1e4
    note = (
        f"RMSE at horizons 1 and 2 on {len(_WINDOWS)} windows: {rival[1]:.1f} and {rival[2]:.1f} "
        f"bp for the plain loop, {ours[1]:.1f} and {ours[2]:.1f} for ours; ours includes scoring"
    )
    seconds = study.fits.seconds.mean()
    return [Ratio("A SKINN+HSV fit", "the plain loop", rival[0], seconds, 100, note)]


def tensors_of(quotes: Quotes) -> tuple[Tensor, Tensor]:
    return torch.stack(contracts_of(quotes)[:3], dim=1).float(), prices_of(quotes).float()


def _plain_fit(market: MarketView, window: Split) -> list[float]:
    """Seconds, and the RMSE in basis points at each horizon."""
    quotes = market.selected(window.train)
    torch.manual_seed(0)
    network, space = plain.PriceNetwork(), ParameterSpace(Heston.parameters)
    raw, dividend_yield = space.raw(space.start).requires_grad_(), quotes.dividend_yield.mean()

    def heston(points: Tensor) -> Tensor:
        return plain.heston_cos(points, dividend_yield, space.natural(raw))

    step = plain.skinn_step(network, *tensors_of(quotes), heston, raw)
    started = time.perf_counter()
    for _ in range(500):
        step()
    seconds = time.perf_counter() - started
    tests = (tensors_of(market.selected(test)) for test in window.tests.values())
    return [seconds, *((network(x) - y).square().mean().sqrt().item() * 1e4 for x, y in tests)]
