"""The delta with the least squared hedging error, learned on that error."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.models.base import Fit, History, Information, Known, Prediction
from skinns_cli.models.frontier import grid
from skinns_cli.models.frontier.chain import Chain, Greeks, bounded_delta, thinned
from skinns_cli.models.frontier.evidence import Day, days_of, past_days, today
from skinns_cli.models.frontier.learner import HISTORY_MONTHS, Corrected, Design, history_table
from skinns_cli.models.frontier.surface import LOOKBACK_DAYS, Surface, latest_surface
from skinns_cli.models.hedging import scaled_gains
from skinns_cli.pricing.contracts import Contracts


@dataclass(frozen=True, kw_only=True)
class Hedge(Corrected):
    """The theory: minimum-variance delta = delta + vega x the response of volatility to spot."""

    information: Information = "today"
    history_months: int | None = HISTORY_MONTHS
    lookback_days: int = LOOKBACK_DAYS
    prices: bool = False

    prior_days: ClassVar[float] = 15
    terms: ClassVar[tuple[str, ...]] = (
        *("response", "by_strike", "by_strike_squared", "by_maturity"),
        *("by_smile_slope", "by_term_slope", "by_recent_response", "delta"),
    )

    def table(self, history: History) -> Floats:
        table = history_table(days_of(history.quotes, history.vix, self.side), _day_table)
        gains = scaled_gains(thinned(history.quotes))
        hedged = np.isfinite(gains.option + gains.index)
        table, index, option = table[hedged], gains.index[hedged], gains.option[hedged]
        # Each term of delta earns the index's gain; the target is what Black-Scholes leaves over.
        table, weight = table[:, :-1], table[:, -1]
        table[:, -len(self.terms) - 2 :] *= index[:, None]
        table[:, -1] = weight * option - table[:, -1]
        return table

    def predict(self, fit: Fit, contracts: Contracts, known: Known | None) -> Prediction:
        assert known is not None and known.mid is not None
        days = (*past_days(known, self.side), today(contracts, known.mid, known, self.side))
        surface, chain = latest_surface(days), Chain(contracts, self.side, known.date)
        greeks = surface.greeks(chain)
        design = _design(surface, chain, greeks)
        move, direct = self.correction(fit, design)
        delta = greeks.delta + design.exposure * move + direct
        return Prediction(None, bounded_delta(delta, self.side))


def _day_table(_: Surface, surface: Surface, day: Day) -> Floats:
    """Rows that lack tomorrow's gains: the target's place holds delta, and the weight follows."""
    greeks, weight = surface.greeks(day.chain), surface.deviation**-0.5
    table = _design(surface, day.chain, greeks).table(weight, greeks.delta)
    return np.column_stack([table, np.full(len(table), weight, table.dtype)])


def _design(surface: Surface, chain: Chain, greeks: Greeks) -> Design:
    """The move is that of log volatility for a return of one daily deviation."""
    distance, maturity = surface.distance(chain), grid.centred_maturity(chain.clock)
    loading, step = grid.loading(chain.clock), surface.deviation
    smile_slope = (surface.log_volatility(chain, step) - surface.log_volatility(chain, -step)) / 2
    moves = {
        "response": loading,
        "by_strike": loading * distance,
        "by_strike_squared": loading * distance**2,
        "by_maturity": loading * maturity,
        "by_smile_slope": smile_slope,
        "by_term_slope": loading * surface.slope,
        "by_recent_response": loading * surface.response,
    }
    inputs = (distance, maturity, *surface.conditions, 20 * smile_slope)
    return Design(inputs, greeks.vega / step, moves, {"delta": greeks.delta})
