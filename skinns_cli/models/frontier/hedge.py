"""The delta with the least squared hedging error, learned on that error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from skinns_cli.market.quotes import Floats
from skinns_cli.market.thinning import thinned
from skinns_cli.models.base import Context, Fit, History, Needs, Prediction, Snapshot
from skinns_cli.models.day_by_day import DayByDay
from skinns_cli.models.frontier.filter import grid
from skinns_cli.models.frontier.filter.cache import LOOKBACK_DAYS, SurfaceFilter
from skinns_cli.models.frontier.filter.chain import Chain, Greeks, bounded_delta, hull_white_terms
from skinns_cli.models.frontier.filter.day import Day
from skinns_cli.models.frontier.filter.surface import Surface
from skinns_cli.models.frontier.learner import HISTORY_MONTHS, Corrected, Design, DesignRows
from skinns_cli.models.hedging import scaled_gains
from skinns_cli.pricing.contracts import Contracts

_SMILE_SLOPE_SCALE = 20  # brings that input of the network to order one


@dataclass(frozen=True, kw_only=True)
class Hedge(Corrected, DayByDay):
    """The theory is Hull and White's: delta + vega / (S sqrt(T)) (a + b delta + c delta^2).

    Their terms give volatility's average response to the index. The response drifts within weeks,
    so its recent departure from the usual is added.
    """

    prices = False
    version = 2
    first_readable_version = 2
    terms = ("a", "b", "c")

    @property
    def needs(self) -> Needs:
        return replace(
            super().needs,
            information="today",
            history_months=HISTORY_MONTHS,
            lookback_days=LOOKBACK_DAYS,
        )

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        return self.trained((_gain_rows(h, context) for h in histories), histories, context.device)

    def on_day(
        self, fit: Fit, contracts: Contracts, context: Context, today: Snapshot
    ) -> Prediction:
        assert today.mid is not None
        surface, chain = SurfaceFilter.of(context).latest(today, contracts)
        greeks = surface.greeks(chain)
        design = _design(surface, chain, greeks, today.mid)
        move, direct = self.correction(fit, design)
        delta = greeks.delta + design.exposure * move + direct
        delta += _recent_response(surface, chain, greeks)
        return Prediction(None, bounded_delta(delta, context.side))


def _gain_rows(history: History, context: Context) -> DesignRows:
    """Each term of delta times the index's gain, against the hedging error that is left over."""
    gains = scaled_gains(thinned(history.quotes))
    hedged = np.flatnonzero(np.isfinite(gains.option + gains.index))
    rows = SurfaceFilter.of(context).by_month(history, _delta_rows, DesignRows.join).take(hedged)
    for field in (rows.exposure, rows.terms, rows.target):
        field *= gains.index[hedged, None]
    rows.target[:] = gains.option[hedged, None] - rows.target
    return rows


def _delta_rows(_: Surface, surface: Surface, day: Day) -> DesignRows:
    """Rows in units of delta, whose target is the delta before the learned correction."""
    greeks = surface.greeks(day.chain)
    design = _design(surface, day.chain, greeks, torch.as_tensor(day.prices))
    return design.rows(1, greeks.delta + _recent_response(surface, day.chain, greeks))


def _recent_response(surface: Surface, chain: Chain, greeks: Greeks) -> Floats:
    """The change in delta [rows] from volatility's recent response to the index, beyond the usual.

    It is already a forecast, so it gets no fitted weight, which would only add noise.
    """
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
    return Design(
        (*place, *surface.conditions, _SMILE_SLOPE_SCALE * smile_slope),
        greeks.vega / step,
        {},
        direct,
    )
