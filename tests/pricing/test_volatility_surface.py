import torch

from skinns_cli.pricing.black_scholes import black_scholes_call
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.volatility_surface import surface_sensitivities


def smile(contracts):
    distance = (contracts.log_moneyness() / (0.2 * contracts.maturity.sqrt())).asinh()
    return 0.2 * (0.4 * (distance - 0.7).tanh() ** 2 + 0.1 * contracts.maturity.log()).exp()


def test_the_table_agrees_with_automatic_differentiation():
    draws = torch.rand(4, 200, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    strike, maturity = (draws[0] - 0.5).exp(), (8 * draws[1] - 6).exp()
    strike[:2] = torch.tensor([1e-3, 40])
    carry, spot = draws[2:] / 20, torch.ones_like(strike, requires_grad=True)
    moved = Contracts(strike / spot, maturity.clone().requires_grad_(), *carry)
    price = spot * black_scholes_call(moved, smile(moved))
    delta, growth = torch.autograd.grad(price.sum(), [spot, moved.maturity], create_graph=True)
    (gamma,) = torch.autograd.grad(delta.sum(), spot)
    found = surface_sensitivities(smile, Contracts(strike, maturity, *carry))
    tolerances = (1e-9, 1e-7, 1e-4, 1e-6)
    for ours, exact, atol in zip(found, (price, delta, gamma, -growth), tolerances, strict=True):
        torch.testing.assert_close(ours, exact.detach(), atol=atol, rtol=atol)
