"""Sensitivities to spot and time, and delta by automatic differentiation of any pricer."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from skinns_cli.pricing.contracts import Contracts


class Sensitivities(NamedTuple):
    """Of options on a spot of one."""

    price: Tensor
    delta: Tensor
    gamma: Tensor
    theta: Tensor  # the change in price as a year passes


def theta_with_carry(contracts: Contracts, price: Tensor, delta: Tensor, growth: Tensor) -> Tensor:
    """`growth` is the price's slope in maturity at a fixed forward and a fixed discount factor."""
    return contracts.rate * price - (contracts.rate - contracts.dividend_yield) * delta - growth


def forward_sensitivities(contracts: Contracts) -> Sensitivities:
    """Those of a long forward at the strike, which is the call less the put."""
    price, delta = contracts.forward_value(), contracts.discounted_spot()
    zero = torch.zeros_like(price)
    return Sensitivities(price, delta, zero, theta_with_carry(contracts, price, delta, zero))


def spot_delta(price: Tensor, slope: Tensor, moneyness: Tensor) -> Tensor:
    """With C = S f(K/S), delta is f - m df/dm. The paper's equation 69 drops the first term."""
    return price - moneyness * slope


def price_and_delta(
    pricer: Callable[[Contracts], Tensor], contracts: Contracts
) -> tuple[Tensor, Tensor]:
    """`pricer` gives price over spot, and `contracts.moneyness` has the prices' shape."""
    with torch.enable_grad():
        moneyness = contracts.moneyness.detach().requires_grad_()
        price = pricer(contracts._replace(moneyness=moneyness))
        (slope,) = torch.autograd.grad(price.sum(), moneyness)
    return price.detach(), spot_delta(price.detach(), slope, contracts.moneyness)
