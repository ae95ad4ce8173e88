import numpy as np
import pytest
import torch

from skinns_cli.pricing.black_scholes import black_scholes_call
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.fourier import fourier_call
from skinns_cli.pricing.heston_nandi import STEPS_A_YEAR, HestonNandi

PROCESS = HestonNandi(omega=2e-7, alpha=3e-6, beta=0.7, gamma=300)
STRIKES = np.array([0.85, 0.95, 1.0, 1.03, 1.1])


def calls(process, days, variance):
    maturity = days / STEPS_A_YEAR
    contracts = Contracts(torch.tensor(STRIKES), *torch.tensor([maturity, 0, 0]).double())
    phi = {"variance": torch.tensor(variance).double()}
    return contracts, fourier_call(process.coefficients(1).log_characteristic, contracts, phi)


@pytest.mark.parametrize(("days", "variance"), [(5, 4e-5), (63, 1e-4), (40, 2e-3)])
def test_prices_agree_with_monte_carlo(days, variance):
    random, p = np.random.default_rng(0), PROCESS
    h, log_forward = np.full(200_000, variance), 0
    for _ in range(days):
        z = random.standard_normal(len(h))
        log_forward += z * np.sqrt(h) - h / 2
        h = p.omega + p.beta * h + p.alpha * (z - p.gamma * np.sqrt(h)) ** 2
    sign = np.where(STRIKES < 1, -1, 1)  # the side that is out of the money has the least noise
    payoffs = np.maximum(sign * (np.exp(log_forward)[:, None] - STRIKES), 0)
    simulated = payoffs.mean(0) + np.maximum(1 - STRIKES, 0)
    errors = calls(p, days, variance)[1].numpy() - simulated
    assert (np.abs(errors) < 3.5 * payoffs.std(0) / len(h) ** 0.5 + 1e-6).all()


@pytest.mark.parametrize("days", [0.5, 1, 30.4, 252])
def test_a_constant_variance_is_black_scholes(days):
    contracts, prices = calls(HestonNandi(1e-4, 0, 0, 0), days, 1e-4)
    expected = black_scholes_call(contracts, (1e-4 * STEPS_A_YEAR) ** 0.5)
    torch.testing.assert_close(prices, expected, atol=1e-8, rtol=0)


def test_the_filter_recovers_the_variances_that_made_the_returns():
    p, variances, returns = PROCESS, [PROCESS.long_run_variance], []
    for z in np.random.default_rng(1).standard_normal(50):
        h = variances[-1]
        returns.append(z * h**0.5 - h / 2)
        variances.append(p.omega + p.beta * h + p.alpha * (z - p.gamma * h**0.5) ** 2)
    np.testing.assert_allclose(p.variances(returns), variances)
    fallen, flat = (p.variances([*returns, move])[-1] for move in (-0.02, 0))
    assert p.moved(variances[-1], -0.02) - variances[-1] == pytest.approx(fallen - flat)
