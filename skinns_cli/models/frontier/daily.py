"""Today's prices from yesterday's surface and today's spot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from skinns_cli.market.quotes import Floats
from skinns_cli.market.thinning import day_rows
from skinns_cli.models.base import Context, Fit, History, Needs, Prediction, Snapshot
from skinns_cli.models.day_by_day import DayByDay
from skinns_cli.models.frontier.filter import grid
from skinns_cli.models.frontier.filter.cache import LOOKBACK_DAYS, SurfaceFilter
from skinns_cli.models.frontier.filter.chain import Chain
from skinns_cli.models.frontier.filter.day import Day
from skinns_cli.models.frontier.filter.surface import Surface
from skinns_cli.models.frontier.learner import HISTORY_MONTHS, Corrected, Design, DesignRows
from skinns_cli.pricing.contracts import Contracts

# These bring the network's inputs to order one.
_GAP_SCALE, _FLOATING_SCALE, _RESIDUAL_SCALE = 10, 20, 100
_FORWARD_RESIDUAL = 4  # daily deviations of the forward that count as one of log volatility
_PRIOR_DAYS = 10  # phi is drawn to zero as by this many days of data


@dataclass(frozen=True, kw_only=True)
class Daily(Corrected, DayByDay):
    """The theory: volatility answers the index's return, and reverts to its mean."""

    hedges = False
    infers_forward = True
    terms = (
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

    def ridge(self, history: History, units: Tensor) -> Tensor:
        return (_PRIOR_DAYS / torch.tensor(len(day_rows(history.quotes)))).expand_as(units)

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        samples = (
            SurfaceFilter.of(context).by_month(h, _day_rows, DesignRows.join) for h in histories
        )
        return self.trained(samples, histories, context.device)

    def on_day(
        self, fit: Fit, contracts: Contracts, context: Context, today: Snapshot
    ) -> Prediction:
        surface, chain = SurfaceFilter.of(context).latest(today, contracts)
        design, log_volatility, _ = _design(surface, chain, today.spot)
        move, direct = self.correction(fit, design)
        price = chain.greeks(log_volatility + move, surface.lasting_gap(chain)).price + direct
        return Prediction(torch.from_numpy(price).clamp(min=0), None)


def _day_rows(previous: Surface, _: Surface, day: Day) -> DesignRows:
    design, _volatility, price = _design(previous, day.chain, day.spot)
    rows = design.rows(1 / previous.deviation, day.prices - price)
    return rows.take(np.arange(0)) if previous.day is day else rows


def _design(surface: Surface, chain: Chain, spot: float) -> tuple[Design, Floats, Floats]:
    """The correction, and the sticky-strike log volatility and price that it applies to."""
    log_volatility = surface.sticky_strike(chain, spot)
    greeks = chain.greeks(log_volatility, surface.lasting_gap(chain))
    shock, gap = surface.shock(spot), surface.day_gap / surface.deviation
    distance, maturity = surface.distance(chain), grid.centred_maturity(chain.clock)
    loading, floating = grid.loading(chain.clock), surface.log_volatility(chain) - log_volatility
    expiry_volatility, expiry_forward = surface.expiry_residuals(chain)
    forward = greeks.delta * surface.deviation
    moves = {
        "drift": loading,
        "reversion": loading * surface.excess,
        "term_slope": loading * surface.slope,
        "floating_smile": floating,
        "shock": loading * shock,
        "shock_size": loading * np.hypot(1, shock),
        "shock_by_strike": loading * shock * distance,
        "shock_by_maturity": loading * shock * maturity,
        "shock_by_slope": loading * shock * surface.slope,
        "shock_by_response": loading * shock * surface.response,
        "shock_by_excess": loading * shock * surface.excess,
    }
    direct = {
        "forward": forward,
        "forward_shock": forward * shock,
        "forward_gap": forward * gap,
        "expiry_volatility": greeks.vega * expiry_volatility,
        "expiry_forward": greeks.delta * expiry_forward,
    }
    residual = expiry_volatility + expiry_forward / surface.deviation / _FORWARD_RESIDUAL
    recent = (_GAP_SCALE * gap, _FLOATING_SCALE * floating, _RESIDUAL_SCALE * residual)
    inputs = (distance, maturity, *surface.conditions, shock, *recent)
    return Design(inputs, greeks.vega, moves, direct), log_volatility, greeks.price
