"""The delta with the least squared hedging error, learned on that error."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from skinns_cli.market.quotes import Floats
from skinns_cli.market.thinning import thinned
from skinns_cli.models.base import Context, Fit, History, Needs, Prediction, Snapshot
from skinns_cli.models.frontier import grid
from skinns_cli.models.frontier.chain import Chain, Greeks, bounded_delta, hull_white_terms
from skinns_cli.models.frontier.evidence import Day, days_of, past_days, today
from skinns_cli.models.frontier.learner import HISTORY_MONTHS, Corrected, Design, history_table
from skinns_cli.models.frontier.surface import LOOKBACK_DAYS, Surface, latest_surface
from skinns_cli.models.hedging import scaled_gains
from skinns_cli.pricing.contracts import Contracts


@dataclass(frozen=True, kw_only=True)
class Hedge(Corrected):
    """The theory is Hull and White's: delta + vega / (S sqrt(T)) (a + b delta + c delta^2).

    Their terms give volatility's average response to the index. The response drifts within weeks,
    so its recent departure from the usual is added.
    """

    prices = False
    version = 2
    terms: ClassVar[tuple[str, ...]] = ("a", "b", "c")

    @property
    def needs(self) -> Needs:
        return replace(
            super().needs,
            information="today",
            history_months=HISTORY_MONTHS,
            lookback_days=LOOKBACK_DAYS,
        )

    def table(self, history: History, context: Context) -> Floats:
        table = history_table(
            days_of(history.quotes, history.series["vix"], context.side), _day_table
        )
        gains = scaled_gains(thinned(history.quotes))
        hedged = np.isfinite(gains.option + gains.index)
        table, index, option = table[hedged], gains.index[hedged], gains.option[hedged]
        # Each term of delta earns the index's gain; the target is what Black-Scholes leaves over.
        table[:, -len(self.terms) - 2 :] *= index[:, None]
        table[:, -1] = option - table[:, -1]
        return table

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, snapshot: Snapshot | None = None
    ) -> Prediction:
        assert snapshot is not None and snapshot.mid is not None
        days = (
            *past_days(snapshot, context.side),
            today(contracts, snapshot.mid, snapshot, context.side),
        )
        surface, chain = latest_surface(days), Chain(contracts, context.side, snapshot.date)
        greeks = surface.greeks(chain)
        design = _design(surface, chain, greeks, snapshot.mid)
        move, direct = self.correction(fit, design)
        delta = greeks.delta + design.exposure * move + direct
        delta += _recent_response(surface, chain, greeks)
        return Prediction(None, bounded_delta(delta, context.side))


def _day_table(_: Surface, surface: Surface, day: Day) -> Floats:
    """Rows that lack tomorrow's gains: the target's place holds the delta to be corrected."""
    greeks = surface.greeks(day.chain)
    design = _design(surface, day.chain, greeks, torch.as_tensor(day.prices))
    return design.table(1, greeks.delta + _recent_response(surface, day.chain, greeks))


def _recent_response(surface: Surface, chain: Chain, greeks: Greeks) -> Floats:
    """What it adds to delta. It is a forecast already, so a fitted weight would only add noise."""
    return greeks.vega * grid.loading(chain.clock) * surface.strike_response / surface.deviation


def _design(surface: Surface, chain: Chain, greeks: Greeks, prices: Tensor) -> Design:
    """The network's move is that of log volatility for a return of one daily deviation.

    The rest of the market's state reaches only the network, which the knowledge loss restrains:
    how it bears on the hedge in calm years need not hold in a crash.
    """
    step = surface.deviation
    smile_slope = (surface.log_volatility(chain, step) - surface.log_volatility(chain, -step)) / 2
    place = (surface.distance(chain), grid.centred_maturity(chain.clock))
    terms = hull_white_terms(chain.contracts, prices, chain.side)[1].numpy().T
    direct = dict(zip(Hedge.terms, terms, strict=True))
    return Design((*place, *surface.conditions, 20 * smile_slope), greeks.vega / step, {}, direct)
