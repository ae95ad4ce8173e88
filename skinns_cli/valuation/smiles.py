"""Any fit's implied volatilities on one day, by ln(K/F) and maturity."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from skinns_cli.market.quotes import Floats
from skinns_cli.models.base import Context, Fit, Model, Snapshot, all_on
from skinns_cli.models.extent import outside
from skinns_cli.models.surfaces import DaySurface
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.surface.spline_surface import SplineSurface
from skinns_cli.surface.svi import SviSurface


@dataclass(frozen=True)
class Smiles:
    """Methods take flat arrays. A day's surface is read directly, and other models are inverted."""

    model: Model
    fit: Fit
    context: Context
    spot: float
    carry: Callable[[Floats], tuple[Floats, Floats]]  # from maturities to rates and yields
    snapshot: Snapshot | None = None

    @property
    def is_direct(self) -> bool:
        return self._surface is not None

    def contracts(self, log_moneyness: Floats, maturity: Floats) -> Contracts:
        rate, dividend_yield = self.carry(maturity)
        moneyness = np.exp(log_moneyness + (rate - dividend_yield) * maturity)
        return Contracts(*map(torch.tensor, (moneyness, maturity, rate, dividend_yield)))

    def volatility(self, log_moneyness: Floats, maturity: Floats) -> Floats:
        """NaN where the model's price has none."""
        if self._surface:
            return self._surface.volatility(log_moneyness, maturity)
        contracts = self.contracts(log_moneyness, maturity)
        calls = self.model.calls(self.fit, contracts, self.context, all_on(self.snapshot))
        return implied_volatility(contracts, calls.detach()).numpy()

    def band(self, log_moneyness: Floats, maturity: Floats) -> tuple[Floats, Floats]:
        """NaN if the model has none."""
        if isinstance(self._surface, SplineSurface):
            return self._surface.band(log_moneyness, maturity)
        return np.full_like(maturity, np.nan), np.full_like(maturity, np.nan)

    def is_extrapolated(self, log_moneyness: Floats, maturity: Floats) -> np.ndarray:
        if isinstance(self._surface, SplineSurface):
            return self._surface.is_extrapolated(log_moneyness, maturity)
        beyond = outside(self.model, self.fit, self.contracts(log_moneyness, maturity))
        return beyond["moneyness"] | beyond["maturity"]

    def deviation(self, maturity: Floats) -> Floats:
        """Volatility at the money, times the root of maturity."""
        return self.volatility(np.zeros_like(maturity), maturity) * np.sqrt(maturity)

    def deviations(self, log_moneyness: Floats, maturity: Floats) -> Floats:
        """Volatility times the root of maturity, for a row of strikes at each maturity."""
        flat = self.volatility(log_moneyness.ravel(), maturity.repeat(log_moneyness.shape[1]))
        return flat.reshape(log_moneyness.shape) * np.sqrt(maturity)[:, None]

    @cached_property
    def _surface(self) -> SplineSurface | SviSurface | None:
        return self.model.surface(self.fit) if isinstance(self.model, DaySurface) else None
