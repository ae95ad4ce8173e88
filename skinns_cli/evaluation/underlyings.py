"""A sweep of `data.secid`: each underlying's mean losses, and those of all together."""

from collections.abc import Callable
from itertools import product

import pandas as pd

from skinns_cli.evaluation.comparisons import SUMMARY_COLUMNS
from skinns_cli.evaluation.sample import LossMatrix, shared, stack
from skinns_cli.study.settings import UNDERLYING

POOLED = ""  # in place of an underlying's name
METRICS = ("rmse", "rmse_volatility")


def by_underlying(
    runs: pd.DataFrame, time: str, summarise: Callable[[LossMatrix], pd.DataFrame]
) -> pd.DataFrame:
    """`runs` has the losses of every run of a sweep, each at its date in the column `time`.

    Each underlying counts on its own dates. Shocks are common to underlyings, so the pooled
    losses are one series: each date's mean over those that it has.
    """
    swept = runs[runs["setting"] == UNDERLYING]
    runs = pd.concat([runs[runs["setting"] == ""], swept]) if len(swept) else swept
    runs = runs.drop_duplicates(["underlying", "model", "horizon", time])
    parts = []
    for (horizon, rows), metric in product(runs.groupby("horizon"), METRICS):
        values = rows.pivot(index=["underlying", time], columns="model", values=metric)
        values = shared(values.astype(float).dropna(how="all"))
        own = {name: days.droplevel(0) for name, days in values.groupby(level=0, observed=True)}
        for name, losses in (own | {POOLED: values.groupby(level=1).mean()}).items():
            parts.append(summarise(LossMatrix(metric, horizon, losses)).assign(underlying=name))
    return stack(parts, f"underlying {SUMMARY_COLUMNS}")
