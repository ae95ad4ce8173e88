"""Prices for two months from the training months alone, at the level where they ended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from skinns_cli.market.quotes import Floats
from skinns_cli.models.base import Context, Fit, History, MarketDays, Needs, Prediction
from skinns_cli.models.frontier.filter import grid
from skinns_cli.models.frontier.filter.cache import SurfaceFilter
from skinns_cli.models.frontier.filter.chain import Chain, Greeks, bounded_delta
from skinns_cli.models.frontier.filter.surface import Surface
from skinns_cli.models.frontier.learner import Corrected, Design, DesignRows
from skinns_cli.pricing.contracts import Contracts

_DECAY = 1 / 3  # the weight of a close against the next one's
_FLATTENING = 0.15  # the share of its gap to the longest maturity's volatility that each one closes
_LEVEL_SCALE = 3  # brings that input of the network to order one
# Phi's prior standard deviations about zero. Quotes near the money alone cannot tell these terms
# apart, and without a prior they grow large and offset each other.
_PRIOR_DEVIATIONS = {
    "level": 0.05,
    "skew": 0.1,
    "curvature": 0.1,
    "skew_by_maturity": 0.05,
    "curvature_by_maturity": 0.05,
    "skew_by_level": 0.1,
    "forward": 1e-3,
    "forward_by_maturity": 4e-3,
}
_INDEPENDENT_ERRORS = 20  # what a window counts as, since its errors are alike from day to day


@dataclass(frozen=True, kw_only=True)
class Latest(Corrected):
    """The theory: each day has its own term structure, and all share a smile that it shapes."""

    version = 3
    infers_forward = True
    weight_setting = "latest_knowledge_weight"
    terms = tuple(_PRIOR_DEVIATIONS)

    @property
    def needs(self) -> Needs:
        needs = super().needs
        settings = (*needs.settings, "frontier.reversion", "frontier.drift")
        return replace(needs, settings=settings, several_days=True)

    def ridge(self, history: History, units: Tensor) -> Tensor:
        return (units / torch.tensor([*_PRIOR_DEVIATIONS.values()])).square() / _INDEPENDENT_ERRORS

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        surfaces = SurfaceFilter.of(context)
        closes = [[s for _, s in surfaces.closes(h, holds_gaps=True)] for h in histories]
        curves = [np.array([grid.term_structure(s.state) for s in window]) for window in closes]
        fits = self.trained(map(_rows, closes, curves), histories, context.device)
        return [
            replace(fit, tensors=fit.tensors | {"curves": torch.from_numpy(self._outlook(window))})
            for fit, window in zip(fits, curves, strict=True)
        ]

    @property
    def has_gamma(self) -> bool:
        """The price is Black-Scholes at a volatility that the network only nudges."""
        return True

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Prediction:
        chain, (curve, mean) = Chain(contracts, context.side), fit.tensors["curves"].numpy()
        log_volatility, unmoved = _usual(chain, curve), np.zeros_like(chain.maturity)
        # With a delta of one, the direct terms come out as the change in the log forward.
        design = _design(chain, curve, mean, Greeks(unmoved, unmoved + 1, unmoved))
        move, gap = self.correction(fit, design)
        greeks = chain.greeks(log_volatility + move, unmoved + gap)
        price = torch.from_numpy(greeks.price).clamp(min=0)
        return Prediction(price, bounded_delta(greeks.delta, context.side))

    def _outlook(self, curves: Floats) -> Floats:
        """[2, maturities]: the term structure expected in the test months, and the window's."""
        last = np.average(curves, axis=0, weights=_DECAY ** np.arange(len(curves))[::-1])
        mean, settings = curves.mean(axis=0), self.settings.frontier
        # A sloping term structure says where the market expects volatility to go.
        move = settings.reversion * (mean - last) + _FLATTENING * (last[-1] - last)
        return np.stack([last + move + settings.drift, mean])


def _rows(closes: Sequence[Surface], curves: Floats) -> DesignRows:
    """A window's training rows, given each close's term structure [days, maturities]."""
    mean, parts = curves.mean(axis=0), []
    for surface, curve in zip(closes, curves, strict=True):
        chain = surface.day.chain
        # The price is linearised at the day's own fit, where vega is nearest the truth.
        greeks = surface.greeks(chain)
        target = surface.day.prices - greeks.price + greeks.delta * surface.lasting_gap(chain)
        target += greeks.vega * (surface.log_volatility(chain) - _usual(chain, curve))
        parts.append(_design(chain, curve, mean, greeks).rows(1 / surface.deviation, target))
    return DesignRows.join(parts)


def _distance(chain: Chain, curve: Floats) -> Floats:
    return grid.distance(chain.log_moneyness, chain.clock, np.exp(curve.mean()))


def _usual(chain: Chain, curve: Floats) -> Floats:
    """Log volatility with this term structure and the usual smile."""
    return grid.maturity_weights(chain.clock) @ curve + grid.usual_smile(_distance(chain, curve))


def _design(chain: Chain, curve: Floats, mean: Floats, greeks: Greeks) -> Design:
    distance, maturity = _distance(chain, curve), grid.centred_maturity(chain.clock)
    level, bend = float((curve - mean).mean()), np.hypot(1, distance) - 1
    moves = {
        "level": 1.0,
        "skew": distance,
        "curvature": bend,
        "skew_by_maturity": distance * maturity,
        "curvature_by_maturity": bend * maturity,
        "skew_by_level": distance * level,
    }
    direct = {"forward": greeks.delta, "forward_by_maturity": greeks.delta * chain.maturity}
    return Design([distance, maturity, _LEVEL_SCALE * level], greeks.vega, moves, direct)
