"""Price, delta, gamma and theta of either side, from a model that was fitted to one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from skinns_cli.models.base import Context, Fit, MarketDays, Model, parity_gap, row_parts
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import theta_with_carry
from skinns_cli.pricing.table import Grid, Places, tabulated

ROUNDING = 1e-6  # of spot: what a float32 network's price may be off by

_SPOT_STEP = 0.002  # of spot, for each root year to expiry
_LEAST_SPOT_STEP = 2e-4  # below it, float32 deltas differ by rounding alone
_WIDE_SPOT_STEP = 0.03  # likewise; it averages over the kinks of a small ReLU correction
_DAYS_SPOT_STEP = 2e-3  # one for all of a day's contracts, since they share the day's spot
_MATURITY_STEP, _SHORT_MATURITY_STEP = 0.01, 1e-5  # of the maturity
_GRID = Grid(0.1, 0.04, price_tolerance=1e-7, delta_tolerance=5e-5)
_DEEPEST = {"call": 1e-4, "put": 200.0}  # strikes over spot at which an option is a forward


@dataclass(frozen=True)
class Valuation:
    """Each method returns [4, contracts]: price over spot, delta, gamma and theta, or NaN.

    A model that reads earlier days' quotes has no theta here: it counts time in whole days. Only
    one that `is_surface` may be given several days at once.
    """

    model: Model
    fit: Fit
    context: Context

    def of(self, contracts: Contracts, is_put: Tensor, days: MarketDays = ()) -> Tensor:
        """For each contract's own side."""
        return self.for_sides(self.fitted_side(contracts, days), contracts, is_put, days)

    def for_sides(
        self, values: Tensor, contracts: Contracts, is_put: Tensor, days: MarketDays = ()
    ) -> Tensor:
        """The fitted side's `values`, turned by put-call parity into each contract's own side's."""
        is_other = is_put != (self.context.side == "put")
        if not is_other.any():
            return values
        forward = self._forward(contracts, is_other, days)
        values = values + forward * self.forwards_held(is_put)
        # The paper's networks may break the bound, and that is shown. Rounding is not.
        is_zero = is_other & (values[0] < 0) & (self.model.infers_forward | (values[0] > -ROUNDING))
        return values.where(~is_zero | values.isnan(), 0)

    def forwards_held(self, is_put: Tensor) -> Tensor:
        """How many forwards turn the fitted side into each one: a call is a put plus a forward."""
        return float(self.context.side == "put") - is_put.double()

    def _forward(self, contracts: Contracts, rows: Tensor, days: MarketDays) -> Tensor:
        """A long forward at each strike. In `rows` it is the model's own, if it has one."""
        forward = _long_forward(contracts)
        if self.model.infers_forward:
            deep = contracts.at(rows)
            deepest = torch.full_like(deep.moneyness, _DEEPEST[self.context.side])
            deep = deep._replace(moneyness=deepest)
            sign = 1 if self.context.side == "call" else -1
            excess = sign * self.fitted_side(deep, days)
            forward[:, rows] += excess - _long_forward(deep)
        return forward

    def fitted_side(self, contracts: Contracts, days: MarketDays) -> Tensor:
        """As if every contract were of the side that was fitted."""

        def forwards(points: Contracts) -> Tensor | float:
            return _long_forward(points) if self.context.side == "put" else 0

        def calls(points: Contracts) -> Tensor:
            return self._by_differences(points, days) + forwards(points)

        places = Places(contracts, _GRID._replace(least_price=self.model.least_price))
        if self.model.is_surface and len(days) <= 1 and (table := tabulated(calls, [places])):
            return table.at(places) - forwards(contracts)
        return self._by_differences(contracts, days)

    def _by_differences(self, contracts: Contracts, days: MarketDays) -> Tensor:
        # A model that reads the day's market from its contracts must be given them all at once.
        is_chain = any(today.mid is not None for _, today in days)
        parts = [slice(None)] if is_chain or len(days) > 1 else row_parts(contracts)
        return torch.cat([self._part(contracts.at(rows), days) for rows in parts], dim=1)

    def _part(self, contracts: Contracts, days: MarketDays) -> Tensor:
        price, delta = self._predicted(contracts, days)
        gamma = theta = torch.full_like(price, torch.nan)
        if self.model.has_gamma:
            gamma = self._gamma(contracts, days, price)
        if self.model.prices and not self.model.needs.lookback_days:
            theta = self._theta(contracts, days, price)
        return torch.stack([price, delta, gamma, theta])

    def _theta(self, contracts: Contracts, days: MarketDays, price: Tensor) -> Tensor:
        def moved(share: float) -> Contracts:
            return contracts._replace(maturity=contracts.maturity * (1 + share))

        # A day's surface is exact enough for a short step one way, which saves a pass.
        if days and self.model.is_surface:
            sooner = self._prices(moved(-_SHORT_MATURITY_STEP), days)
            return (sooner - price) / (_SHORT_MATURITY_STEP * contracts.maturity)
        both = _joined(moved(-_MATURITY_STEP), moved(_MATURITY_STEP))
        sooner, later = self._prices(both, days).view(2, -1)
        return (sooner - later) / (2 * _MATURITY_STEP * contracts.maturity)

    def _gamma(self, contracts: Contracts, days: MarketDays, price: Tensor) -> Tensor:
        step: Tensor | float = _DAYS_SPOT_STEP
        if not days:
            width = _WIDE_SPOT_STEP if self.model.infers_forward else _SPOT_STEP
            step = (width * contracts.maturity.sqrt()).clamp(min=_LEAST_SPOT_STEP)
        factors = (1 + step, 1 - step)
        moved = [contracts._replace(moneyness=contracts.moneyness / factor) for factor in factors]

        def at_each_spot(
            value: Callable[[Contracts, MarketDays], Tensor],
        ) -> Iterable[Tensor]:
            if not days:
                return value(_joined(*moved), ()).view(2, -1)
            markets = (
                [(rows, replace(today, spot=today.spot * float(factor))) for rows, today in days]
                for factor in factors
            )
            return map(value, moved, markets)

        # Such a model's delta is a hedge for the next move, or is itself a difference of prices.
        has_own_delta = self.model.infers_forward or "closes" in self.model.needs.series
        if has_own_delta or not self.model.is_differentiable:
            up, down = at_each_spot(self._prices)
            return (up * (1 + step) - 2 * price + down * (1 - step)) / step**2
        up, down = at_each_spot(lambda *market: self._predicted(*market)[1])
        return (up - down) / (2 * step)

    def _prices(self, contracts: Contracts, days: MarketDays) -> Tensor:
        calls = self.model.calls(self.fit, contracts, self.context, days)
        return calls.detach() + parity_gap(contracts, self.context.side)

    def _predicted(self, contracts: Contracts, days: MarketDays) -> list[Tensor]:
        return [
            torch.full_like(contracts.moneyness, torch.nan) if part is None else part.detach()
            for part in self.model.predict(self.fit, contracts, self.context, days)
        ]


def _long_forward(contracts: Contracts) -> Tensor:
    """The values of a long forward at each strike, which is the call less the put."""
    price, delta = contracts.forward_value(), contracts.discounted_spot()
    zero = torch.zeros_like(price)
    return torch.stack([price, delta, zero, theta_with_carry(contracts, price, delta, zero)])


def _joined(*parts: Contracts) -> Contracts:
    return Contracts(*map(torch.cat, zip(*parts, strict=True)))
