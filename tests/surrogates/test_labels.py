import numpy as np
import pytest
import torch

from skinns_cli.knowledge.surrogate import HESTON_BOX, NON_AFFINE_BOX
from skinns_cli.pricing.heston import heston_call
from skinns_cli.surrogates.labels import STEPS, draw_labels, label_table, time_grid
from skinns_cli.surrogates.paths import brownian_steps, conditional_calls, variance_paths

STRIKES = torch.tensor([[0.7, 0.9, 1.0, 1.1, 1.3]])
ORDINARY = {"v0": 0.04, "theta": 0.04, "kappa": 1.5, "sigma": 0.3, "rho": -0.7}
CRISIS = {"v0": 0.1813, "theta": 0.9042, "kappa": 0.2987, "sigma": 3.385, "rho": -0.613}
FAST = {"v0": 0.3, "theta": 0.05, "kappa": 19.0, "sigma": 1.5, "rho": -0.95}


def simulated(parameters, steps, sets=24):
    """The mean and standard error of independent sets of paths."""
    random = np.random.default_rng(0)
    phi = {name: torch.full((sets, 1), value) for name, value in parameters.items()}
    normals = torch.stack([brownian_steps(steps, 1024, random) for _ in range(sets)], dim=1)
    *_, integrals = variance_paths(phi, time_grid()[: steps + 1], normals)
    spread, mean = torch.std_mean(conditional_calls(integrals, phi["rho"], STRIKES.log()), dim=0)
    return mean, spread / sets**0.5


@pytest.mark.parametrize("steps", [24, STEPS])
@pytest.mark.parametrize("heston", [ORDINARY, CRISIS, FAST])
def test_the_non_affine_model_is_heston_at_gamma_one_half(heston, steps):
    mean, error = simulated(heston | {"gamma": 0.5}, steps)
    exact = heston_call(STRIKES[0], time_grid()[steps], 0.0, 0.0, **heston)
    assert ((mean - exact).abs() < 4 * error + 1e-6).all()
    assert error.max() < 5e-4  # else the check above would be empty


@pytest.mark.parametrize(("gamma", "sigma"), [(1.0, 2.5), (0.75, 1.2)])
def test_other_powers_match_a_plain_euler_scheme(gamma, sigma):
    v0, theta, kappa, rho, steps, paths = 0.05, 0.08, 3.0, -0.7, 400, 40_000
    dt, generator = float(time_grid()[48]) / steps, torch.Generator().manual_seed(0)
    variance, log_index = torch.full((paths,), v0), torch.zeros(paths)
    for _ in range(steps):
        shock, own = torch.randn(2, paths, generator=generator) * dt**0.5
        live = variance.clamp(min=0)
        log_index += live.sqrt() * (rho * shock + (1 - rho**2) ** 0.5 * own) - live * dt / 2
        variance += kappa * (theta - live) * dt + sigma * live**gamma * shock
    moves = log_index.exp()[:, None] - STRIKES
    payoffs = moves.where(STRIKES >= 1, -moves).clamp(min=0)
    plain = payoffs.mean(0) + (1 - STRIKES[0]).clamp(min=0)
    tolerance = 3.5 * payoffs.std(0) / paths**0.5
    phi = {"v0": v0, "theta": theta, "kappa": kappa, "sigma": sigma, "rho": rho}
    assert ((simulated(phi | {"gamma": gamma}, 48)[0] - plain).abs() < tolerance).all()
    assert ((simulated(phi, 48)[0] - plain).abs() > 3 * tolerance).any()


def test_every_label_is_the_price_of_its_own_contract_and_parameters():
    labels = draw_labels(HESTON_BOX, 32, np.random.default_rng(1))
    exact = heston_call(labels.log_strike.exp(), labels.maturity, 0.0, 0.0, **labels.phi)
    assert (labels.price - exact).square().mean().sqrt() < 8e-4


def test_a_table_is_finite_and_as_long_as_asked():
    table = label_table(NON_AFFINE_BOX, 20_000, np.random.default_rng(0))
    assert table.shape == (20_000, 12)
    assert table.isfinite().all() and table[:, :9].abs().max() < 6
    assert ((table[:, -1] > -1e-6) & (table[:, -1] < 1)).all()
