"""The filtered implied-volatility surface at one close."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skinns_cli.market.quotes import Floats
from skinns_cli.models.frontier.filter import grid
from skinns_cli.models.frontier.filter.chain import Chain, Greeks
from skinns_cli.models.frontier.filter.day import Day, quote_weights

_RESPONSE_PRIOR_DAYS = 10
_SHOCK_KNEE = 3  # daily deviations, beyond which a return is compressed
_CONDITION_SCALES = (5, 10, 100)  # bring the slope, the excess and the response to order one
_EXPIRY_VOLATILITY, _EXPIRY_FORWARD = 0.02, 5e-4  # usual sizes of an expiry's own log shifts


class Comoments(NamedTuple):
    """Decaying sums of the index's shock times each of these."""

    level: float = 0  # the unusual part of the day's change in `Surface.level`
    strike: float = 0  # the same at a fixed strike
    shock: float = 0


@dataclass(frozen=True, eq=False)
class Surface:
    day: Day  # the latest whose quotes had time value
    scale: float
    state: Floats
    covariance: Floats
    recent_level: float  # a running mean of `level`
    comoments: Comoments = field(default_factory=Comoments)
    vix_variance: float = 0  # of VIX's recent innovations, in excess of the expected one

    @cached_property
    def level(self) -> float:
        """Log volatility at the money, one month out."""
        return self._at_the_money[0]

    @property
    def slope(self) -> float:
        return self._at_the_money[1] - self.level

    @cached_property
    def _at_the_money(self) -> list[float]:
        weights = grid.maturity_weights(np.array([1, 9]) * grid.MONTH)
        return (weights @ grid.term_structure(self.state)).tolist()

    @property
    def deviation(self) -> float:
        """The standard deviation of the index's daily return."""
        return np.exp(self.level) / grid.ROOT_DAYS_A_YEAR

    @property
    def day_gap(self) -> float:
        """The part of ln(the quotes' forward / the index's) that is gone by the next day."""
        return self.state[grid.DAY_GAP] * self.scale / grid.ROOT_DAYS_A_YEAR

    @property
    def response(self) -> float:
        """How much more than usual `level` has lately moved with the index."""
        return self.comoments.level / (self.comoments.shock + _RESPONSE_PRIOR_DAYS)

    @property
    def strike_response(self) -> float:
        """The same for a fixed strike's volatility, which does not slide along the smile."""
        return self.comoments.strike / (self.comoments.shock + _RESPONSE_PRIOR_DAYS)

    @property
    def excess(self) -> float:
        return self.level - self.recent_level

    @property
    def conditions(self) -> Floats:
        """The state of the market as three inputs for a network."""
        return np.multiply(_CONDITION_SCALES, (self.slope, self.excess, self.response))

    def lasting_gap(self, chain: Chain) -> Floats:
        return self.state[grid.LASTING_GAP] + self.state[grid.CARRY_GAP] * chain.maturity

    def distance(self, chain: Chain, log_return: float = 0) -> Floats:
        """Where the chain's strikes lay before the index moved by `log_return`."""
        return grid.distance(chain.log_moneyness + log_return, chain.clock, self.scale)

    def log_volatility(self, chain: Chain, log_return: float = 0) -> Floats:
        return grid.interpolated(self.state, self.distance(chain, log_return), chain.clock)

    def log_return(self, spot: float) -> float:
        """The return to `spot` from the level of the index that this close's quotes imply."""
        return np.log(spot / self.day.spot) - self.day_gap

    def sticky_strike(self, chain: Chain, spot: float) -> Floats:
        """Log volatility at a later `spot`, if each strike keeps its own."""
        return self.log_volatility(chain, self.log_return(spot))

    def greeks(self, chain: Chain) -> Greeks:
        """The Black-Scholes values of contracts that are quoted at this close."""
        return chain.greeks(self.log_volatility(chain), self.lasting_gap(chain) + self.day_gap)

    def shock(self, spot: float) -> float:
        """The index's return since this close in daily deviations, compressed in the tails."""
        return _SHOCK_KNEE * np.arcsinh(np.log(spot / self.day.spot) / self.deviation / _SHOCK_KNEE)

    def expiry_residuals(self, chain: Chain) -> Floats:
        """[2, rows]: each expiry's residual at this close, in log volatility and log forward."""
        expiries, shifts = self._expiry_shifts
        place = expiries.searchsorted(chain.expiry).clip(max=len(expiries) - 1)
        return shifts[:, place] * (expiries[place] == chain.expiry)

    @cached_property
    def _expiry_shifts(self) -> tuple[np.ndarray, Floats]:
        greeks = self.greeks(self.day.chain)
        error = self.day.prices - greeks.price
        weights = quote_weights(greeks, error, self.scale)
        expiries, group = np.unique(self.day.chain.expiry, return_inverse=True)
        shifts = [
            np.bincount(group, weights * slope * error)
            / (np.bincount(group, weights * slope**2) + size**-2)
            for slope, size in ((greeks.vega, _EXPIRY_VOLATILITY), (greeks.delta, _EXPIRY_FORWARD))
        ]
        return expiries, np.array(shifts)
