"""A sweep of settings: each run's mean losses, and its test against that run's baseline."""

import numpy as np
import pandas as pd

from skinns_cli.evaluation.sample import TESTED_METRICS, LossMatrix, loss_matrices, shared, stack
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.evaluation.significance import diebold_mariano

COLUMNS = "setting choice model metric horizon mean windows change statistic p_value lags"


def sweep_summary(
    sweep: pd.DataFrame, losses: pd.DataFrame, models: pd.DataFrame, settings: EvaluationSettings
) -> pd.DataFrame:
    """The unswept run has an empty `setting`. All runs are averaged over the same windows."""
    if sweep.empty:
        return stack([], COLUMNS)
    swept = sweep.groupby(["setting", "value"], sort=False, observed=True)
    runs = {("", ""): losses, **dict(iter(swept))}
    matrices = [loss_matrices(run, models, TESTED_METRICS) for run in runs.values()]
    parts = []
    for alike in zip(*matrices, strict=True):
        complete = shared(pd.concat(dict(enumerate(one.values for one in alike)), axis=1))
        for number, (setting, choice) in enumerate(runs):
            if len(complete) and number in complete.columns.get_level_values(0):
                run = LossMatrix(alike[0].metric, alike[0].horizon, complete[number].sort_index())
                parts.append(_summary(run, settings).assign(setting=setting, choice=choice))
    return stack(parts, COLUMNS)


def _summary(run: LossMatrix, settings: EvaluationSettings) -> pd.DataFrame:
    means = run.values.mean()
    tested = run.tested
    outcome = diebold_mariano(
        tested.sub(tested.get(settings.baseline, np.nan), axis=0).to_numpy(), settings.lags
    )
    return pd.DataFrame(
        {
            **run.labels,
            "model": means.index,
            "mean": means,
            "windows": len(run.values),
            "change": means / means.get(settings.baseline, np.nan) - 1,
            "statistic": outcome.statistic,
            "p_value": outcome.p_value,
            "lags": outcome.lags,
        }
    )
