"""What one day's quotes say of the state. It is worked out once, for all windows and models."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from skinns_cli.market.quotes import Floats, Quotes
from skinns_cli.market.thinning import day_rows, spread, thinned
from skinns_cli.models.base import DailySeries, Side, Snapshot, quoted_volatility
from skinns_cli.models.frontier import grid
from skinns_cli.models.frontier.chain import Chain, Greeks
from skinns_cli.pricing.contracts import Contracts

_DAYS_KEPT = 1500  # more than a block's histories and test months span
_NEWTON_STEPS = 3
_LONGEST_STEP = 0.5  # in log volatility
_VOLATILITY_RANGE = (0.01, 3.0)
_MOST_DEVIATIONS = 2.5  # further from the forward, a price says little of the level
_TAIL_WEIGHT = 6  # a quote this many variances off counts half, as under Student's t


class Evidence(NamedTuple):
    """A normal likelihood of the state, as J'WJ and J'Wy."""

    scale: float  # roughly the volatility at the money; distances are measured in it
    precision: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class Day:
    """The thinned quotes of one day. Equal days are one object, so that caches recognise them."""

    chain: Chain
    prices: Floats  # over spot
    spot: float
    vix: float  # NaN if there is none

    @cached_property
    def evidence(self) -> Evidence | None:
        """None if no quote says anything of volatility."""
        scale = self._scale()
        if scale is None:
            return None
        chain, usual = self.chain, grid.usual_state(scale)
        nodes = grid.node_weights(
            grid.distance(chain.log_moneyness, chain.clock, scale), chain.clock
        )
        gaps = np.zeros((len(nodes), grid.SIZE - grid.DAY_GAP))
        gaps[:, 0], gaps[:, 1], gaps[:, 2] = scale / grid.ROOT_DAYS_A_YEAR, 1, chain.maturity
        state = usual
        # Fitting prices, not implied volatilities, lets quotes that have none locate the forward.
        for _ in range(_NEWTON_STEPS):
            greeks = chain.greeks(nodes @ state[grid.NODES], gaps @ state[grid.DAY_GAP :])
            error = self.prices - greeks.price
            slopes = np.hstack([nodes * greeks.vega[:, None], gaps * greeks.delta[:, None]])
            weighted = slopes.T * quote_weights(greeks, error, scale)
            precision, information = weighted @ slopes, weighted @ (error + slopes @ state)
            best = np.linalg.solve(
                precision + grid.PRIOR_PRECISION, information + grid.PRIOR_PRECISION @ usual
            )
            state = state + (best - state) / max(np.abs(best - state).max() / _LONGEST_STEP, 1)
        return Evidence(scale, precision, information)

    def _scale(self) -> float | None:
        """A median of the implied volatilities, weighted towards the money."""
        chain = self.chain
        quoted = quoted_volatility(chain.contracts, torch.tensor(self.prices), chain.side).numpy()
        deviations = chain.log_moneyness / (quoted * np.sqrt(chain.maturity))
        usable = np.abs(deviations) < _MOST_DEVIATIONS
        if not usable.any():
            return None
        deviations = deviations[usable]
        levels = quoted[usable] * np.exp(-grid.usual_smile(np.arcsinh(deviations)))
        median = np.quantile(levels, 0.5, weights=np.exp(-(deviations**2)), method="inverted_cdf")
        return float(np.clip(median, *_VOLATILITY_RANGE))


def quote_weights(greeks: Greeks, error: Floats, scale: float) -> Floats:
    """Inverse variances. Spreads grow with volatility and delta, and outliers count less."""
    noise = (scale * (3e-4 + 1.5e-3 * np.abs(greeks.delta))) ** 2 + (0.012 * greeks.vega) ** 2
    return 1 / (noise + error**2 / _TAIL_WEIGHT)


def days_of(quotes: Quotes, vix: DailySeries, side: Side) -> list[Day]:
    """Their chains, joined, are the rows of `thinned(quotes)`."""
    quotes = thinned(quotes)
    columns = (quotes.strike / quotes.spot, quotes.maturity, quotes.rate, quotes.dividend_yield)
    table = np.column_stack([*columns, quotes.mid / quotes.spot])
    return [
        _day(table[rows], quotes.date[rows.start], quotes.spot[rows.start], vix, side)
        for rows in day_rows(quotes)
    ]


def past_days(snapshot: Snapshot, side: Side) -> list[Day]:
    kept = [day[spread(len(day))] for day in snapshot.past]
    return days_of(Quotes.join(kept), snapshot.series["vix"], side) if kept else []


def today(contracts: Contracts, prices: Tensor, snapshot: Snapshot, side: Side) -> Day:
    table = torch.stack([*contracts, prices], dim=1).numpy()
    return _day(
        table[spread(len(table))], snapshot.date, snapshot.spot, snapshot.series["vix"], side
    )


def _day(table: Floats, date: Any, spot: float, vix: DailySeries, side: Side) -> Day:
    place = vix.dates.searchsorted(date)
    is_quoted = place < len(vix.dates) and vix.dates[place] == date and vix.values[place] > 0
    return _shared_day(table.tobytes(), date, spot, vix.values[place] if is_quoted else None, side)


@lru_cache(maxsize=_DAYS_KEPT)
def _shared_day(table: bytes, date: Any, spot: float, vix: float | None, side: Side) -> Day:
    """Keyed by all that a day holds, so it cannot pass on what its caller was not given."""
    *fields, prices = np.frombuffer(table).reshape(-1, len(Contracts._fields) + 1).T.copy()
    chain = Chain(Contracts(*map(torch.from_numpy, fields)), side, date)
    return Day(chain, prices, spot, vix or np.nan)
