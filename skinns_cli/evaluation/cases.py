"""The cases of a daily study: each is one hold-out at one horizon, under one set of settings."""

from typing import get_args

import pandas as pd

from skinns_cli.study.settings import UNDERLYING
from skinns_cli.study.windows.split import HoldoutName

# A sweep of these makes other cases. A sweep of anything else makes variations of one.
_SCHEDULE = ("", "schedule", "schedule.holdout", "schedule.quotes", "schedule.days_ahead")


def cases_of(runs: pd.DataFrame, losses: pd.DataFrame) -> pd.DataFrame:
    """A row for each case that has a score, with its `run`, in the order of the report."""
    cases = losses[["run", "horizon"]].drop_duplicates().join(runs, on="run")
    cases = cases[cases["setting"] != UNDERLYING]
    is_variation = ~cases["setting"].isin(_SCHEDULE)
    cases = cases.assign(
        setting=cases["setting"].where(is_variation, ""),
        choice=cases["value"].where(is_variation, ""),
        few_quotes=cases["few_quotes"].where(cases["holdout"] == "few", 0),
        variation=cases["run"].where(is_variation, -1),
        place=cases["holdout"].map(get_args(HoldoutName).index),
    ).sort_values(["variation", "place", "few_quotes", "horizon", "run"])
    names = [
        " ".join(filter(None, [case.holdout, str(case.few_quotes or case.horizon or "")]))
        + (case.setting and f" [{case.setting}={case.choice}]")
        for case in cases.itertuples()
    ]
    columns = ["case", "holdout", "few_quotes", "horizon", "setting", "choice", "run"]
    return cases.assign(case=names).drop_duplicates("case")[columns]
