import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skinns_cli.evaluation.regressions import least_squares, volatility_groups
from tests.evaluation.oracles import bartlett_weights


@pytest.mark.parametrize("regressors", [1, 2])
def test_least_squares_matches_the_normal_equations(regressors):
    random = np.random.default_rng(0)
    x = random.normal(size=(93, regressors)).cumsum(axis=0) * 1e-4
    y = 300 * x.sum(axis=1) + random.normal(size=93).cumsum()
    y[7] = np.nan
    ours = pd.DataFrame(least_squares(y, x, None))
    y, x = np.delete(y, 7), np.delete(np.column_stack([np.ones(93), x]), 7, axis=0)
    bread, freedom = np.linalg.inv(x.T @ x), 91 - regressors
    coefficient = bread @ x.T @ y
    residual = y - x @ coefficient
    scores = x * residual[:, None]
    plain = np.sqrt(np.diag(bread) * (residual @ residual) / freedom)
    robust = np.sqrt(np.diag(bread @ scores.T @ bartlett_weights(92, 5) @ scores @ bread))
    expected = {
        "coefficient": coefficient,
        "std_error": plain,
        "p_value": 2 * stats.t.sf(abs(coefficient) / plain, freedom),
        "std_error_newey_west": robust,
        "p_value_newey_west": 2 * stats.t.sf(abs(coefficient) / robust, freedom),
        "adjusted_r2": 1 - residual @ residual / freedom / y.var(ddof=1),
        "windows": 92,
        "lags": 5,
    }
    for name, values in expected.items():
        assert ours[name].to_numpy() == pytest.approx(values), name


@pytest.mark.parametrize("regressor", [np.zeros(9), np.full(9, 0.3), np.full(9, np.nan)])
def test_a_regressor_that_never_varies_has_no_coefficient(regressor):
    assert least_squares(np.arange(9.0), regressor[:, None], None) == []


def test_volatility_groups_are_the_papers():
    vix = pd.Series(np.random.default_rng(0).lognormal(size=317))
    groups = volatility_groups(vix, (0.2, 0.8))
    assert [members.sum() for members in groups.values()] == [317, 64, 189, 64]
    assert vix[groups["low"]].max() < vix[groups["medium"]].min()
