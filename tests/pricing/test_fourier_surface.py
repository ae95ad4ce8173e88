import pytest
import torch

from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.fourier import fourier_call
from skinns_cli.pricing.fourier_surface import fourier_sensitivities
from skinns_cli.pricing.heston import heston_log_characteristic

NAMES = ("v0", "theta", "kappa", "sigma", "rho")


@pytest.fixture
def contracts():
    draws = torch.rand(4, 60, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    maturity = (6 * draws[1] - 5).exp()
    moneyness = (maturity.sqrt() * (draws[0] - 0.5)).exp()
    return Contracts(moneyness, maturity, 0.05 * draws[2], 0.03 * draws[3])


@pytest.mark.parametrize(
    "values",
    [(0.04, 0.04, 1.5, 0.3, -0.7), (0.04, 0.04, 0.5, 1, -0.9), (0.18, 0.9, 0.3, 3.4, -0.6)],
    ids=["usual", "Feller violated", "autumn 2008"],
)
def test_the_table_agrees_with_differences_of_the_precise_integral(contracts, values):
    phi = dict(zip(NAMES, torch.tensor(values, dtype=torch.float64), strict=True))

    def price(spot=1.0, longer=1.0):
        moved = Contracts(contracts.moneyness / spot, contracts.maturity * longer, *contracts[2:])
        return spot * fourier_call(heston_log_characteristic, moved, phi)

    step = 1e-4
    up, level, down = price(1 + step), price(), price(1 - step)
    theta = (price(longer=1 - step) - price(longer=1 + step)) / (2 * step * contracts.maturity)
    found = fourier_sensitivities(heston_log_characteristic, contracts, phi)
    torch.testing.assert_close(found.price, level, atol=2e-7, rtol=0)
    torch.testing.assert_close(found.delta, (up - down) / (2 * step), atol=2e-5, rtol=0)
    torch.testing.assert_close(found.gamma, (up - 2 * level + down) / step**2, atol=5e-3, rtol=1e-3)
    torch.testing.assert_close(found.theta, theta, atol=5e-5, rtol=0)


def test_a_kink_in_maturity_is_not_smoothed_over(contracts):
    def stepped_volatility(u, maturity, phi):
        return -u * (u + 1j) / 2 * (0.04 * maturity + 0.05 * (maturity - 0.5).clamp(min=0))

    assert fourier_sensitivities(stepped_volatility, contracts, {}) is None
