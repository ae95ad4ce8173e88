"""Today's prices from yesterday's surface and today's spot."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from skinns_cli.common.errors import UserError
from skinns_cli.market.quotes import Floats
from skinns_cli.models.base import (
    Context,
    Fit,
    History,
    Needs,
    Prediction,
    Side,
    Snapshot,
)
from skinns_cli.models.frontier import grid
from skinns_cli.models.frontier.chain import Chain, Greeks
from skinns_cli.models.frontier.evidence import Day, days_of, past_days
from skinns_cli.models.frontier.learner import HISTORY_MONTHS, Corrected, Design, history_table
from skinns_cli.models.frontier.surface import LOOKBACK_DAYS, Surface, latest_surface
from skinns_cli.pricing.contracts import Contracts


class Carried(NamedTuple):
    """Today's contracts on an earlier close's surface, where each strike keeps its volatility."""

    surface: Surface
    chain: Chain
    spot: float
    log_volatility: Floats

    def greeks(self, move: Floats | float = 0) -> Greeks:
        return self.chain.greeks(self.log_volatility + move, self.surface.lasting_gap(self.chain))


def carried(surface: Surface, chain: Chain, spot: float) -> Carried:
    log_return = np.log(spot / surface.day.spot) - surface.day_gap
    return Carried(surface, chain, spot, surface.log_volatility(chain, log_return))


def carried_to_today(contracts: Contracts, snapshot: Snapshot | None, side: Side) -> Carried:
    assert snapshot is not None
    if not snapshot.past:
        raise UserError(
            f"date is {snapshot.date}, and the panel has no earlier day to take a surface from. "
            "Give a later date."
        )
    surface = latest_surface(tuple(past_days(snapshot, side)))
    return carried(surface, Chain(contracts, side, snapshot.date), snapshot.spot)


@dataclass(frozen=True, kw_only=True)
class Daily(Corrected):
    """The theory: volatility answers the index's return, and reverts to its mean."""

    hedges = False
    prior_days: ClassVar[float] = 10
    terms: ClassVar[tuple[str, ...]] = (
        *("drift", "reversion", "term_slope", "floating_smile", "shock", "shock_size"),
        *("shock_by_strike", "shock_by_maturity", "shock_by_slope", "shock_by_response"),
        *("shock_by_excess", "forward", "forward_shock", "forward_gap"),
        *("expiry_volatility", "expiry_forward"),
    )

    @property
    def needs(self) -> Needs:
        return replace(
            super().needs,
            information="previous_close",
            history_months=HISTORY_MONTHS,
            lookback_days=LOOKBACK_DAYS,
        )

    def table(self, history: History, context: Context) -> Floats:
        return history_table(
            days_of(history.quotes, history.series["vix"], context.side), _day_table
        )

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, snapshot: Snapshot | None = None
    ) -> Prediction:
        start = carried_to_today(contracts, snapshot, context.side)
        move, direct = self.correction(fit, _design(start, start.greeks()))
        return Prediction(torch.from_numpy(start.greeks(move).price + direct).clamp(min=0), None)


def _day_table(previous: Surface, _: Surface, day: Day) -> Floats:
    start = carried(previous, day.chain, day.spot)
    greeks = start.greeks()
    table = _design(start, greeks).table(1 / previous.deviation, day.prices - greeks.price)
    return table[:0] if previous.day is day else table


def _design(start: Carried, greeks: Greeks) -> Design:
    surface, chain = start.surface, start.chain
    shock, gap = surface.shock(start.spot), surface.day_gap / surface.deviation
    distance, maturity = surface.distance(chain), grid.centred_maturity(chain.clock)
    loading, excess = grid.loading(chain.clock), surface.level - surface.recent_level
    floating = surface.log_volatility(chain) - start.log_volatility
    expiry_volatility, expiry_forward = surface.expiry_residuals(chain)
    forward = greeks.delta * surface.deviation
    moves = {
        "drift": loading,
        "reversion": loading * excess,
        "term_slope": loading * surface.slope,
        "floating_smile": floating,
        "shock": loading * shock,
        "shock_size": loading * np.hypot(1, shock),
        "shock_by_strike": loading * shock * distance,
        "shock_by_maturity": loading * shock * maturity,
        "shock_by_slope": loading * shock * surface.slope,
        "shock_by_response": loading * shock * surface.response,
        "shock_by_excess": loading * shock * excess,
    }
    direct = {
        "forward": forward,
        "forward_shock": forward * shock,
        "forward_gap": forward * gap,
        "expiry_volatility": greeks.vega * expiry_volatility,
        "expiry_forward": greeks.delta * expiry_forward,
    }
    residual = 100 * (expiry_volatility + expiry_forward / surface.deviation / 4)
    inputs = (distance, maturity, *surface.conditions, shock, 10 * gap, 20 * floating, residual)
    return Design(inputs, greeks.vega, moves, direct)
