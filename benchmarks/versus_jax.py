"""Solved fits of NN and SKINN+HSV against the warm JAX script, on one core and the same quotes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from benchmarks.ratio import Ratio
from benchmarks.studies import ingested, scratch
from benchmarks.timing import one_core, warm_seconds
from skinns_cli.market.panel import Panel
from skinns_cli.market.simulation import simulate
from skinns_cli.models.base import Context, Fit, History, Model, Needs, contracts_of, prices_of
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings
from skinns_cli.study.settings import ScheduleSettings
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.schedule import BLOCK_SIZE, splits_of
from skinns_cli.study.windows.split import HORIZONS

# The fastest of XLA's settings that were tried. It reads them once, when it starts.
_XLA_FLAGS = (
    "--xla_cpu_multi_thread_eigen=false --xla_cpu_enable_fast_math=true "
    "--xla_cpu_prefer_vector_width=512"
)
_TUNED_RATES = (1e-2, 2e-2, 3e-2, 5e-2)


def measure(*markets: str) -> Iterator[Ratio]:
    """Each of `markets` is `small`, `full` or a data folder."""
    os.environ |= {"XLA_FLAGS": _XLA_FLAGS, "JAX_PLATFORMS": "cpu"}
    for market in markets or ("small", "full"):
        block = block_of_windows(market)
        groups = [block, block[:1]] if len(block) > 1 else [block]
        for name, group in product(("NN", "SKINN+HSV"), groups):
            with one_core():
                ratio = _compare(name, market, group)
            yield ratio


def block_of_windows(market: str) -> list[History]:
    """Up to a block of windows, spread evenly over the market."""
    data = {"small": "simulated", "full": scratch("full-months")}.get(market, market)
    if market == "full":
        simulate(data, "full", first="2017-01-03", last="2018-08-31")
    panel = Panel(ingested(data))
    months = min(3, len(panel.summary.month_quotes) - len(HORIZONS))
    windows = list(splits_of(panel, ScheduleSettings(train_months=months)).values())
    chosen = np.unique(np.linspace(0, len(windows) - 1, BLOCK_SIZE).round().astype(int))
    view = MarketView(panel)
    return [view.history(windows[index], Needs()) for index in chosen]


def _compare(name: str, market: str, histories: Sequence[History]) -> Ratio:
    from benchmarks import jax_script  # only now, so that XLA starts on the one core

    columns = [(*contracts_of(h.quotes), prices_of(h.quotes)) for h in histories]
    windows = [np.stack(window, axis=1).astype(np.float32) for window in columns]
    rival = partial(jax_script.fit, windows, heston=name != "NN")

    def rmse(predictions: list) -> float:
        errors = [np.asarray(p) - w[:, 4] for p, w in zip(predictions, windows, strict=True)]
        return 1e4 * np.mean([np.sqrt(np.mean(error**2)) for error in errors])

    def rival_rmse(rate: float) -> float:
        layers, _ = rival(rate=rate)
        return rmse([jax_script.prices(layers, i, quotes) for i, quotes in enumerate(windows)])

    model = REGISTRY[name].configured(ModelSettings())
    ways = (False, True) if len(windows) > 1 else (False,)
    *rival_seconds, our_seconds = warm_seconds(
        *(partial(rival, vmap=vmap) for vmap in ways), partial(_fit, model, histories)
    )
    fitted = zip(_fit(model, histories), histories, strict=True)
    ours = rmse([model.predict(fit, contracts_of(h.quotes), Context()).price for fit, h in fitted])
    theirs, tuned = rival_rmse(jax_script.PAPER_RATE), np.nanmin([*map(rival_rmse, _TUNED_RATES)])
    note = (
        f"a window of {np.mean([len(w) for w in windows]):,.0f} quotes; training RMSE {ours:.2f} "
        f"bp for ours, {theirs:.2f} for JAX at the paper's learning rate, and {tuned:.2f} "
        "at its best"
    )
    count = len(windows)
    work = f"{name} on {market}, " + (f"{count} windows" if count > 1 else "one window alone")
    seconds = min(rival_seconds) / count, our_seconds / count
    return Ratio(work, "JAX", *seconds, 2, note, is_accurate=bool(ours <= theirs))


def _fit(model: Model, histories: Sequence[History]) -> list[Fit]:
    """The model's fits, after those of any model that it starts from."""
    for name in model.needs.parents:
        parents = _fit(REGISTRY[name].configured(ModelSettings()), histories)
        pairs = zip(histories, parents, strict=True)
        histories = [replace(h, parents={**h.parents, name: fit}) for h, fit in pairs]
    return model.fit(histories, Context())
