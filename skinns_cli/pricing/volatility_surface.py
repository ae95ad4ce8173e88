"""Prices and sensitivities of a large book on a smooth volatility surface, from one table."""

from collections.abc import Callable

import torch
from torch import Tensor

from skinns_cli.pricing.black_scholes import (
    black_scholes_delta,
    black_scholes_vega,
    floored_call,
)
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import Sensitivities, theta_with_carry
from skinns_cli.pricing.interpolation import POINTS_AT_ONCE, grid_around, interpolated, stencil

_MATURITY_STEP = 0.1  # in log maturity
_KNEE, _DISTANCE_STEP = 0.05, 0.03  # the columns are even in asinh(ln(K/F) / (knee sqrt(T)))


def surface_sensitivities(
    volatility_of: Callable[[Contracts], Tensor], contracts: Contracts
) -> Sensitivities:
    """Those of flat calls that have not expired, priced by Black-Scholes at `volatility_of` them.

    That function takes flat contracts too. It must be smooth, and depend on the rate and the yield
    only through the forward.
    """
    rows, columns = map(grid_around, _positions(contracts))
    maturity, distance = torch.cartesian_prod(
        (rows * _MATURITY_STEP).exp(), _KNEE * (columns * _DISTANCE_STEP).sinh()
    ).T
    zero = torch.zeros_like(maturity)
    # A carry in place of a strike, which would overflow in the grid's far corners.
    grid = Contracts(zero + 1, maturity, zero, distance / maturity.sqrt())
    table = volatility_of(grid).log().view(len(rows), len(columns))
    corner, parts = (int(rows[0]), int(columns[0])), contracts.split(POINTS_AT_ONCE)
    return Sensitivities(*torch.cat([_read(table, corner, part) for part in parts], dim=1))


def _positions(contracts: Contracts) -> tuple[Tensor, Tensor]:
    distance = contracts.log_moneyness() * contracts.maturity.rsqrt()
    return contracts.maturity.log() / _MATURITY_STEP, (distance / _KNEE).asinh() / _DISTANCE_STEP


def _read(table: Tensor, corner: tuple[int, int], contracts: Contracts) -> Tensor:
    maturity, k = contracts.maturity, contracts.log_moneyness()
    row, column = _positions(contracts)
    level, first, second, by_row = interpolated(
        table, stencil(row, corner[0], 1), stencil(column, corner[1], 2)
    )
    # The derivatives of log volatility in k and in maturity.
    square = k * k + _KNEE**2 * maturity
    stretch = square.rsqrt() / _DISTANCE_STEP
    skew = first * stretch
    bend = second * stretch**2 - skew * k / square
    ageing = (by_row / _MATURITY_STEP - skew * k / 2) / maturity

    volatility = level.exp()
    deviation = volatility * maturity.sqrt()
    d1 = deviation / 2 - k / deviation
    exposure = black_scholes_vega(contracts, volatility) * volatility
    price = floored_call(contracts, volatility)
    delta = black_scholes_delta(contracts, volatility) - exposure * skew
    convexity = deviation**-2 + skew * (2 * d1 / deviation - 1) + bend
    convexity += skew**2 * (d1 * (d1 - deviation) + 1)
    theta = theta_with_carry(contracts, price, delta, exposure * (ageing + 0.5 / maturity))
    return torch.stack([price, delta, exposure * convexity, theta])
