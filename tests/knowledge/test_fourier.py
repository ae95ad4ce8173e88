import itertools
import math

import numpy as np
import pytest
import torch
from scipy.integrate import quad

from examples.merton import Merton
from skinns_cli.knowledge.heston import Heston
from skinns_cli.knowledge.heston_jumps import HestonJumps
from skinns_cli.pricing.black_scholes import black_scholes_call
from skinns_cli.pricing.contracts import Contracts

HESTON = {"v0": 0.04, "theta": 0.04, "kappa": 1.5, "sigma": 0.3, "rho": -0.7}
# A strong compensating drift over a spiked density: the integrand turns for a long way.
HARD_JUMPS = {"v0": 0.01, "theta": 0.01, "sigma": 1.0, "lambda": 3, "p": 0.1, "eta2": 4}


def one_contract(*fields):
    return Contracts(*torch.tensor(fields, dtype=torch.float64).view(4, 1, 1, 1))


def test_jumps_are_compensated(phi_of):
    phi = phi_of(HestonJumps, **HESTON, **{"lambda": 1, "p": 0.4, "eta1": 10, "eta2": 5})
    price = HestonJumps().price(one_contract(1, 1, 0.05, 0), phi)
    assert price.item() == pytest.approx(0.1356422273, abs=2e-10)


@pytest.mark.parametrize("strike", [0.8, 1.3, 1.7])
def test_hard_jumps_match_adaptive_quadrature(strike, phi_of):
    knowledge, phi = HestonJumps(), phi_of(HestonJumps, **HARD_JUMPS)

    def integrand(u):
        frequency = torch.tensor(u - 0.5j, dtype=torch.complex128)
        psi = knowledge.log_characteristic(frequency, torch.ones(()), phi).exp().item()
        return (psi * strike ** (-1j * u)).real / (u * u + 0.25)

    expected = 1 - strike**0.5 / math.pi * quad(integrand, 0, 800, epsabs=1e-8, limit=200)[0]
    price = knowledge.price(one_contract(strike, 1, 0, 0), phi)
    assert price.item() == pytest.approx(expected, abs=2e-8)


@pytest.mark.parametrize(
    ("knowledge", "changes"),
    [
        (HestonJumps(), HARD_JUMPS),
        (Merton(), {"sigma": 0.08, "jump_mean": -0.3, "jump_deviation": 0.04}),
    ],
)
def test_quote_stays_accurate_under_hard_parameters(knowledge, changes, phi_of):
    phi = phi_of(knowledge, **changes)
    rng = np.random.default_rng(0)
    columns = rng.uniform(0.5, 2, 2000), rng.integers(1, 21, 2000) / 20, *np.zeros((2, 2000))
    chain = Contracts(*map(torch.tensor, columns))
    assert (knowledge.calls(chain, phi) - knowledge.price(chain, phi)).abs().max() < 1e-6


def test_merton_matches_his_series(grid, phi_of):
    sigma, intensity, mean, deviation = 0.12, 1.5, -0.15, 0.08
    phi = phi_of(
        Merton, sigma=sigma, jump_mean=mean, jump_deviation=deviation, **{"lambda": intensity}
    )
    growth = mean + deviation**2 / 2
    count = intensity * math.exp(growth) * grid.maturity
    expected = 0
    for n in range(40):
        rate = grid.rate - intensity * math.expm1(growth) + n * growth / grid.maturity
        volatility = (sigma**2 + n * deviation**2 / grid.maturity).sqrt()
        chance = (-count).exp() * count**n / float(math.factorial(n))
        expected += chance * black_scholes_call(grid._replace(rate=rate), volatility)
    assert (Merton().price(grid, phi) - expected).abs().max() < 1e-8


@pytest.mark.parametrize(
    "changes",
    [
        {"v0": 0.008, "theta": 0.02, "kappa": 3, "sigma": 0.6, "rho": -0.85},
        {"v0": 0.18, "theta": 0.9, "kappa": 0.3, "sigma": 3.4, "rho": -0.61},
        {"v0": 0.7, "theta": 0.1, "kappa": 20, "sigma": 0.02, "rho": 0.3},
    ],
)
def test_the_training_pricer_holds_in_calm_and_crisis(changes, grid, phi_of):
    phi = phi_of(Heston, **changes)
    fast = Heston().pricer(grid.to("cpu", torch.float32))({k: v.float() for k, v in phi.items()})
    assert (fast - Heston().price(grid, phi)).abs().max() < 1e-5


def test_float32_gradients_are_finite_at_every_corner_of_the_bounds(grid):
    parameters = HestonJumps.parameters
    corners = torch.tensor(list(itertools.product(*((p.lower, p.upper) for p in parameters))))
    phi = {p.name: corners.requires_grad_()[:, None, [i]] for i, p in enumerate(parameters)}
    contracts = Contracts(*(field[:1] for field in grid)).to("cpu", torch.float32)
    prices = HestonJumps().pricer(contracts)(phi)
    assert prices.isfinite().all()
    assert torch.autograd.grad(prices.sum(), corners)[0].isfinite().all()
