import itertools
import math

import pytest
import QuantLib as ql
import torch
from scipy.integrate import quad

from skinns_cli.knowledge.ssvi import Ssvi
from skinns_cli.pricing.contracts import Contracts


def forward_grid(strikes, maturities):
    zero = torch.zeros(1, 1, 1, dtype=torch.float64)
    return Contracts(strikes.view(1, 1, -1), maturities.view(1, -1, 1), zero, zero)


@pytest.mark.parametrize("maturity", [0.02, 0.25, 1.0])
def test_a_slice_is_quantlibs_raw_svi(maturity, phi_of):
    v0, v_long, kappa, rho, gamma = 0.02, 0.06, 3, -0.7, 0.45
    phi = phi_of(Ssvi, v0=v0, v_long=v_long, kappa=kappa, rho=rho, gamma=gamma, eta_share=0.8)
    eta = Ssvi().statistics(phi)["eta"].item()
    theta = quad(lambda t: v_long + (v0 - v_long) * math.exp(-kappa * t), 0, maturity)[0]
    p = eta / (theta**gamma * (1 + theta) ** (1 - gamma))
    # Gatheral and Jacquier's Lemma 3.1, in QuantLib's order: a, b, sigma, rho, m.
    raw = theta * (1 - rho**2) / 2, theta * p / 2, (1 - rho**2) ** 0.5 / p, rho, -rho / p
    forward, discount = math.exp(0.03 * maturity), math.exp(-0.05 * maturity)
    smile = ql.SviSmileSection(maturity, forward, [float(value) for value in raw])
    strikes = [0.5, 0.9, 1.0, 1.05, 1.5]
    expected = [smile.optionPrice(strike, ql.Option.Call, discount) for strike in strikes]

    contracts = Contracts(
        *(torch.tensor(f, dtype=torch.float64) for f in (strikes, maturity, 0.05, 0.02))
    )
    assert Ssvi().price(contracts, phi).flatten().tolist() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("gamma", [0.0, 0.1, 0.3, 0.45, 0.5])
@pytest.mark.parametrize("rho", [-0.9, 0.0, 0.4])
def test_the_largest_eta_just_meets_the_butterfly_conditions(rho, gamma, phi_of):
    eta = Ssvi().statistics(phi_of(Ssvi, rho=rho, gamma=gamma, eta_share=1))["eta"]
    theta = torch.logspace(-9, 9, 2000, dtype=torch.float64)
    p = eta / (theta**gamma * (1 + theta) ** (1 - gamma))
    tightest = (theta * torch.maximum(p, p * p) * (1 + abs(rho))).max()
    assert 3.999 < tightest <= 4 + 1e-9


def corner_prices(contracts, **changes):
    corners = itertools.product(*((p.lower, p.upper) for p in Ssvi.parameters))
    table = torch.tensor(list(corners), dtype=contracts.maturity.dtype, requires_grad=True)
    phi = {p.name: table[:, None, [i]] for i, p in enumerate(Ssvi.parameters)}
    return Ssvi().price(contracts, phi | changes), table


def test_no_corner_of_the_bounds_has_arbitrage():
    strikes = torch.linspace(-3, 3, 401, dtype=torch.float64).sinh().div(4).exp()
    contracts = forward_grid(strikes, torch.logspace(-3, 1, 20, dtype=torch.float64))

    def convexity(prices):
        return (prices.diff() / strikes.diff()).diff().min()

    prices, _ = corner_prices(contracts)
    assert prices.diff(dim=1).min() > -1e-14
    assert prices.diff(dim=2).max() < 1e-14
    assert convexity(prices) > -1e-11
    assert convexity(corner_prices(contracts, eta_share=torch.tensor(2.0))[0]) < -1e-4


def test_float32_gradients_are_finite_at_every_corner_and_at_expiry():
    contracts = forward_grid(torch.tensor([0.03, 1, 3]), torch.tensor([0, 0.003, 1]))
    prices, table = corner_prices(contracts.to("cpu", torch.float32))
    assert (prices[:, 0] - torch.tensor([0.97, 0, 0])).abs().max() < 1e-6
    assert torch.autograd.grad(prices.sum(), table)[0].isfinite().all()
