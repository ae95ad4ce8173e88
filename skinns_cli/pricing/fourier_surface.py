"""Prices and sensitivities of a large book under one set of parameters, from one table.

Lewis's integral is tabulated on a grid in log maturity and in scaled distance from the forward.
Each contract reads a 6 x 6 patch of it. The patch's polynomial also gives delta, gamma and theta,
so the cost of a contract does not depend on how many maturities are distinct.
"""

import math

import torch
from torch import Tensor

from skinns_cli.estimation.parameters import Phi
from skinns_cli.pricing.black_scholes import (
    black_scholes_call,
    black_scholes_delta,
    black_scholes_vega,
)
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.fourier import (
    LogCharacteristic,
    cheapest_rule,
    fourier_call,
    integral_mesh,
    probes,
)
from skinns_cli.pricing.greeks import Sensitivities, theta_with_carry
from skinns_cli.pricing.interpolation import (
    POINTS_AT_ONCE,
    STENCIL,
    grid_around,
    interpolated,
    stencil,
)
from skinns_cli.pricing.quadrature import Rule, quadrature

_STEP = 0.1  # in log maturity
_TOLERANCE = 1e-7  # of spot


def fourier_sensitivities(
    log_characteristic: LogCharacteristic, contracts: Contracts, phi: Phi
) -> Sensitivities | None:
    """Those of flat calls that have not expired, or None if the table cannot follow the model.

    That happens when the characteristic function has a kink or a step in maturity.
    """
    scalars = {name: value.detach().reshape(()) for name, value in phi.items()}
    rule = cheapest_rule(log_characteristic, contracts.maturity, scalars)
    table = _IntegralTable(log_characteristic, scalars, rule, contracts.maturity)
    exact = fourier_call(log_characteristic, table.midpoints, scalars, rule)
    if not (table.at(table.midpoints)[0] - exact).abs().max() <= _TOLERANCE:
        return None
    return Sensitivities(*torch.cat([table.at(p) for p in contracts.split(POINTS_AT_ONCE)], dim=1))


class _IntegralTable:
    def __init__(
        self, log_characteristic: LogCharacteristic, phi: Phi, rule: Rule, maturity: Tensor
    ) -> None:
        # The grid's maturities are fixed, so a price does not depend on the book's other rows.
        rows = grid_around(maturity.log() / _STEP)
        self._first_row = int(rows[0])
        self._mesh, volatility, centre = integral_mesh(
            log_characteristic, (rows * _STEP).exp()[:, None], phi, rule
        )
        self._references = torch.cat([volatility, centre], dim=1).T.contiguous()
        self._tables = quadrature(rule, maturity.device, maturity.dtype)
        between = ((rows[STENCIL // 2 : -STENCIL // 2 - 1] + 0.5) * _STEP).exp()
        self.midpoints = Contracts(
            *(f.flatten() for f in torch.broadcast_tensors(*probes(between)))
        )

    def at(self, contracts: Contracts) -> Tensor:
        """[4, contracts]: the fields of `Sensitivities`."""
        maturity, log_moneyness = contracts.maturity, contracts.log_moneyness()
        rows = stencil(maturity.log() / _STEP, self._first_row, 1)
        rows.weights[1] /= _STEP * maturity
        (volatility, centre), (volatility_slope, centre_slope) = (
            (self._references[:, rows.indices] * weights).sum(1) for weights in rows.weights
        )
        root = maturity.sqrt()
        distance = (log_moneyness - centre) / root
        position, stretch, bend = self._tables.position_and_slopes(distance)
        columns = stencil(position, -(self._mesh.shape[1] // 2), 2)
        integral, first, second, ageing = interpolated(self._mesh, rows, columns)
        slope, curvature = first * stretch, second * stretch**2 + first * bend
        drift = -centre_slope / root - distance / (2 * maturity)

        factor = contracts.discounted_spot() * (log_moneyness / 2).exp() / math.pi
        vega = black_scholes_vega(contracts, volatility)
        price = black_scholes_call(contracts, volatility) + factor * integral
        delta = black_scholes_delta(contracts, volatility) + factor * (integral / 2 - slope / root)
        gamma = vega / (volatility * maturity) + factor * (curvature / maturity - integral / 4)
        growth = vega * (volatility / (2 * maturity) + volatility_slope)
        growth += factor * (ageing + slope * drift)

        floor = contracts.forward_value().clamp(min=0)
        is_above = price >= floor
        delta = delta.where(is_above, contracts.discounted_spot() * (floor > 0))
        price = price.maximum(floor)
        theta = theta_with_carry(contracts, price, delta, growth * is_above)
        return torch.stack([price, delta, gamma * is_above, theta])
