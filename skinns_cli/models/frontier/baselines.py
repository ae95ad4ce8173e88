"""What a practitioner would use, given the same information."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.heston import Heston
from skinns_cli.market.thinning import day_rows, thinned
from skinns_cli.models.base import (
    Context,
    Family,
    Fit,
    History,
    Model,
    Needs,
    Prediction,
    Side,
    Snapshot,
    contracts_of,
    parity_gap,
    prices_of,
)
from skinns_cli.models.calibrate import calibrate
from skinns_cli.models.estimates import fits_with_phi
from skinns_cli.models.frontier.chain import bounded_delta, hull_white_terms
from skinns_cli.models.frontier.daily import carried_to_today
from skinns_cli.models.frontier.evidence import days_of
from skinns_cli.models.frontier.learner import HISTORY_MONTHS
from skinns_cli.models.frontier.surface import LOOKBACK_DAYS, Surface, surfaces
from skinns_cli.models.hedging import scaled_gains
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.fourier import CHAIN, fourier_call

_HESTON = Heston()
_HESTON_DAYS = 3
_SECANT_STEPS = 2


@dataclass(frozen=True, kw_only=True)
class Rule(Model):
    """A baseline that has nothing to fit, unless a subclass says otherwise."""

    family: Family = "baseline"
    cost: float = 0.5

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        return [Fit() for _ in histories]


@dataclass(frozen=True, kw_only=True)
class PriorSurface(Rule):
    hedges = False

    @property
    def needs(self) -> Needs:
        return Needs(
            series=("vix",),
            information="previous_close",
            history_months=1,
            lookback_days=LOOKBACK_DAYS,
        )

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, snapshot: Snapshot | None = None
    ) -> Prediction:
        price = carried_to_today(contracts, snapshot, context.side).greeks().price
        return Prediction(torch.from_numpy(price).clamp(min=0), None)


@dataclass(frozen=True, kw_only=True)
class HestonDaily(PriorSurface):
    """Calibrated on the last training days. Each day v0 is refitted, and moved with the index."""

    knowledge: Knowledge = _HESTON
    cost: float = 4

    @property
    def needs(self) -> Needs:
        return replace(super().needs, settings=("calibration",))

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        return fits_with_phi(
            _HESTON, torch.stack([self._calibrated(h, context) for h in histories])
        )

    def _calibrated(self, history: History, context: Context) -> Tensor:
        quotes = thinned(history.quotes)
        days = days_of(quotes, history.series["vix"], context.side)
        gaps = [
            surface.day_gap + surface.lasting_gap(day.chain)
            for day, surface in zip(days, surfaces(days), strict=True)
        ]
        implied_yield = quotes.dividend_yield - np.concatenate(gaps) / quotes.maturity
        first = day_rows(quotes)[-_HESTON_DAYS:][0].start
        recent = replace(quotes, dividend_yield=implied_yield)[first:]
        return calibrate(_HESTON, recent, context.side, self.settings.calibration, history.window)

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, snapshot: Snapshot | None = None
    ) -> Prediction:
        surface, chain, spot, _ = carried_to_today(contracts, snapshot, context.side)
        phi = dict(zip(ParameterSpace(_HESTON.parameters).labels, fit.tensors["phi"], strict=True))
        v0 = self._refitted_variance(surface, phi)
        # The model's own expectation of the variance, given the index's return.
        log_return = np.log(spot / surface.day.spot) - surface.day_gap
        v0 = max(v0 + float(phi["rho"] * phi["sigma"]) * log_return, v0 / 4)
        price = self._prices(chain.forward_moved(surface.lasting_gap(chain)), phi, v0, chain.side)
        return Prediction(price.clamp(min=0), None)

    def _refitted_variance(self, surface: Surface, phi: dict[str, Tensor]) -> float:
        """Least squares by secants in the root of v0, in which prices are almost linear."""
        chain, quoted = surface.day.chain, torch.from_numpy(surface.day.prices)
        contracts = chain.forward_moved(surface.day_gap + surface.lasting_gap(chain))
        tried, root = np.exp(surface.level) * np.array([1.1, 0.95])
        before = self._prices(contracts, phi, tried**2, chain.side)
        for _ in range(_SECANT_STEPS):
            prices = self._prices(contracts, phi, root**2, chain.side)
            change = prices - before
            share = float(change @ (quoted - prices) / (change @ change + 1e-30))
            tried, before, root = root, prices, np.clip(root + share * (root - tried), 0.01, 3)
        return root**2

    def _prices(
        self, contracts: Contracts, phi: dict[str, Tensor], v0: float, side: Side
    ) -> Tensor:
        phi = phi | {"v0": phi["v0"].new_tensor(v0)}
        calls = fourier_call(_HESTON.log_characteristic, contracts, phi, CHAIN)
        return calls + parity_gap(contracts, side)


@dataclass(frozen=True, kw_only=True)
class ImpliedDelta(Rule):
    share: float = 1.0

    prices = False

    @property
    def needs(self) -> Needs:
        return Needs(information="today", history_months=1)

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, snapshot: Snapshot | None = None
    ) -> Prediction:
        assert snapshot is not None and snapshot.mid is not None
        return Prediction(
            None, self.share * hull_white_terms(contracts, snapshot.mid, context.side)[0]
        )


@dataclass(frozen=True, kw_only=True)
class HullWhite(Rule):
    """delta + vega / (S sqrt(T)) (a + b delta + c delta^2), by least squares on hedging errors."""

    prices = False

    @property
    def needs(self) -> Needs:
        return Needs(information="today", history_months=HISTORY_MONTHS)

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        return [
            Fit({"coefficients": self._coefficients(history, context)}) for history in histories
        ]

    def _coefficients(self, history: History, context: Context) -> Tensor:
        quotes = history.quotes[np.isfinite(history.quotes.next_mid + history.quotes.next_spot)]
        delta, terms = hull_white_terms(contracts_of(quotes), prices_of(quotes), context.side)
        gains = scaled_gains(quotes)
        regressors = terms.numpy() * gains.index[:, None]
        return torch.from_numpy(np.linalg.lstsq(regressors, -gains.error(delta.numpy()))[0])

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, snapshot: Snapshot | None = None
    ) -> Prediction:
        assert snapshot is not None and snapshot.mid is not None
        delta, terms = hull_white_terms(contracts, snapshot.mid, context.side)
        corrected = delta + terms @ fit.tensors["coefficients"]
        return Prediction(None, bounded_delta(corrected.numpy(), context.side))
