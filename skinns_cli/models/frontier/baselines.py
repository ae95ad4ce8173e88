"""What a practitioner would use, given the same information."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.parameters import ParameterSpace, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.heston import Heston
from skinns_cli.market.quotes import Floats
from skinns_cli.market.thinning import last_days, thinned
from skinns_cli.models.base import (
    Context,
    Family,
    Fit,
    History,
    Needs,
    Prediction,
    Snapshot,
    contracts_of,
    parity_gap,
    prices_of,
)
from skinns_cli.models.calibrate import calibrate
from skinns_cli.models.day_by_day import DayByDay
from skinns_cli.models.estimates import fits_with_phi
from skinns_cli.models.frontier.filter.cache import LOOKBACK_DAYS, SurfaceFilter
from skinns_cli.models.frontier.filter.chain import Chain, bounded_delta, hull_white_terms
from skinns_cli.models.frontier.filter.surface import Surface
from skinns_cli.models.frontier.learner import HISTORY_MONTHS
from skinns_cli.models.hedging import scaled_gains
from skinns_cli.models.level import suited
from skinns_cli.models.structural import Calibrated
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.fourier import CHAIN, fourier_call

_HESTON = Heston()
_HESTON_DAYS = 3
_SECANT_STEPS, _SECANT_STARTS = 2, np.array([1.1, 0.95])  # starts are times the surface's level
_VOLATILITY_RANGE = (0.01, 10)
_LEAST_VARIANCE_SHARE = 0.25  # of v0, that is left after a rally


@dataclass(frozen=True, kw_only=True)
class Baseline(DayByDay):
    """A baseline that has nothing to fit, unless a subclass says otherwise."""

    family: Family = "baseline"
    cost: float = 0.5

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        return [Fit() for _ in histories]


@dataclass(frozen=True, kw_only=True)
class HestonLatest(Calibrated):
    """Calibrated on the last training days alone, and then frozen."""

    knowledge: Knowledge = _HESTON
    family: Family = "baseline"

    @property
    def needs(self) -> Needs:
        return replace(super().needs, several_days=True)

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        recent = [replace(h, quotes=last_days(h.quotes, _HESTON_DAYS)) for h in histories]
        return super().fit(recent, context)


@dataclass(frozen=True, kw_only=True)
class PriorSurface(Baseline):
    hedges = False
    infers_forward = True
    needs = Needs(
        series=("vix",), information="previous_close", history_months=1, lookback_days=LOOKBACK_DAYS
    )

    def on_day(
        self, fit: Fit, contracts: Contracts, context: Context, today: Snapshot
    ) -> Prediction:
        surface, chain = SurfaceFilter.of(context).latest(today, contracts)
        log_volatility = surface.sticky_strike(chain, today.spot)
        price = chain.greeks(log_volatility, surface.lasting_gap(chain)).price
        return Prediction(torch.from_numpy(price).clamp(min=0), None)


@dataclass(frozen=True, kw_only=True)
class HestonDaily(PriorSurface):
    """Calibrated on the last training days. Each day v0 is refitted, and moved with the index."""

    knowledge: Knowledge = _HESTON
    cost: float = 4

    needs = replace(PriorSurface.needs, settings=("calibration",))

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        return [self._calibrated(history, context) for history in histories]

    def _calibrated(self, history: History, context: Context) -> Fit:
        quotes, closes = thinned(history.quotes), SurfaceFilter.of(context).closes(history)
        gaps = [surface.day_gap + surface.lasting_gap(day.chain) for day, surface in closes]
        implied_yield = quotes.dividend_yield - np.concatenate(gaps) / quotes.maturity
        recent = last_days(replace(quotes, dividend_yield=implied_yield), _HESTON_DAYS)
        settings = self.settings.calibration
        theory = suited(_HESTON, recent, context.side)
        phi, _ = calibrate(theory, recent, context.side, settings, history.window)
        return fits_with_phi(theory, phi[None])[0]

    def on_day(
        self, fit: Fit, contracts: Contracts, context: Context, today: Snapshot
    ) -> Prediction:
        surface, chain = SurfaceFilter.of(context).latest(today, contracts)
        phi = dict(zip(ParameterSpace(_HESTON.parameters).labels, fit.tensors["phi"], strict=True))
        v0 = _refitted_variance(surface, phi)
        # This is the model's own expectation of the variance, given the index's return.
        expected = v0 + float(phi["rho"] * phi["sigma"]) * surface.log_return(today.spot)
        v0 = max(expected, v0 * _LEAST_VARIANCE_SHARE)
        price = _heston_prices(chain, surface.lasting_gap(chain), phi, v0)
        return Prediction(price.clamp(min=0), None)


def _refitted_variance(surface: Surface, phi: Phi) -> float:
    """The v0 that best fits the last close. Secants in its root converge in a few steps."""
    chain, quoted = surface.day.chain, torch.from_numpy(surface.day.prices)
    gap = surface.day_gap + surface.lasting_gap(chain)
    tried, root = np.exp(surface.level) * _SECANT_STARTS
    before = _heston_prices(chain, gap, phi, tried**2)
    for _ in range(_SECANT_STEPS):
        prices = _heston_prices(chain, gap, phi, root**2)
        change = prices - before
        step = float(change @ (quoted - prices) / (change @ change + 1e-30)) * (root - tried)
        tried, before, root = root, prices, np.clip(root + step, *_VOLATILITY_RANGE)
    return root**2


def _heston_prices(chain: Chain, forward_gap: Floats, phi: Phi, v0: float) -> Tensor:
    contracts, phi = chain.forward_moved(forward_gap), phi | {"v0": phi["v0"].new_tensor(v0)}
    calls = fourier_call(_HESTON.log_characteristic, contracts, phi, CHAIN)
    return calls + parity_gap(contracts, chain.side)


@dataclass(frozen=True, kw_only=True)
class ImpliedDelta(Baseline):
    share: float = 1.0

    prices = False
    needs = Needs(information="today", history_months=1)

    def on_day(
        self, fit: Fit, contracts: Contracts, context: Context, today: Snapshot
    ) -> Prediction:
        assert today.mid is not None
        delta, _ = hull_white_terms(contracts, today.mid, context.side)
        return Prediction(None, self.share * delta)


@dataclass(frozen=True, kw_only=True)
class HullWhite(Baseline):
    """delta + vega / (S sqrt(T)) (a + b delta + c delta^2), by least squares on hedging errors."""

    prices = False
    needs = Needs(information="today", history_months=HISTORY_MONTHS)

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        return [Fit({"coefficients": self._coefficients(h, context)}) for h in histories]

    def _coefficients(self, history: History, context: Context) -> Tensor:
        quotes = history.quotes[np.isfinite(history.quotes.next_mid + history.quotes.next_spot)]
        delta, terms = hull_white_terms(contracts_of(quotes), prices_of(quotes), context.side)
        gains = scaled_gains(quotes)
        regressors = terms.numpy() * gains.index[:, None]
        return torch.from_numpy(np.linalg.lstsq(regressors, -gains.error(delta.numpy()))[0])

    def on_day(
        self, fit: Fit, contracts: Contracts, context: Context, today: Snapshot
    ) -> Prediction:
        assert today.mid is not None
        delta, terms = hull_white_terms(contracts, today.mid, context.side)
        corrected = delta + terms @ fit.tensors["coefficients"]
        return Prediction(None, bounded_delta(corrected.numpy(), context.side))
