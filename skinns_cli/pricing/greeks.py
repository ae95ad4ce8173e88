"""Sensitivities to spot and time, and delta by automatic differentiation of any pricer."""

from collections.abc import Callable

import torch
from torch import Tensor

from skinns_cli.pricing.contracts import Contracts


def theta_with_carry(contracts: Contracts, price: Tensor, delta: Tensor, growth: Tensor) -> Tensor:
    """`growth` is the price's slope in maturity at a fixed forward and a fixed discount factor."""
    return contracts.rate * price - (contracts.rate - contracts.dividend_yield) * delta - growth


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
