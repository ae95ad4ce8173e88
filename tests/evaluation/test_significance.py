import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skinns_cli.evaluation.significance import (
    bartlett_lags,
    confidence_p_values,
    diebold_mariano,
    fixed_b_p_value,
    holm,
    wilcoxon,
)
from tests.evaluation import oracles


def column(values):
    return np.array(values, dtype=float)[:, None]


@pytest.mark.parametrize("scale", [1, -1, 1e-6, 1e-14, 1e9])
@pytest.mark.parametrize(("lags", "expected"), [(1, 4.0), (0, 2**0.5)])
def test_alternating_differences_have_a_positive_variance_at_any_scale(scale, lags, expected):
    outcome = diebold_mariano(scale * column([3, -1] * 4), lags)
    assert outcome["statistic"] == pytest.approx([np.sign(scale) * expected])
    assert outcome["p_normal"] == pytest.approx([stats.norm.sf(expected)])


@pytest.mark.parametrize("windows", [3, 12, 92])
@pytest.mark.parametrize("statistic", [0, 0.05, -0.7, 2, 6])
def test_without_lags_the_fixed_b_distribution_is_students(windows, statistic):
    expected = stats.t.sf(abs(statistic) * np.sqrt(1 - 1 / windows), windows - 1)
    found = fixed_b_p_value(np.array([statistic]), windows, 0)
    assert found == pytest.approx([expected], rel=1e-3)


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
def test_critical_values_are_kiefer_and_vogelsangs(share):
    """Their fitted two-sided 5% values, for a Bartlett bandwidth of this share of the sample."""
    critical = np.polyval([-0.5324, 0.4160, 2.9694, 1.96], share)
    found = fixed_b_p_value(np.array([critical]), 200, round(200 * share) - 1)
    assert 2 * found == pytest.approx([0.05], abs=0.003)


@pytest.mark.parametrize(("windows", "most"), [(12, 0.07), (24, 0.065), (92, 0.06)])
def test_a_true_null_is_rejected_at_the_nominal_rate(windows, most):
    outcome = diebold_mariano(np.random.default_rng(0).normal(size=(windows, 5000)))
    assert (
        0.04 < np.mean(outcome["p_two_sided"] < 0.05) < most < np.mean(outcome["p_normal"] < 0.025)
    )


@pytest.mark.parametrize("test", [diebold_mariano, wilcoxon])
@pytest.mark.parametrize("differences", [[0] * 8, [np.nan] * 8, [1, 2], []])
def test_identical_absent_or_too_few_losses_are_undefined(test, differences):
    outcome = test(column(differences))
    assert np.isnan([outcome["statistic"], outcome["p_value"], outcome["p_two_sided"]]).all()


def test_rounding_noise_is_not_a_variance():
    assert np.isnan(diebold_mariano(column([0.1] * 317))["statistic"]).all()


def test_lags_are_the_cube_root_rounded_up_and_fewer_than_the_windows():
    assert [bartlett_lags(n, None) for n in (8, 27, 28, 92, 125, 317)] == [2, 3, 4, 5, 5, 7]
    assert [bartlett_lags(n, 12) for n in (0, 4, 40)] == [0, 3, 12]


def test_diebold_mariano_matches_its_formula_on_the_windows_both_have():
    random = np.random.default_rng(0)
    first, second = random.lognormal(size=(2, 130, 6)) + np.sin(np.arange(130) / 9)[:, None]
    first[random.random(first.shape) < np.linspace(0, 0.8, 6)] = np.nan
    outcome = diebold_mariano(first**2 - second**2)
    for pair, both in enumerate(np.isfinite(first).T):
        lags = int(np.ceil(np.cbrt(both.sum())))
        expected = oracles.diebold_mariano((first**2 - second**2)[both, pair], lags)
        assert outcome["statistic"][pair] == pytest.approx(expected)
        assert (outcome["windows"][pair], outcome["lags"][pair]) == (both.sum(), lags)


def test_wilcoxon_keeps_the_direction():
    outcome = wilcoxon(column([1, 2, 3, 4, -5]) * [1, -1])
    assert outcome["statistic"].tolist() == [10, 5]
    assert outcome["p_value"].tolist() == [0.3125, 0.3125]
    assert outcome["favours"].tolist() == ["row", "column"]


def test_wilcoxon_is_exact_in_a_small_sample_with_zeros_and_gaps():
    differences = np.random.default_rng(0).normal(0.5, 1, (13, 3))
    differences[2, 1], differences[4, 2] = np.nan, 0
    outcome = wilcoxon(differences)
    for pair, values in enumerate(differences.T):
        values = values[np.abs(values) > 0]
        assert outcome["statistic"][pair] == oracles.positive_rank_sum(values)
        assert outcome["p_value"][pair] == pytest.approx(oracles.signed_rank_p_value(values))


def test_wilcoxon_is_normal_in_a_large_sample():
    differences = np.random.default_rng(0).normal(0.1, 1, 92)
    excess = oracles.positive_rank_sum(differences) - 92 * 93 / 4
    expected = stats.norm.sf(abs(excess) / np.sqrt(92 * 93 * 185 / 24))
    assert wilcoxon(column(differences))["p_value"] == pytest.approx([expected])


def test_holm_steps_down_and_skips_undefined_tests():
    adjusted = holm(pd.Series([0.01, 0.04, np.nan, 0.03, 0.005]))
    assert adjusted.tolist() == pytest.approx([0.03, 0.06, np.nan, 0.06, 0.02], nan_ok=True)


@pytest.mark.parametrize("scale", [1, 1e-12])
def test_the_confidence_set_of_two_models_is_a_test_of_their_means(scale):
    noise = np.random.default_rng(1).normal(size=(900, 2))
    gap = noise[:, 1] - noise[:, 0]
    losses = noise + np.array([gap.mean() + 1.5 * gap.std() / 30, 0])
    expected = [2 * stats.norm.sf(1.5), 1]
    assert confidence_p_values(scale * losses, 1000, 0) == pytest.approx(expected, abs=0.06)


def test_identical_models_stay_in_the_confidence_set_together():
    best, noise = np.random.default_rng(0).random((2, 40))
    losses = np.column_stack([best + 1 + noise, best, best])
    assert confidence_p_values(losses, 200, 0).tolist() == [0, 1, 1]
    assert confidence_p_values(losses[:, 1:], 200, 0).tolist() == [1, 1]


@pytest.mark.filterwarnings("error")
def test_a_model_that_is_worse_by_a_constant_leaves_the_confidence_set():
    assert confidence_p_values(np.tile([1.0, 2.0, 3.0], (16, 1)), 200, 0).tolist() == [1, 0, 0]
