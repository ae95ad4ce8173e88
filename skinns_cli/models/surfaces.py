"""`Surface` and `SVI`: one day's implied volatilities, whose numerics are in `surface/`."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.ssvi import Ssvi
from skinns_cli.market.quotes import Floats, Quotes
from skinns_cli.models.base import (
    Context,
    Convergence,
    Family,
    Fit,
    History,
    MarketDays,
    Model,
    Needs,
    Side,
    as_calls,
)
from skinns_cli.models.calibrate import calibrate
from skinns_cli.models.estimates import fits_with_phi
from skinns_cli.models.level import suited
from skinns_cli.pricing.black_scholes import floored_call, implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.surface.observations import Observations
from skinns_cli.surface.spline_surface import SplineSurface
from skinns_cli.surface.svi import SviSurface, fit_svi

if TYPE_CHECKING:
    from skinns_cli.surface.theory import Theory

_LEAST_MATURITY = 1e-12
_TYPICAL_ERROR, _STEP = 0.5, 1e-3  # in a theory's parameter, on the optimiser's unbounded scale


@dataclass(frozen=True, kw_only=True)
class DaySurface(Model):
    """Black-Scholes at a volatility that depends on ln(K/F) and maturity, fitted to one day."""

    family: Family = "surface"

    kind: ClassVar[type]  # the dataclass of arrays that a fit's tensors hold
    is_differentiable = False
    fits_last_day = True

    @abstractmethod
    def fit_day(self, observed: Observations, quotes: Quotes, side: Side, seed: int) -> Fit: ...

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        fits = []
        for history in histories:
            quotes = _last_day(history.quotes)
            if observed := observations_of(quotes, context.side):
                fits.append(self.fit_day(observed, quotes, context.side, history.window))
            else:
                fits.append(Fit(failure="no quote has an implied volatility"))
        return fits

    def surface(self, fit: Fit) -> Any:
        return self.kind(*(fit.tensors[field.name].numpy() for field in fields(self.kind)))

    def calls(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Tensor:
        volatility = self.surface(fit).volatility(*_coordinates(contracts))
        return floored_call(contracts, torch.from_numpy(volatility))


@dataclass(frozen=True, kw_only=True)
class Svi(DaySurface):
    kind = SviSurface

    def fit_day(self, observed: Observations, quotes: Quotes, side: Side, seed: int) -> Fit:
        return Fit(_tensors(fit_svi(observed)))


@dataclass(frozen=True, kw_only=True)
class Surface(DaySurface):
    knowledge: Knowledge

    kind = SplineSurface

    @property
    def needs(self) -> Needs:
        return Needs(settings=() if type(self.knowledge) is Ssvi else ("calibration",))

    def fit_day(self, observed: Observations, quotes: Quotes, side: Side, seed: int) -> Fit:
        from skinns_cli.surface.fitting import fit_surface  # other models need not wait for SciPy

        knowledge = self.knowledge
        if type(knowledge) is Ssvi:
            fitted = fit_surface(observed)
            phi = torch.from_numpy(fitted.ssvi.phi)
        else:
            knowledge = suited(knowledge, quotes, side)
            phi = calibrate(knowledge, quotes, side, self.settings.calibration, seed, "vega")[0]
            fitted = fit_surface(observed, _theory(knowledge, phi, quotes))
        (fit,) = fits_with_phi(knowledge, phi[None])
        # The correction makes up for a theory that is held at a bound.
        parameters = {**fit.parameters, "at_bound": np.zeros(len(phi), bool)}
        error = float(np.mean((fitted.residuals * observed.vega) ** 2))
        return replace(
            fit,
            tensors=fit.tensors | _tensors(fitted.surface),
            parameters=parameters,
            convergence=Convergence(error, fitted.steps, fitted.converged),
        )

    def volatility_band(self, fit: Fit, contracts: Contracts) -> tuple[Tensor, Tensor]:
        low, high = self.surface(fit).band(*_coordinates(contracts))
        return torch.from_numpy(low), torch.from_numpy(high)


def observations_of(quotes: Quotes, side: Side) -> Observations:
    """Those of one day's quotes that have an implied volatility."""
    contracts, calls = as_calls(quotes, side)
    volatility, unit = implied_volatility(contracts, calls), contracts.discounted_spot()
    value = (calls - contracts.forward_value().relu()) / unit
    half_spread = (quotes.ask - quotes.bid) / (2 * unit.numpy() * quotes.spot)
    k, log_volatility = contracts.log_moneyness().numpy(), volatility.log().numpy()
    observed = Observations(k, quotes.maturity, log_volatility, value.numpy(), half_spread)
    return observed[np.flatnonzero(np.isfinite(log_volatility))]


def _last_day(quotes: Quotes) -> Quotes:
    return quotes[np.searchsorted(quotes.date, quotes.date[-1]) :] if len(quotes) else quotes


def _tensors(surface: Any) -> dict[str, Tensor]:
    arrays = {field.name: getattr(surface, field.name) for field in fields(surface)}
    return {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()}


def _coordinates(contracts: Contracts) -> list[Floats]:
    pair = contracts.log_moneyness(), contracts.maturity.clamp(min=_LEAST_MATURITY)
    return [column.detach().numpy() for column in torch.broadcast_tensors(*pair)]


def _theory(knowledge: Knowledge, phi: Tensor, quotes: Quotes) -> "Theory":
    space = ParameterSpace(knowledge.parameters, dtype=phi.dtype)
    bumps = torch.eye(len(phi) + 1, dtype=phi.dtype)[:, 1:] * _STEP
    candidates = space.split(space.natural(space.raw(phi) + bumps))

    @torch.no_grad()
    def table(maturities: Floats, log_moneyness: Floats) -> tuple[Floats, Floats]:
        rate, dividend_yield = (
            np.interp(maturities, quotes.maturity, column)[:, None]
            for column in (quotes.rate, quotes.dividend_yield)
        )
        maturity = maturities[:, None]
        moneyness = np.exp((log_moneyness + (rate - dividend_yield) * maturity).clip(-30, 30))
        columns = (moneyness, maturity, rate, dividend_yield)
        contracts = Contracts(*(torch.tensor(c).expand(len(bumps), -1, -1) for c in columns))
        volatility = implied_volatility(contracts, knowledge.price(contracts, candidates))
        deviations = (volatility * contracts.maturity.sqrt()).log().numpy()
        return deviations[0], (deviations[1:] - deviations[0]) * (_TYPICAL_ERROR / _STEP)

    return table
