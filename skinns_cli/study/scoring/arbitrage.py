"""Counting static-arbitrage violations on a grid over the range that a model was fitted on."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from skinns_cli.execution.store import Columns
from skinns_cli.market.quotes import Quotes, once_for_quotes
from skinns_cli.pricing.contracts import Contracts

_MATURITIES, _STRIKES = 12, 41
_TOLERANCE = 2e-6  # of spot: above rounding and pricing error, below the smallest tick
_ROWS = 5000


def count_violations(call_prices: Callable[[Contracts], Tensor], quotes: Quotes) -> Columns:
    """Strikes are fixed shares of the forward, where the calendar condition holds exactly."""
    grid, share = _grid(quotes)
    prices = call_prices(grid) * torch.exp(grid.dividend_yield * grid.maturity)
    per_forward = prices.view(_MATURITIES, _STRIKES)
    shortfalls = {
        "bounds": torch.maximum((1 - share).relu() - per_forward, per_forward - 1),
        "monotonicity": per_forward.diff(dim=1),
        "convexity": -per_forward.diff(n=2, dim=1),
        "calendar": -per_forward.diff(dim=0),
    }
    return {
        "check": list(shortfalls),
        "points": [shortfall.numel() for shortfall in shortfalls.values()],
        "violations": [int((shortfall > _TOLERANCE).sum()) for shortfall in shortfalls.values()],
    }


@once_for_quotes
def _grid(quotes: Quotes) -> tuple[Contracts, Tensor]:
    """The flat grid, and its strikes as shares of the forward."""
    sample = quotes[:: len(quotes) // _ROWS + 1]
    low, high = np.quantile(sample.strike / sample.spot, [0.005, 0.995])
    share = torch.linspace(low, high, _STRIKES, dtype=torch.float64)
    shortest, longest = sample.maturity.min(), sample.maturity.max()
    maturity = torch.linspace(shortest, longest, _MATURITIES, dtype=torch.float64)[:, None]
    rate, dividend_yield = (torch.tensor(c.mean()) for c in (sample.rate, sample.dividend_yield))
    moneyness = share * torch.exp((rate - dividend_yield) * maturity)
    grid = torch.broadcast_tensors(moneyness, maturity, rate, dividend_yield)
    return Contracts(*(field.flatten() for field in grid)), share
