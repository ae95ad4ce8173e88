import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from skinns_cli.evaluation.regressions import least_squares, volatility_groups


@pytest.mark.parametrize("regressors", [1, 2])
def test_least_squares_matches_statsmodels(regressors):
    random = np.random.default_rng(0)
    x = random.normal(size=(93, regressors)).cumsum(axis=0) * 1e-4
    y = 300 * x.sum(axis=1) + random.normal(size=93).cumsum()
    y[7] = np.nan
    ours = pd.DataFrame(least_squares(y, x, None))
    model = sm.OLS(y, sm.add_constant(x), missing="drop")
    plain, robust = model.fit(), model.fit(cov_type="HAC", cov_kwds={"maxlags": 5}, use_t=True)
    expected = {
        "coefficient": plain.params,
        "std_error": plain.bse,
        "p_value": plain.pvalues,
        "std_error_newey_west": robust.bse,
        "p_value_newey_west": robust.pvalues,
        "adjusted_r2": plain.rsquared_adj,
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
