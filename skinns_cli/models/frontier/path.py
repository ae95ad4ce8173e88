"""The theories that price from the index's path, `Path` and `GARCH`, and `SKINN+Path`."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.box import Box
from skinns_cli.estimation.calibration import best_minimum
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.estimation.parameters import Parameter, ParameterSpace, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.path import PathVolatility
from skinns_cli.market.quotes import Quotes
from skinns_cli.models import index_path
from skinns_cli.models.base import (
    Context,
    Convergence,
    DailySeries,
    Family,
    Fit,
    History,
    MarketDays,
    Model,
    Needs,
    Prediction,
    Snapshot,
    as_calls,
    contracts_of,
    for_side,
    with_slopes,
)
from skinns_cli.models.calibrate import calibration_sample
from skinns_cli.models.day_by_day import DayByDay
from skinns_cli.models.estimates import fits_with_phi
from skinns_cli.models.features import daily_states, feature_values
from skinns_cli.models.guidance import Problem
from skinns_cli.models.level import suited
from skinns_cli.models.loss import WINDOW_ERROR, PriceLoss, quote_scales
from skinns_cli.models.neural import Neural
from skinns_cli.models.recent_errors import carried, with_last_errors
from skinns_cli.pricing.black_scholes import black_scholes_vega, implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.fourier import CHAIN, FINE, fourier_call
from skinns_cli.pricing.greeks import price_and_delta
from skinns_cli.pricing.heston_nandi import STEPS_A_YEAR, HestonNandi

_TOLERANCE = 1e-3
_FILTERED_DAYS = 730  # GARCH's filter starts this long before the day that it is for
_GARCH_PRIOR = 0.08
_BUMP = 1e-6  # in the log of the spot


@dataclass(frozen=True, kw_only=True)
class PathTheory(Model):
    """A theory whose state follows the closes, calibrated with a prior on each parameter."""

    knowledge: Knowledge
    family: Family = "baseline"

    most_quotes: ClassVar[int]
    needs = Needs(
        settings=("calibration.max_iterations", "training.loss"),
        series=("closes",),
        information="closes",
    )

    @abstractmethod
    def training_pricer(self, quotes: Quotes, history: History) -> Callable[[Tensor], Tensor]:
        """From candidates [count, size] for phi, to the calls' prices over spot [count, rows]."""

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        loss, limits = self.settings.training.loss, self.settings.calibration.model_dump()
        return [
            with_last_errors(self, self.calibrated(h, context, loss, **limits), h, context)
            for h in histories
        ]

    def calibrated(self, history: History, context: Context, loss: PriceLoss, **limits: int) -> Fit:
        """Least squares with the priors. `limits` are further `CalibrationSettings`."""
        settings = CalibrationSettings(max_quotes=self.most_quotes, tolerance=_TOLERANCE, **limits)
        quotes = calibration_sample(history.quotes, settings, history.window)
        contracts, calls = as_calls(quotes, context.side)
        scales = quote_scales(contracts, calls, loss)
        volatility = implied_volatility(contracts, calls)
        exposure = (scales * volatility * black_scholes_vega(contracts, volatility)).nan_to_num()
        weights = scales / (WINDOW_ERROR * exposure.norm() + 1e-12)
        theory = suited(self.knowledge, quotes, context.side)
        space = ParameterSpace(theory.parameters, dtype=torch.float64)
        box, price = Box(space), self.training_pricer(quotes, history)

        def residuals(natural: Tensor) -> Tensor:
            departure = (box.position(natural) - box.position(space.start)) / space.prior
            return torch.cat([(price(natural) - calls) * weights, departure], 1)

        phi, _, iterations, converged = best_minimum(residuals, space, space.start[None], settings)
        objective = ((price(phi[None]) - calls) * scales).square().mean()
        end = Convergence(float(objective), int(iterations), bool(converged))
        return replace(fits_with_phi(theory, phi[None])[0], convergence=end)

    def training_calls(
        self, fit: Fit, quotes: Quotes, history: History, context: Context
    ) -> Tensor:
        return self.training_pricer(quotes, history)(fit.tensors["phi"][None])[0]

    def _split(self, natural: Tensor) -> Phi:
        return ParameterSpace(self.knowledge.parameters).split(natural)


@dataclass(frozen=True, kw_only=True)
class Path(PathTheory):
    """`SKINN+Path`'s g, without the network."""

    knowledge: Knowledge = field(default_factory=PathVolatility)
    most_quotes = 4000
    is_surface = True

    def training_pricer(self, quotes: Quotes, history: History) -> Callable[[Tensor], Tensor]:
        names, price = self.knowledge.features, self.knowledge.pricer(contracts_of(quotes))
        state = dict(zip(names, feature_values(names, history.series, quotes.date), strict=True))
        return lambda natural: price(self._split(natural) | state)[:, 0]

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Prediction:
        names, phi = self.knowledge.features, self._split(fit.tensors["phi"])
        states, dates = daily_states(names, days, len(contracts.moneyness))

        def calls(points: Contracts, rows: slice) -> Tensor:
            state = dict(zip(names, states.at(rows).following(points.moneyness), strict=True))
            return self.knowledge.price(points, phi | state).flatten()

        prediction = for_side(with_slopes(calls, contracts), contracts, context.side)
        return carried(prediction, fit, contracts, dates, context.side)


@dataclass(frozen=True, kw_only=True)
class PathSkinn(Neural):
    """A SKINN that starts from `Path`'s fit, so that its network has only a correction to learn."""

    def problem(
        self, histories: Sequence[History], context: Context, weights: float | Tensor = 1.0
    ) -> Problem:
        theory, loss = Path(name="Path", summary=""), self.settings.training.loss
        phi = torch.stack([theory.calibrated(h, context, loss).tensors["phi"] for h in histories])
        problem = super().problem(histories, context, weights)
        return replace(problem, first_phi=phi.to(context.device))


class GarchParameters(Knowledge):
    """Heston and Nandi's parameters, in a form whose bounds keep the variance positive."""

    name = "GARCH"
    parameters = (
        Parameter("long_run", 0.2, 0.03, 1.5, prior=_GARCH_PRIOR, volatility_power=1),  # volatility
        # Of a shock to the variance, in days.
        Parameter("half_life", 50, 2, 1000, prior=_GARCH_PRIOR),
        # alpha gamma^2, over the persistence
        Parameter("asymmetry", 0.25, 0.005, 0.999, prior=_GARCH_PRIOR),
        Parameter("shock_share", 0.7, 0.02, 0.999, prior=_GARCH_PRIOR),  # alpha / (omega + alpha)
        # Multiplies the returns, for the premium in variance.
        Parameter("return_scale", 0.9, 0.3, 2.5, prior=_GARCH_PRIOR),
    )


@dataclass(frozen=True, kw_only=True)
class Garch(PathTheory, DayByDay):
    """Heston-Nandi, calibrated to the quotes, with the variance filtered from the returns."""

    knowledge: Knowledge = field(default_factory=GarchParameters)
    cost: float = 10
    most_quotes = 300

    def training_pricer(self, quotes: Quotes, history: History) -> Callable[[Tensor], Tensor]:
        contracts, closes = contracts_of(quotes), history.series["closes"]
        closes = _since(closes, quotes.date[0] - _FILTERED_DAYS)
        day = closes.dates.searchsorted(quotes.date)

        def price(natural: Tensor) -> Tensor:
            process, variances = _filtered(natural, closes)
            table = process.coefficients(quotes.maturity.max())
            state = {"variance": natural.new_tensor(variances)[day]}
            return fourier_call(table.log_characteristic, contracts, state, CHAIN)

        return lambda candidates: torch.stack([price(natural) for natural in candidates])

    def on_day(
        self, fit: Fit, contracts: Contracts, context: Context, today: Snapshot
    ) -> Prediction:
        phi, (closes, move) = fit.tensors["phi"], index_path.up_to_today(today)
        process, variances = _filtered(phi, _since(closes, today.date - _FILTERED_DAYS))
        table = process.coefficients(float(contracts.maturity.max()))

        def calls(points: Contracts, bump: float = 0) -> Tensor:
            variance = process.moved(variances[-1], float(phi[-1]) * (move + bump))
            state = {"variance": phi.new_tensor(variance)}
            return fourier_call(table.log_characteristic, points, state, FINE)

        price, delta = price_and_delta(calls, contracts)
        call = Prediction(price, delta + (calls(contracts, _BUMP) - price) / _BUMP)
        prediction = for_side(call, contracts, context.side)
        return carried(prediction, fit, contracts, today.date, context.side)


def _since(closes: DailySeries, start: np.datetime64) -> DailySeries:
    first = closes.dates.searchsorted(start)
    return DailySeries(closes.dates[first:], closes.values[first:])


def _filtered(phi: Tensor, closes: DailySeries) -> tuple[HestonNandi, list[float]]:
    """The process that `phi` describes, and the next day's variance at each close."""
    long_run, half_life, asymmetry, shock_share, return_scale = phi.tolist()
    persistence = 0.5 ** (1 / half_life)
    constant = long_run**2 / STEPS_A_YEAR * (1 - persistence)
    alpha = shock_share * constant
    gamma = (persistence * asymmetry / alpha) ** 0.5
    process = HestonNandi(constant - alpha, alpha, persistence * (1 - asymmetry), gamma)
    return process, process.variances((return_scale * np.diff(np.log(closes.values))).tolist())
