import numpy as np
import pytest
import QuantLib as ql
import torch
from scipy.integrate import cumulative_trapezoid

from skinns_cli.knowledge.sabr import Sabr
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.sabr import sabr_averager


@pytest.mark.parametrize(("beta", "nu", "rho"), [(0.3, 0.9, -0.6), (0.95, 1.5, 0.2)])
@pytest.mark.parametrize("maturity", [1e-4, 0.75])
def test_constant_parameters_give_hagans_expansion(beta, nu, rho, maturity, phi_of):
    """The level agrees at any maturity; slope and curvature do as maturity vanishes."""
    alpha, step, forward = 0.25, 1e-3, np.exp(0.04 * maturity)
    strikes = forward * np.exp([-step, 0, step])
    fields = (strikes, [maturity], [0.05], [0.01])
    contracts = Contracts(*(torch.tensor(np.array(field)).view(1, 1, -1) for field in fields))
    prices = Sabr().price(contracts, phi_of(Sabr, alpha=alpha, beta=beta, nu=nu, rho=rho))
    ours = implied_volatility(contracts, prices).flatten().numpy()
    hagan = np.array(
        [ql.sabrVolatility(k, forward, maturity, alpha, beta, nu, rho) for k in strikes]
    )
    assert ours[1] == pytest.approx(hagan[1], abs=1e-9)
    if maturity < 0.01:
        assert ours[2] - ours[0] == pytest.approx(hagan[2] - hagan[0], rel=1e-4)
        assert np.diff(ours, 2) == pytest.approx(np.diff(hagan, 2), rel=1e-3)


@pytest.mark.parametrize("days", [0.5, 7, 100.25, 360, 450])
def test_the_integrals_match_quadrature(days):
    rng = np.random.default_rng(0)
    nu, rho = rng.uniform(0.2, 2, 360) * np.linspace(2, 0.5, 360), rng.uniform(-0.9, 0.3, 360)
    end, edges = days / 360, np.linspace(0, days / 360, int(days * 400) + 1)
    t, width = (edges[1:] + edges[:-1]) / 2, edges[1]
    day = np.minimum((t * 360).astype(int), 359)
    variance, covariance = nu[day] ** 2, (nu * rho)[day]
    inner = np.concatenate([[0], covariance.cumsum() * width])
    middle = cumulative_trapezoid(inner**2, edges, initial=0)
    expected = [
        3 / end**3 * ((end - t) ** 2 * variance).sum() * width,
        6 / end**3 * ((end - t) * t * variance).sum() * width,
        2 / end**2 * ((end - t) * covariance).sum() * width,
        12 / end**4 * np.trapezoid(middle, edges),
    ]
    average = sabr_averager(torch.full((1, 1, 1), end, dtype=torch.float64), 360)
    ours = average(*(torch.tensor(path).view(1, 1, -1) for path in (nu, rho)))
    assert [value.item() for value in ours] == pytest.approx(expected, rel=1e-4)
