"""A sweep of settings: each run's mean losses, and its test against that run's baseline."""

from functools import reduce
from itertools import product

import numpy as np
import pandas as pd

from skinns_cli.evaluation.comparisons import SUMMARY_COLUMNS, against_baseline
from skinns_cli.evaluation.sample import TESTED_METRICS, LossMatrix, shared, stack
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.study.settings import UNDERLYING
from skinns_cli.study.windows.split import HORIZONS

COLUMNS = f"setting choice {SUMMARY_COLUMNS} shared_months first_month last_month"


def sweep_summary(sweep: pd.DataFrame, settings: EvaluationSettings) -> pd.DataFrame:
    """Mean losses over the test months that all runs share. The unswept run has no `setting`.

    Runs are matched by test month, since a change of schedule or dates renumbers the windows.
    A run that has none of the others' months is summarised on its own, as not `shared_months`.
    """
    sweep = sweep[sweep["setting"] != UNDERLYING]  # those runs have a summary of their own
    if sweep["setting"].eq("").all():
        return stack([], COLUMNS)
    runs = list(dict.fromkeys(zip(sweep["setting"], sweep["value"], strict=True)))
    sweep = sweep.assign(run=sweep.groupby(["setting", "value"], sort=False).ngroup())
    parts = []
    for horizon, metric in product(HORIZONS, TESTED_METRICS):
        scored = sweep[(sweep["horizon"] == horizon) & np.isfinite(sweep[metric].astype(float))]
        values = scored.pivot(index="test_month", columns=["run", "model"], values=metric)
        by_run = {run: shared(values[run]) for run in scored["run"].unique()}
        common = reduce(_overlap, (own.index for own in by_run.values()), pd.Index([]))
        for run, own in by_run.items():
            is_shared = common.isin(own.index).all()
            losses = own.loc[common] if is_shared else own
            summary = against_baseline(LossMatrix(metric, horizon, losses.astype(float)), settings)
            setting, choice = runs[run]
            summary = summary.assign(first_month=losses.index.min(), last_month=losses.index.max())
            parts.append(summary.assign(setting=setting, choice=choice, shared_months=is_shared))
    return stack(parts, COLUMNS)


def _overlap(months: pd.Index, others: pd.Index) -> pd.Index:
    """The months in both, or if there are none, those of the first that has any."""
    return next(filter(len, [months.intersection(others), months]), others)
