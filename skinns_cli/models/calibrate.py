"""Fit a structural model to a window of quotes by least squares on price over spot.

The optimiser sees a small grid of weighted cells. A cell's target is the model's own price there
plus the mean error of the quotes in it, and is renewed after each round. So the cells' width
biases nothing: a model that generated the quotes is recovered exactly.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.estimation.calibration import Residuals, best_minimum, starting_points
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.estimation.parameters import ParameterSpace, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import Convergence, Side, as_calls
from skinns_cli.models.loss import USUAL_VOLATILITY, PriceLoss, quote_scales
from skinns_cli.pricing.contracts import Contracts

_MATURITIES, _STRIKES = 12, 32
_MOST_ROUNDS = 10
_LEAST_GAIN = 1e-3  # the share of the squared error that a round must remove to earn another
_EXACT = 1e-14  # a mean squared error that only rounding leaves


@torch.no_grad()
def calibrate(
    knowledge: Knowledge,
    quotes: Quotes,
    side: Side,
    settings: CalibrationSettings,
    seed: int,
    loss: PriceLoss = "price",
) -> tuple[Tensor, Convergence | None]:
    """The float64 parameters [size] with the least mean squared error, and how the search ended.

    The steps counted are those of the best start.
    """
    if not len(quotes):
        raise UserError(f"{knowledge.name} has no quotes to be calibrated on. Check the window.")
    contracts, calls = as_calls(calibration_sample(quotes, settings, seed), side)
    space = ParameterSpace(knowledge.parameters, dtype=torch.float64)
    if not space.labels:
        return space.start, None
    scales = quote_scales(contracts, calls, loss)
    cells = Cells(knowledge, space, contracts, scales)

    def errors_at(natural: Tensor) -> Tensor:
        return (calls - knowledge.calls(contracts, space.split(natural[None]))) * scales

    best, errors, steps, converged = space.start, errors_at(space.start), 0, False
    for round_ in range(_MOST_ROUNDS):
        residuals = cells.residuals(best, errors)
        starts = best[None] if round_ else starting_points(residuals, space, settings.starts, seed)
        fitted = best_minimum(residuals, space, starts, settings)
        steps += int(fitted.iterations)
        fitted_errors = errors_at(fitted.phi)
        remaining = fitted_errors.square().sum() / errors.square().sum()
        if remaining < 1:
            best, errors = fitted.phi, fitted_errors
        if not remaining < 1 - _LEAST_GAIN:
            converged = bool(fitted.converged)
            break
    objective = float(errors.square().mean())
    return best, Convergence(objective, steps, converged or objective < _EXACT)


def calibration_sample(quotes: Quotes, settings: CalibrationSettings, seed: int) -> Quotes:
    if len(quotes) <= settings.max_quotes:
        return quotes
    rows = np.random.default_rng(seed).choice(len(quotes), settings.max_quotes, replace=False)
    return quotes[np.sort(rows)]


class Cells:
    """Contracts grouped by maturity, and by distance from the forward in deviations."""

    def __init__(
        self, knowledge: Knowledge, space: ParameterSpace, contracts: Contracts, scales: Tensor
    ) -> None:
        """`scales` [rows] multiply the contracts' errors. A cell's is their harmonic mean."""
        root = contracts.maturity.sqrt()
        distance = contracts.log_moneyness() / root
        row = _bins(root, _MATURITIES)
        # Cells widen beyond one usual deviation from the forward.
        deviations = distance / (USUAL_VOLATILITY * knowledge.volatility_factor)
        self.cell = row * _STRIKES + _bins(deviations.asinh(), _STRIKES)
        self._shape = (int(row.max()) + 1, _STRIKES)
        self._count = self._sum(torch.ones_like(root))
        self.scale = (1 / self.mean(1 / scales)).where(self._count > 0, 1)
        maturity = self._sum(contracts.maturity).sum(1, True) / self._count.sum(1, True)
        rate, dividend_yield = self.mean(contracts.rate), self.mean(contracts.dividend_yield)
        log_strike = self.mean(distance) * maturity.sqrt() + (rate - dividend_yield) * maturity
        grid = (log_strike.exp(), maturity, rate, dividend_yield)

        @cache
        def pricer(count: int) -> Callable[[Phi], Tensor]:
            return knowledge.pricer(Contracts(*(field.expand(count, -1, -1) for field in grid)))

        self.prices = lambda natural: pricer(len(natural))(space.split(natural))

    def residuals(self, anchor: Tensor, errors: Tensor) -> Residuals:
        """Weighted cell errors, given each quote's scaled error under the parameters `anchor`."""
        target = self.prices(anchor[None]) + self.mean(errors) / self.scale
        weight = self._count.sqrt() * self.scale
        return lambda natural: ((self.prices(natural) - target) * weight).flatten(1)

    def _sum(self, values: Tensor) -> Tensor:
        return self.cell.bincount(values, self._shape[0] * self._shape[1]).view(self._shape)

    def mean(self, values: Tensor) -> Tensor:
        return self._sum(values) / self._count.clamp(min=1)


def _bins(values: Tensor, count: int) -> Tensor:
    """Each value's rank among the occupied ones of `count` equal intervals."""
    edges = torch.linspace(values.min(), values.max(), count + 1, dtype=values.dtype)
    interval = torch.bucketize(values, edges[1:-1])
    return ((interval.bincount() > 0).cumsum(0) - 1)[interval]
