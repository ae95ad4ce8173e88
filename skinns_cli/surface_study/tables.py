"""The rows that one day's fit adds to each of the four files."""

import numpy as np
import pandas as pd
import torch

from skinns_cli.execution.store import Columns
from skinns_cli.models.base import Context, Fit, History, Model, contracts_of, parity_gap
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.study.scoring.arbitrage import count_violations
from skinns_cli.study.scoring.assessment import estimate_tables, training_row
from skinns_cli.study.stored import StoredFit
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.split import Split
from skinns_cli.valuation.accuracy import Accuracy
from skinns_cli.valuation.delta_grid import delta_grid
from skinns_cli.valuation.last_day import LastDay
from skinns_cli.valuation.moments import moments

FEWEST_QUOTES = 5


def day_tables(
    model: Model, context: Context, fit: Fit, history: History, split: Split, market: MarketView
) -> dict[str, Columns]:
    """An `Assessment`. A day that says too little for a surface fails, with the reason."""
    if (count := len(history.quotes)) < FEWEST_QUOTES:
        raise ArithmeticError(f"a surface needs {FEWEST_QUOTES} usable quotes, and it has {count}")
    day = LastDay(model, fit, context, market.panel)
    day.quotes = history.quotes
    if not (accuracy := Accuracy.of(day)) or np.isnan(accuracy.rmse_volatility):
        raise ArithmeticError("every quote near the money has a spread wider than its time value")
    quality = {
        "quotes": count,
        "inside": accuracy.inside,
        "rmse_volatility": accuracy.rmse_volatility,
        "arbitrage": sum(count_violations(day.calls, history.quotes)["violations"]),
    }
    return estimate_tables(fit) | {
        "training": training_row(fit, accuracy.rmse),
        "surfaces": delta_grid(day.smiles),
        "moments": moments(day.smiles),
        "forwards": dict(day.forwards().items()),
        "quality": {name: [value] for name, value in quality.items()},
    }


def quoted_volatilities(stored: StoredFit) -> pd.DataFrame:
    """The day's quotes with the volatilities of their `bid`, `ask` and `fitted` prices."""
    spec, quotes = stored.spec, stored.history().quotes
    contracts, context = contracts_of(quotes), spec.context()
    calls = {"fitted": spec.model().calls(stored.fit, contracts, context).detach()}
    for name in ("bid", "ask"):
        prices = np.where(np.isnan(getattr(quotes, name)), quotes.mid, getattr(quotes, name))
        calls[name] = torch.from_numpy(prices / quotes.spot) - parity_gap(contracts, context.side)
    listed = {name: getattr(quotes, name) for name in ("maturity", "strike", "forward")}
    volatilities = {name: implied_volatility(contracts, calls[name]).numpy() for name in calls}
    return pd.DataFrame(listed | volatilities)
