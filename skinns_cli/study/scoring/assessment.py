"""Pricing and hedging a window's test quotes with one fit."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skinns_cli.execution.store import Columns
from skinns_cli.extensions.external import External
from skinns_cli.extensions.user_model import UserModel
from skinns_cli.market.quotes import Quotes, once_for_quotes
from skinns_cli.market.rows import joined
from skinns_cli.market.thinning import spread
from skinns_cli.models.base import (
    Context,
    Convergence,
    Fit,
    History,
    Model,
    Prediction,
    Snapshot,
    all_on,
    contracts_of,
    for_side,
    parity_gap,
    prices_of,
    with_slopes,
)
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.table import Places, Table, tabulated
from skinns_cli.study.scoring.arbitrage import count_violations
from skinns_cli.study.scoring.errors import GRID, ScoredDay, ScoredQuotes
from skinns_cli.study.scoring.smiles import day_smiles, is_drawn
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.split import Selector, Split

_LARGEST_RMSE = 1.0  # the whole of spot; beyond it a fit has diverged, though it may be finite
_IN_SAMPLE_QUOTES = 25_000  # evenly spaced, and the same for every model


class _InSample(NamedTuple):
    """The training quotes on which every model's error is measured."""

    rows: np.ndarray
    places: Places
    prices: Tensor


@once_for_quotes
def _in_sample(training: Quotes) -> _InSample:
    rows = spread(len(training), _IN_SAMPLE_QUOTES)
    quotes = training[rows]
    return _InSample(rows, Places(contracts_of(quotes), GRID), prices_of(quotes))


def assess(
    model: Model,
    context: Context,
    fit: Fit,
    history: History,
    split: Split,
    market: MarketView,
    predictions: bool = False,
) -> dict[str, Columns]:
    """The tables to store, with every prediction if that is asked for."""
    parts: dict[str, list[Columns]] = {}
    tested = [market.scored(test).places for test in split.tests.values()]
    surface = surface_table(model, context, fit, [*tested, _in_sample(history.quotes).places])
    for horizon, test in split.tests.items():
        scored = market.scored(test)
        if isinstance(model, External):
            prediction = model.look_up(scored.quotes, scored.is_put, split.number, horizon)
        else:
            fitted = predict_test(model, context, fit, market, test, surface)
            prediction = scored.as_quoted(fitted)
        tables = scored.score(prediction)
        if (rmse := tables["losses"]["rmse"][0]) > _LARGEST_RMSE:
            raise ArithmeticError(f"the fit diverged: its error is {rmse:.3g} times spot")
        if isinstance(scored, ScoredDay) and model.prices and not parts and is_drawn(split.number):
            calls = partial(model.calls, fit, context=context)
            hidden = market.selected(test)
            tables["smiles"] = day_smiles(history.quotes, hidden, context.side, calls)
        if predictions:
            tables["predictions"] = _prediction_table(scored, prediction)
        for name, table in tables.items():
            rows = len(next(iter(table.values())))
            parts.setdefault(name, []).append({"horizon": np.full(rows, horizon), **table})
    tables = {name: joined(by_horizon) for name, by_horizon in parts.items()}
    tables |= estimate_tables(fit)
    is_frozen = model.prices and not _reads_quotes(model) and not isinstance(model, External)
    if is_frozen and not split.train.holdout:
        days = all_on(_last_snapshot(model, history, split, market))
        calls = partial(model.calls, fit, context=context, days=days)
        tables["arbitrage"] = count_violations(calls, history.quotes)
    if fit.convergence or is_frozen:
        tables["training"] = training_table(model, context, fit, history, surface)
    return tables


def estimate_tables(fit: Fit) -> dict[str, Columns]:
    """Its `parameters` and `statistics`, where it has any."""
    tables: dict[str, Columns] = {"parameters": fit.parameters} if fit.parameters else {}
    if statistics := fit.statistics:
        tables["statistics"] = {"name": list(statistics), "value": list(statistics.values())}
    return tables


def surface_table(model: Model, context: Context, fit: Fit, wanted: list[Places]) -> Table | None:
    """A frozen model's prices and deltas of calls, if it allows a table and one pays."""
    if not model.is_surface or model.needs.information != "training":
        return None

    def values(contracts: Contracts) -> Tensor:
        price, delta = with_slopes(lambda moved, _: model.calls(fit, moved, context), contracts)
        assert price is not None and delta is not None
        return torch.stack([price, delta])

    return tabulated(values, wanted)


def _last_snapshot(
    model: Model, history: History, split: Split, market: MarketView
) -> Snapshot | None:
    """The last test day, which is the furthest from the fit, or else the last training day."""
    if model.needs.information == "training":
        return None
    if not split.tests:
        return market.unquoted_day(history.quotes.date[-1], history.quotes.spot[-1], model.needs)
    *_, (_, snapshot) = market.days(split.tests[max(split.tests)], model.needs)
    return snapshot


def training_table(
    model: Model, context: Context, fit: Fit, history: History, surface: Table | None = None
) -> Columns:
    """The fit's one row of `training.csv`. A model that reads each day's quotes has no `rmse`."""
    rmse = np.nan
    if model.prices and not _reads_quotes(model):
        rows, places, prices = _in_sample(history.quotes)
        if surface:
            calls = surface.at(places)[0]
        else:
            calls = model.training_calls(fit, history.quotes[rows], history, context)
        errors = calls - (prices - parity_gap(places.contracts, context.side))
        rmse = float(errors.square().mean().sqrt())
    return training_row(fit, rmse)


def training_row(fit: Fit, rmse: float) -> Columns:
    end = fit.convergence or Convergence(np.nan, 0, False)
    return {name: [value] for name, value in {"rmse": rmse, **end._asdict()}.items()}


def _reads_quotes(model: Model) -> bool:
    """Whether a prediction needs the latest quotes, and not only daily series."""
    needs = model.needs
    return needs.information != "training" and (needs.lookback_days > 0 or not needs.series)


def predict_test(
    model: Model,
    context: Context,
    fit: Fit,
    market: MarketView,
    test: Selector,
    surface: Table | None = None,
) -> Prediction:
    places = market.scored(test).places
    contracts = places.contracts
    if surface:
        prediction = for_side(Prediction(*surface.at(places)), contracts, context.side)
    # A user's code gets a day at a time, since later days' strikes over spot reveal later spots.
    elif model.needs.information == "training" and not isinstance(model, UserModel):
        prediction = model.predict(fit, contracts, context)
    else:
        prediction = model.predict(fit, contracts, context, list(market.days(test, model.needs)))
    if not all(values is None or np.isfinite(values.numpy()).all() for values in prediction):
        raise ArithmeticError(f"a price or a delta from {test.first} on is not finite")
    return prediction


def _prediction_table(scored: ScoredQuotes, prediction: Prediction) -> Columns:
    quotes = scored.quotes
    price, delta = scored.as_arrays(prediction)
    table = {name: getattr(quotes, name) for name in ("date", "expiry", "strike", "maturity")}
    return table | {"is_put": scored.is_put, "price": price * quotes.spot, "delta": delta}
