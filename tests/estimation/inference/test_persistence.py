import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from skinns_cli.estimation.inference.estimate import Inference, Verdict
from skinns_cli.estimation.inference.persistence import persistence


def series(days, columns, rho, persistent_share=1.0):
    """Stationary AR(1) columns of mean zero, mixed with independent noise."""
    shocks, noise = np.random.default_rng(0).standard_normal((2, days, columns))
    shocks[1:] *= np.sqrt(1 - rho**2)
    persistent = lfilter([1], [1, -rho], shocks, axis=0)
    return torch.tensor(persistent_share**0.5 * persistent + (1 - persistent_share) ** 0.5 * noise)


def of_means(values):
    days, size = values.shape
    labels, verdicts = [str(column) for column in range(size)], [Verdict.OK] * size
    covariance = values.T.cov().reshape(size, size) / days
    return Inference(labels, verdicts, values.mean(0), covariance, days, 0.95, influence=values)


@pytest.mark.parametrize(("rho", "share"), [(0, 1), (0.6, 1), (0.8, 1), (0.9, 1), (0.8, 0.5)])
def test_intervals_for_a_mean_cover(rho, share):
    intervals = [of_means(part).interval for part in series(63, 3000, rho, share).split(100, 1)]
    covered = torch.cat([(lower < 0) & (upper > 0) for lower, upper in intervals])
    assert 0.88 <= covered.double().mean() <= 0.97


def test_a_long_series_gets_the_known_long_run_variance():
    inflation = persistence(series(20_000, 8, 0.8)).inflation
    assert float(inflation.mean()) == pytest.approx(3, rel=0.03)  # the root of 1.8 / 0.2


@pytest.mark.parametrize("rho", [0, 0.8])
def test_a_joint_test_keeps_its_size(rho):
    mixing = torch.tensor([[1, 0.9, 0.8], [0, 0.3, 0.2], [0, 0, 0.1]]).double()
    samples = series(63, 900, rho).split(3, 1)
    tests = [of_means(part @ mixing).wald(dict.fromkeys("012", 0)) for part in samples]
    assert 0.01 <= np.mean([test.p_value < 0.05 for test in tests]) <= 0.09


def test_a_contrast_is_not_charged_for_the_persistence_that_it_cancels():
    common, own = series(250, 1, 0.9), 0.01 * series(250, 3, 0)[:, 1:]
    contrast = of_means(own[:, :1] - own[:, 1:]).wald({"0": 0})
    found = of_means(common + own).wald(lambda p: p["0"] - p["1"])
    assert found.p_value == pytest.approx(contrast.p_value)


def test_a_fit_stored_without_its_influence_keeps_its_daily_clusters():
    values = series(63, 1, 0.8)
    state = of_means(values).state()
    del state["inference_influence"]
    lower, upper = Inference.restored(["0"], state).interval
    assert float(upper - lower) == pytest.approx(2 * 1.998972 * float(values.std()) / 63**0.5)
