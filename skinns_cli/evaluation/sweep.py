"""A sweep of settings: each run's mean losses, and its test against that run's baseline."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from skinns_cli.evaluation.comparisons import compare
from skinns_cli.evaluation.sample import TESTED_METRICS, LossMatrix, loss_matrices, shared, stack
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.evaluation.significance import diebold_mariano
from skinns_cli.study.results import StudyResults

COLUMNS = "setting choice model metric horizon mean windows change statistic p_value lags"


def sweep_summary(study: StudyResults, settings: EvaluationSettings) -> pd.DataFrame:
    """Mean losses over the windows that all runs share. The unswept run has an empty `setting`."""
    if study.sweep.empty:
        return stack([], COLUMNS)
    swept = study.sweep.groupby(["setting", "value"], sort=False, observed=True)
    runs = {("", ""): study.losses, **dict(iter(swept))}
    matrices = [
        loss_matrices(run, study.models, study.windows, TESTED_METRICS, ()) for run in runs.values()
    ]
    parts = []
    for alike in zip(*matrices, strict=True):
        complete = shared(pd.concat(dict(enumerate(one.values for one in alike)), axis=1))
        for number, (setting, choice) in enumerate(runs):
            if len(complete) and number in complete.columns.get_level_values(0):
                run = replace(alike[0], values=complete[number].sort_index())
                parts.append(_summary(run, settings).assign(setting=setting, choice=choice))
    return stack(parts, COLUMNS)


def _summary(run: LossMatrix, settings: EvaluationSettings) -> pd.DataFrame:
    means = run.values.mean()
    pairs = product(means.index.intersection([settings.baseline]), means.index)
    tests = compare(run, pairs, partial(diebold_mariano, lags=settings.lags))
    change = means / means.get(settings.baseline, np.nan) - 1
    summary = tests.set_index("column").reindex(means.index)
    return summary.assign(
        **run.labels, model=means.index, mean=means, windows=len(run.values), change=change
    )
