"""How large the errors are: means, ranks and confidence sets, buckets and arbitrage."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from skinns_cli.evaluation.confidence_set import confidence_p_values, stationary_bootstrap
from skinns_cli.evaluation.sample import (
    TESTED_METRICS,
    WHOLE_SAMPLE,
    LossMatrix,
    by_era,
    eras,
    shared,
    stack,
)
from skinns_cli.evaluation.settings import EvaluationSettings

# metric: (sum of squares, count)
BUCKET_SUMS = {
    "rmse": ("squared_error", "quotes"),
    "rmse_points": ("squared_points", "quotes"),
    "rmse_volatility": ("squared_volatility", "volatility_quotes"),
    "mshe": ("squared_hedge", "hedged"),
}


def mean_levels(
    matrices: Sequence[LossMatrix],
    models: pd.DataFrame,
    windows: pd.DataFrame,
    settings: EvaluationSettings,
) -> pd.DataFrame:
    """Mean loss over the shared windows, ranked within each information set.

    A model that lacks too many windows to be ranked gets the mean of its own, and no rank.
    """
    information = models.set_index("model")["information"]
    draws = cache(lambda size: stationary_bootstrap(size, settings.replications, settings.seed))
    parts = []
    for losses in matrices:
        complete = shared(losses.values)
        era = eras(windows, losses.horizon, settings.era_starts)
        for label, values in by_era(complete, era):
            known = information.reindex(values.columns)
            level = _means(values).assign(**losses.labels, era=label)
            level["rank"] = level["mean"].groupby(known).rank(method="min")
            enough = len(values) >= settings.verdict_windows
            if label == WHOLE_SAMPLE and losses.metric in TESTED_METRICS and enough:
                level["confidence_p"] = np.nan
                for rivals in known.groupby(known).groups.values():
                    tested = losses.tested.loc[values.index, rivals].to_numpy()
                    p_values = confidence_p_values(tested, draws(len(values)))
                    level.loc[rivals, "confidence_p"] = p_values
            parts.append(level)
        unranked = losses.values.drop(columns=complete.columns)
        parts.append(_means(unranked).assign(**losses.labels, era=WHOLE_SAMPLE))
    levels = stack(parts, "model information metric horizon era mean windows rank confidence_p")
    return levels.assign(
        information=levels["model"].map(information),
        in_confidence_set=levels["confidence_p"] > round(1 - settings.confidence, 12),
    ).dropna(subset="mean")


def _means(values: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"model": values.columns, "mean": values.mean(), "windows": values.count()})


def bucket_levels(buckets: pd.DataFrame, matrices: Sequence[LossMatrix]) -> pd.DataFrame:
    """Errors by moneyness and by maturity, pooled over the quotes of the shared windows."""
    buckets = buckets.astype({"model": "category"})
    parts = []
    for losses in matrices:
        if losses.metric not in BUCKET_SUMS:
            continue
        squares, count = BUCKET_SUMS[losses.metric]
        complete = shared(losses.values)
        rows = buckets.loc[
            (buckets["horizon"] == losses.horizon)
            & buckets["window"].isin(complete.index)
            & buckets["model"].isin(complete.columns),
            ["model", "moneyness", "maturity", squares, count],
        ]
        for dimension in ("moneyness", "maturity"):
            sums = rows.groupby([dimension, "model"], observed=True)[[squares, count]].sum()
            sums = sums[sums[count] > 0].astype(float)
            mean = sums[squares] / sums[count]
            level = pd.DataFrame(
                {"value": mean if losses.metric == "mshe" else mean**0.5, "quotes": sums[count]}
            )
            level = level.rename_axis(["bucket", "model"]).reset_index()
            level = level.astype({"bucket": str, "model": str, "quotes": int})
            parts.append(level.assign(**losses.labels, dimension=dimension, windows=len(complete)))
    return stack(parts, "model metric horizon dimension bucket value quotes windows")


def arbitrage_shares(arbitrage: pd.DataFrame) -> pd.DataFrame:
    """Per model and check, the grid points in violation and the windows that have any."""
    counts = arbitrage.assign(windows=1, windows_violated=arbitrage["violations"] > 0)
    sums = counts.groupby(["model", "check"], sort=False, observed=True)[
        ["points", "violations", "windows", "windows_violated"]
    ].sum()
    return sums.assign(share=sums["violations"] / sums["points"]).reset_index()
