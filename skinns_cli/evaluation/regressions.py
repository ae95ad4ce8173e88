"""The paper's VIX regressions, equations 80 to 82, with ordinary and Newey-West errors."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from skinns_cli.evaluation.sample import WHOLE_SAMPLE, LossMatrix
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.evaluation.significance import bartlett_lags

TERMS = ("intercept", "slope", "current_vix")
COLUMNS = [
    *("equation", "model", "horizon", "group", "parameter", "controlled", "term", "coefficient"),
    *("std_error", "p_value", "std_error_newey_west", "p_value_newey_west"),
    *("lags", "windows", "adjusted_r2"),
]
FEWEST_DEGREES_OF_FREEDOM = 2
COLLINEAR = 1e-9

Coefficient = dict[str, object]


def least_squares(
    response: np.ndarray, regressors: np.ndarray, lags: int | None
) -> list[Coefficient]:
    """One row per coefficient of `response` [windows] on 1 and `regressors` [windows, k].

    Incomplete windows are dropped. There are no rows if the coefficients are not identified.
    """
    complete = np.isfinite(response) & np.isfinite(regressors).all(axis=1)
    response = response[complete]
    design = np.column_stack([np.ones(len(response)), regressors[complete]])
    windows, terms = design.shape
    if windows < terms + FEWEST_DEGREES_OF_FREEDOM or np.ptp(response) == 0:
        return []
    # Unit columns make the rank test indifferent to a parameter's units.
    scale = np.linalg.norm(design, axis=0)
    if not scale.all() or np.linalg.svd(design / scale, compute_uv=False)[-1] < COLLINEAR:
        return []
    ordinary = OLS(response, design / scale, hasconst=True).fit()
    lags = bartlett_lags(windows, lags)
    robust = ordinary.get_robustcov_results("HAC", maxlags=lags, use_t=True)
    columns = {
        "term": TERMS,
        "coefficient": ordinary.params / scale,
        "std_error": ordinary.bse / scale,
        "p_value": ordinary.pvalues,
        "std_error_newey_west": robust.bse / scale,
        "p_value_newey_west": robust.pvalues,
    }
    fit = {"lags": lags, "windows": windows, "adjusted_r2": ordinary.rsquared_adj}
    return [{name: values[k] for name, values in columns.items()} | fit for k in range(terms)]


def volatility_groups(vix: pd.Series, quantiles: tuple[float, float]) -> dict[str, np.ndarray]:
    lower, upper = vix.quantile(list(quantiles))
    members = {"low": vix < lower, "medium": vix.between(lower, upper), "high": vix > upper}
    return {name: mask.to_numpy() for name, mask in {WHOLE_SAMPLE: vix.notna(), **members}.items()}


def vix_regressions(
    matrices: Sequence[LossMatrix],
    paths: pd.DataFrame,
    variances: pd.DataFrame,
    windows: pd.DataFrame,
    settings: EvaluationSettings,
) -> pd.DataFrame:
    """`paths` and `variances` have the columns model, window, parameter and value."""
    vix = windows.set_index("window")[["vix_last", "vix_1", "vix_2"]].astype(float) / 100
    rows = [
        *_gains_on_vix(matrices, vix, settings),
        *_vix_on_parameters(81, paths, vix, settings.lags),
        *_vix_on_parameters(82, variances, vix, settings.lags),
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"controlled": bool})


def _gains_on_vix(
    matrices: Sequence[LossMatrix], vix: pd.DataFrame, settings: EvaluationSettings
) -> Iterator[Coefficient]:
    for losses in matrices:
        if losses.metric != "rmse" or settings.baseline not in losses.values:
            continue
        average = vix[f"vix_{losses.horizon}"].reindex(losses.values.index)
        groups = volatility_groups(average, settings.volatility_quantiles)
        regressor = average.to_numpy()[:, None]
        for model in losses.values.columns.drop(settings.baseline):
            excess = (losses.values[model] - losses.values[settings.baseline]).to_numpy()
            labels = {"equation": 80, "model": model, "horizon": losses.horizon, "parameter": ""}
            for group, members in groups.items():
                for row in least_squares(excess[members], regressor[members], settings.lags):
                    yield {**labels, "group": group, "controlled": False, **row}


def _vix_on_parameters(
    equation: int, paths: pd.DataFrame, vix: pd.DataFrame, lags: int | None
) -> Iterator[Coefficient]:
    joined = paths.join(vix, on="window")
    for (model, parameter), path in joined.groupby(["model", "parameter"], sort=False):
        values = path.sort_values("window")[["vix_1", "value", "vix_last"]].to_numpy(dtype=float)
        labels = {"equation": equation, "model": model, "horizon": 1, "parameter": parameter}
        for controlled in (False, True):
            for row in least_squares(values[:, 0], values[:, 1 : 2 + controlled], lags):
                yield {**labels, "group": WHOLE_SAMPLE, "controlled": controlled, **row}
