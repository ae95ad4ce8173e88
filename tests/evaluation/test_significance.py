import numpy as np
import pytest
from arch.bootstrap import MCS, StationaryBootstrap
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.tsa.stattools import diebold_mariano_test

from skinns_cli.evaluation.confidence_set import confidence_p_values, stationary_bootstrap
from skinns_cli.evaluation.significance import bartlett_lags, diebold_mariano, holm, wilcoxon


def column(values):
    return np.array(values, dtype=float)[:, None]


@pytest.mark.parametrize("scale", [1, -1, 1e-6, 1e-14, 1e9])
@pytest.mark.parametrize(("lags", "expected"), [(1, 4.0), (0, 2**0.5)])
def test_alternating_differences_have_a_positive_variance_at_any_scale(scale, lags, expected):
    outcome = diebold_mariano(scale * column([3, -1] * 4), lags)
    assert outcome.statistic == pytest.approx([np.sign(scale) * expected])
    assert outcome.p_value == pytest.approx([stats.norm.sf(expected)])


@pytest.mark.parametrize("test", [diebold_mariano, wilcoxon])
@pytest.mark.parametrize("differences", [[0] * 8, [np.nan] * 8, [1, 2], []])
def test_identical_absent_or_too_few_losses_are_undefined(test, differences):
    outcome = test(column(differences))
    assert np.isnan([outcome.statistic, outcome.p_value, outcome.p_two_sided]).all()


def test_rounding_noise_is_not_a_variance():
    assert np.isnan(diebold_mariano(column([0.1] * 317)).statistic).all()


def test_lags_are_the_cube_root_rounded_up_and_fewer_than_the_windows():
    assert bartlett_lags(np.array([8, 27, 28, 92, 125, 317]), None).tolist() == [2, 3, 4, 5, 5, 7]
    assert bartlett_lags(np.array([0, 4, 40]), 12).tolist() == [0, 3, 12]


def test_diebold_mariano_matches_statsmodels_on_the_windows_both_have():
    random = np.random.default_rng(0)
    first, second = random.lognormal(size=(2, 130, 6)) + np.sin(np.arange(130) / 9)[:, None]
    first[random.random(first.shape) < np.linspace(0, 0.8, 6)] = np.nan
    outcome = diebold_mariano(first**2 - second**2)
    for pair, both in enumerate(np.isfinite(first).T):
        lags = int(np.ceil(np.cbrt(both.sum())))
        errors = first[both, pair], second[both, pair]
        expected = diebold_mariano_test(np.zeros(both.sum()), *errors, lags=lags)
        assert (outcome.statistic[pair], outcome.p_two_sided[pair]) == pytest.approx(expected[:2])
        assert (outcome.windows[pair], outcome.lags[pair]) == (both.sum(), lags)


def test_wilcoxon_keeps_the_direction():
    outcome = wilcoxon(column([1, 2, 3, 4, -5]) * [1, -1])
    assert outcome.statistic.tolist() == [10, 5]
    assert outcome.p_value.tolist() == [0.3125, 0.3125]
    assert outcome.direction.tolist() == [1, -1]


@pytest.mark.parametrize(("windows", "decimals"), [(9, 0), (24, 9), (50, 9), (92, 9), (317, 1)])
def test_wilcoxon_matches_scipy_with_ties_zeros_and_gaps(windows, decimals):
    differences = np.random.default_rng(windows).normal(0.2, 2, (windows, 3)).round(decimals)
    differences[2, 1] = np.nan
    outcome = wilcoxon(differences)
    for pair, values in enumerate(differences.T):
        values = values[np.isfinite(values)]
        greater, less = (stats.wilcoxon(values, alternative=side) for side in ("greater", "less"))
        assert outcome.statistic[pair] == greater.statistic
        assert outcome.p_value[pair] == pytest.approx(min(greater.pvalue, less.pvalue))
        assert outcome.p_two_sided[pair] == pytest.approx(min(1, 2 * outcome.p_value[pair]))


def test_holm_matches_statsmodels_and_skips_undefined_tests():
    p_values = np.random.default_rng(0).random(20) ** 4
    adjusted = holm(np.insert(p_values, 3, np.nan))
    assert np.isnan(adjusted[3])
    assert np.delete(adjusted, 3) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_confidence_set_matches_arch_on_the_same_draws():
    losses = np.random.default_rng(1).normal(np.linspace(0, 0.5, 7), 1, (90, 7))
    oracle = MCS(losses, 0.1, reps=300, block_size=9, seed=5)
    oracle.compute()
    bootstrap = StationaryBootstrap(9, np.arange(90), seed=5)
    draws = np.stack([bootstrap.update_indices() for _ in range(300)])
    expected = oracle.pvalues.sort_index()["Pvalue"].to_numpy()
    assert len(set(expected)) > 3
    for scale in (1, 1e-12):
        assert confidence_p_values(scale * losses, draws) == pytest.approx(expected)


def test_identical_models_stay_in_the_confidence_set_together():
    best = np.random.default_rng(0).random(40)
    losses = np.column_stack([best + 1, best, best])
    assert confidence_p_values(losses, stationary_bootstrap(40, 200, 0)).tolist() == [0, 1, 1]


def test_bootstrap_is_uniform_with_blocks_of_the_stated_mean_length():
    draws = stationary_bootstrap(100, 2000, 0)
    assert np.bincount(draws.ravel()) == pytest.approx(2000, rel=0.1)
    assert (np.diff(draws) % 100 != 1).mean() == pytest.approx(0.099, abs=0.003)
