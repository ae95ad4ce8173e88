"""The filter's observations: one day's quotes and VIX, linearised in the state."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats
from skinns_cli.models.base import quoted_volatility
from skinns_cli.models.frontier.filter import grid
from skinns_cli.models.frontier.filter.chain import Chain, Greeks, variance_years

_NEWTON_STEPS = 3
_LONGEST_STEP = 0.5  # in log volatility
_VOLATILITY_RANGE = (0.01, 3.0)
_MOST_DEVIATIONS = 2.5  # further from the forward, a price says little of the level
_TAIL_WEIGHT = 6  # a quote this many variances off counts half, as under Student's t
# A price's noise: a floor and a part for each unit of delta, both times volatility, and a part
# in log volatility.
_NOISE_FLOOR, _DELTA_NOISE, _VOLATILITY_NOISE = 3e-4, 1.5e-3, 0.012
_VIX_DAYS, _VIX_DISTANCE = 30, -0.4  # the point of the surface that VIX is compared with


class Likelihood(NamedTuple):
    """A normal likelihood of the state, as J'WJ and J'Wy."""

    scale: float  # roughly the volatility at the money; distances are measured in it
    precision: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class Day:
    """The thinned quotes of one day. It computes its observations once, for all windows."""

    chain: Chain
    prices: Floats  # over spot
    spot: float
    vix: float  # NaN if there is none
    _weights: dict[float, Floats] = field(default_factory=dict)  # by strike

    @cached_property
    def likelihood(self) -> Likelihood | None:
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
        return Likelihood(scale, precision, information)

    @cached_property
    def vix_observation(self) -> tuple[Floats, float]:
        """The weights on the state that give log VIX, and its value in business time."""
        years = float(variance_years(self.chain.date, self.chain.date + _VIX_DAYS))
        weights = np.zeros(grid.SIZE)
        weights[grid.NODES] = grid.node_weights(np.array([_VIX_DISTANCE]), np.array([years]))[0]
        weights[grid.VIX_GAP] = 1
        return weights, np.log(self.vix / 100 * np.sqrt(_VIX_DAYS / DAYS_A_YEAR / years))

    def one_month_weights(self, strike: float) -> Floats:
        """The weights on the nodes that give one-month log volatility at a strike in points."""
        if strike not in self._weights:
            assert self.likelihood is not None
            years = np.array([grid.MONTH])
            distance = grid.distance(np.log([strike / self.spot]), years, self.likelihood.scale)
            self._weights[strike] = grid.node_weights(distance, years)[0]
        return self._weights[strike]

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
    spread = scale * (_NOISE_FLOOR + _DELTA_NOISE * np.abs(greeks.delta))
    noise = spread**2 + (_VOLATILITY_NOISE * greeks.vega) ** 2
    return 1 / (noise + error**2 / _TAIL_WEIGHT)
