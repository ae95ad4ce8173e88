"""Prices for two months from the training months alone, at the level where they ended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch

from skinns_cli.market.quotes import Floats
from skinns_cli.models.base import Context, Fit, History, Needs, Prediction, Snapshot
from skinns_cli.models.frontier import grid
from skinns_cli.models.frontier.chain import Chain, Greeks, bounded_delta
from skinns_cli.models.frontier.evidence import days_of
from skinns_cli.models.frontier.learner import Corrected, Design
from skinns_cli.models.frontier.surface import Surface, surfaces
from skinns_cli.pricing.contracts import Contracts

_MEMORY = 1 / 3  # the weight of a close against the next one's
_FLATTENING = 0.15  # the share of its gap to the longest maturity's volatility that each one closes


@dataclass(frozen=True, kw_only=True)
class Latest(Corrected):
    """The theory: each day has its own term structure, and all share a smile that it shapes."""

    version = 2
    weight_setting = "latest_knowledge_weight"
    terms: ClassVar[tuple[str, ...]] = (
        *("level", "skew", "curvature", "skew_by_maturity", "curvature_by_maturity"),
        *("skew_by_level", "forward", "forward_by_maturity"),
    )

    @property
    def needs(self) -> Needs:
        needs = super().needs
        return replace(needs, settings=(*needs.settings, "frontier.reversion", "frontier.drift"))

    def table(self, history: History, context: Context) -> Floats:
        closes = self._closes(history, context)
        curves = _curves(closes)
        mean = curves.mean(axis=0)
        tables = []
        for surface, curve in zip(closes, curves, strict=True):
            chain = surface.day.chain
            # Linearised at the day's own fit, where vega is nearest the truth.
            greeks = surface.greeks(chain)
            target = surface.day.prices - greeks.price + greeks.delta * surface.lasting_gap(chain)
            target += greeks.vega * (surface.log_volatility(chain) - _usual(chain, curve))
            tables.append(_design(chain, curve, mean, greeks).table(1 / surface.deviation, target))
        return np.concatenate(tables)

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        return [
            replace(
                fit,
                tensors=fit.tensors | {"curves": torch.from_numpy(self._outlook(history, context))},
            )
            for fit, history in zip(super().fit(histories, context), histories, strict=True)
        ]

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, snapshot: Snapshot | None = None
    ) -> Prediction:
        chain, (curve, mean) = Chain(contracts, context.side), fit.tensors["curves"].numpy()
        log_volatility, unmoved = _usual(chain, curve), np.zeros_like(chain.maturity)
        # With a delta of one, the direct terms come out as the change in the log forward.
        design = _design(chain, curve, mean, Greeks(unmoved, unmoved + 1, unmoved))
        move, gap = self.correction(fit, design)
        greeks = chain.greeks(log_volatility + move, unmoved + gap)
        price = torch.from_numpy(greeks.price).clamp(min=0)
        return Prediction(price, bounded_delta(greeks.delta, context.side))

    def _closes(self, history: History, context: Context) -> list[Surface]:
        return surfaces(days_of(history.quotes, history.series["vix"], context.side))

    def _outlook(self, history: History, context: Context) -> Floats:
        """[2, maturities]: the term structure expected in the test months, and the window's."""
        curves, settings = _curves(self._closes(history, context)), self.settings.frontier
        last = np.average(curves, axis=0, weights=_MEMORY ** np.arange(len(curves))[::-1])
        mean = curves.mean(axis=0)
        # A sloping term structure says where the market expects volatility to go.
        move = settings.reversion * (mean - last) + _FLATTENING * (last[-1] - last)
        return np.stack([last + move + settings.drift, mean])


def _curves(closes: Sequence[Surface]) -> Floats:
    return np.array([grid.term_structure(surface.state) for surface in closes])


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
    return Design([distance, maturity, 3 * level], greeks.vega, moves, direct)
