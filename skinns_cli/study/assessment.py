"""Pricing and hedging a window's test months with one fit."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from skinns_cli.execution.store import Columns
from skinns_cli.models.base import Fit, History, Model, Prediction, Side, parity_gap
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.study.arbitrage import count_violations
from skinns_cli.study.market_view import MarketView
from skinns_cli.study.schedule import BLOCK_SIZE, HORIZONS, Window
from skinns_cli.study.scoring import ScoredMonth

_LARGEST_RMSE = 1.0  # the whole of spot; beyond it a fit has diverged, though it may be finite


def assess(
    model: Model, fit: Fit, history: History, window: Window, panel: Path, predictions: bool
) -> tuple[dict[str, Columns], Columns | None]:
    """The tables to store and, if asked for, every prediction."""
    parts: dict[str, list[Columns]] = {}
    for horizon in HORIZONS:
        month = window.test_month(horizon)
        scored = _scored_month(panel, month, model.side)
        prediction = predict_month(model, fit, shared_market(panel), month, scored.contracts)
        tables = scored.score(prediction)
        if (rmse := tables["losses"]["rmse"][0]) > _LARGEST_RMSE:
            raise ArithmeticError(f"the fit diverged: its error is {rmse:.3g} times spot")
        if predictions:
            tables["predictions"] = _prediction_table(scored, prediction)
        for name, table in tables.items():
            rows = len(next(iter(table.values())))
            parts.setdefault(name, []).append({"horizon": np.full(rows, horizon), **table})
    tables = {
        name: {column: np.concatenate([part[column] for part in both]) for column in both[0]}
        for name, both in parts.items()
    }
    if fit.parameters:
        tables["parameters"] = fit.parameters
    if fit.statistics:
        statistics = fit.statistics
        tables["statistics"] = {"name": list(statistics), "value": list(statistics.values())}
    if model.prices and model.information == "training":

        def call_prices(grid: Contracts) -> Tensor:
            price = model.predict(fit, grid, None).price
            assert price is not None
            return price - parity_gap(grid, model.side)

        tables["arbitrage"] = count_violations(call_prices, history.quotes)
    every_prediction = tables.pop("predictions", None)
    return tables, every_prediction


def predict_month(
    model: Model, fit: Fit, market: MarketView, month: np.datetime64, contracts: Contracts
) -> Prediction:
    if model.information == "training":
        prediction = model.predict(fit, contracts, None)
    else:
        days = [
            model.predict(fit, Contracts(*(field[rows] for field in contracts)), known)
            for rows, known in market.days(month, model)
        ]
        prediction = Prediction(
            *(None if parts[0] is None else torch.cat(parts) for parts in zip(*days, strict=True))
        )
    if not all(values is None or np.isfinite(values.numpy()).all() for values in prediction):
        raise ArithmeticError(f"a price or a delta in {month} is not finite")
    return prediction


def _prediction_table(scored: ScoredMonth, prediction: Prediction) -> Columns:
    quotes = scored.quotes
    price, delta = scored.as_arrays(prediction)
    table = {name: getattr(quotes, name) for name in ("date", "expiry", "strike", "maturity")}
    return table | {"price": price * quotes.spot, "delta": delta}


@lru_cache(maxsize=1)
def shared_market(panel: Path) -> MarketView:
    """One view for all of a worker's tasks, so that a block's quotes are read once."""
    return MarketView(panel)


@lru_cache(maxsize=BLOCK_SIZE + len(HORIZONS))
def _scored_month(panel: Path, month: np.datetime64, side: Side) -> ScoredMonth:
    return ScoredMonth(shared_market(panel).month(month), side)
