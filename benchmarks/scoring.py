"""Pricing and hedging two full-size test months with a frozen fit, in nanoseconds a quote.

The floor is a bare vectorised Black-Scholes price and delta. The rival is each model's own
`predict` on every quote, which is also what the table's errors are measured against.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.ratio import Ratio
from benchmarks.studies import full_market, scratch
from benchmarks.timing import one_core, warm_seconds
from skinns_cli.execution.progress import Progress
from skinns_cli.market.ingest import ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.models.base import Context, Fit, Model
from skinns_cli.models.settings import ModelSettings
from skinns_cli.pricing.black_scholes import black_scholes_call, black_scholes_delta
from skinns_cli.study.fitting import fit_split
from skinns_cli.study.planning.catalogue import ModelSpec
from skinns_cli.study.planning.pretrain import pretrain
from skinns_cli.study.scoring.assessment import assess, predict_test, surface_table
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.split import Selector, Split

_MODELS = ("HSV", "SKINN+HSV", "SKINN+DSNN-HSV", "DSNN+HSV")
_FIRST = np.datetime64("2018-01")
_SPLIT = Split(
    1, Selector.months(_FIRST, _FIRST + 2), {h: Selector.months(_FIRST + 2 + h) for h in (1, 2)}
)


def measure(*names: str) -> Iterator[Ratio]:
    days = {"start": str(_SPLIT.train.first), "end": str(_SPLIT.last_day)}
    ingest(DataSettings(source=full_market(), **days), folder := scratch("scoring"))
    market, fits = MarketView(Panel(folder)), dict[str, Fit]()
    months = [market.scored(test).contracts for test in _SPLIT.tests.values()]
    quotes = sum(len(month.moneyness) for month in months)

    def bare() -> None:
        for month in months:
            black_scholes_call(month, 0.2), black_scholes_delta(month, 0.2)

    for name in names or _MODELS:
        spec = ModelSpec(name, ModelSettings(), "call")
        pretrain([spec], None, Progress())
        fit, history = fit_split(spec, market, _SPLIT, parents=fits)
        model, context, fits[name] = spec.model(), spec.context(), fit
        ours = partial(_predictions, model, context, fit, market, has_table=True)
        own = partial(ours, has_table=False)
        scored = partial(assess, model, context, fit, history, _SPLIT, market)
        with one_core():
            seconds = warm_seconds(own, ours, scored, bare)
        price, delta = (ours() - own()).abs().amax(1).tolist()
        direct, table, whole, floor = (1e9 * each / quotes for each in seconds)
        note = (
            f"ns a quote: {table:.0f} for prices and deltas, {whole:.0f} with every score, "
            f"{direct:.0f} without a table, {floor:.0f} for bare Black-Scholes; prices differ by "
            f"{price:.0e} of spot at most, and deltas by {delta:.0e}"
        )
        work, is_accurate = f"{name} on {quotes:,} quotes", price < 1e-6 and delta < 1e-4
        yield Ratio(work, "its own pricer", *seconds[:2], 0.95, note, is_accurate)


def _predictions(
    model: Model, context: Context, fit: Fit, market: MarketView, has_table: bool
) -> torch.Tensor:
    tests = _SPLIT.tests.values()
    places = [market.scored(test).places for test in tests]
    table = surface_table(model, context, fit, places) if has_table else None
    months = (predict_test(model, context, fit, market, test, table) for test in tests)
    return torch.cat([torch.stack(month) for month in months], 1)
