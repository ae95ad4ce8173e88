import numpy as np
import pytest
import torch

from skinns_cli.api import FitSettings, Parameter, fit
from skinns_cli.regression import solved


@pytest.fixture
def random():
    return np.random.default_rng(0)


def plane(x, phi):
    return x @ phi["slopes"]


def test_sampled_curvature_reaches_the_minimum_of_all_rows(random, monkeypatch):
    x, points = random.uniform(-1, 1, (150, 2)), random.uniform(-2, 2, (90, 2))
    y = np.sin(2 * x[:, 0]) + x[:, 1] + random.normal(0, 0.1, 150)
    options = {"collocation": points, "weights": random.uniform(1, 3, 150), "knowledge_weight": 0.3}
    settings = FitSettings(ridge=3, tolerance=1e-8, max_iterations=500, width=8, layers=1)
    exact = fit(x, y, plane, [Parameter("slopes", [0.0, 0.0])], settings=settings, **options)
    monkeypatch.setattr(solved, "_CURVATURE_ROWS", 40)
    monkeypatch.setattr(solved, "_ROWS_AT_ONCE", 64)
    sampled = fit(x, y, plane, [Parameter("slopes", [0.0, 0.0])], settings=settings, **options)
    assert sampled.statistics.converged
    np.testing.assert_allclose(sampled.params, exact.params, atol=2e-3)
    np.testing.assert_allclose(sampled.predict(x), exact.predict(x), atol=5e-3)


@pytest.mark.parametrize(("noise", "most_error"), [(0, 0.01), (3, 0.5)])
def test_the_ridge_follows_the_noise(random, noise, most_error):
    x = random.uniform(-1, 1, (900, 3))
    mean = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2]
    y = mean + noise * random.normal(size=900)
    model = fit(x[:600], y[:600], lambda x, phi: torch.zeros(len(x)), knowledge_weight=0)
    assert np.sqrt(np.mean((model.predict(x[600:]) - mean[600:]) ** 2)) < most_error
