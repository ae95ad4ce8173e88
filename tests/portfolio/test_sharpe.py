import numpy as np
import pytest

from skinns_cli.evaluation.sharpe import annualised, sharpe_difference


def test_the_error_of_one_ratio_is_that_of_independent_normal_returns():
    returns = np.random.default_rng(0).normal(0.01, 0.01, (1, 200_000))
    expected = (252 * (1 + 1 / 2) / 200_000) ** 0.5  # (1 + ratio^2 / 2) / days
    assert sharpe_difference(returns, None)["std_error"] == pytest.approx(expected, rel=0.03)
    assert annualised(returns)["sharpe"] == pytest.approx(252**0.5, rel=0.01)


def test_equal_ratios_are_rejected_at_the_nominal_rate_though_seeds_share_their_days():
    random, rejected = np.random.default_rng(1), []
    for _ in range(600):
        shared = 0.1 + random.standard_t(6, 750) + 0.5 * random.normal(size=(2, 1, 750))
        one, other = shared + 0.5 * random.normal(size=(2, 4, 750))
        rejected.append(sharpe_difference(one, 3 * other)["p_value"] < 0.05)
    assert 0.03 < np.mean(rejected) < 0.075


def test_a_few_days_have_no_test():
    assert np.isnan(sharpe_difference(np.array([[1, 1.1, 0.9, 1, 1.2]]), None)["p_value"])


def test_identical_returns_have_no_test():
    returns = np.random.default_rng(2).normal(size=(2, 50))
    assert np.isnan(sharpe_difference(returns, returns)["p_value"])
