"""Mean errors, their ranks and confidence sets, errors by bucket, and arbitrage violations."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from skinns_cli.evaluation import sample
from skinns_cli.evaluation.comparisons import SUMMARY_COLUMNS, against_baseline
from skinns_cli.evaluation.sample import WHOLE_SAMPLE, LossMatrix, shared, stack
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.evaluation.significance import confidence_p_values
from skinns_cli.study.windows.split import HORIZONS

# metric: (sum of squares, count)
BUCKET_SUMS = {
    "rmse": ("squared_error", "quotes"),
    "rmse_points": ("squared_points", "quotes"),
    "rmse_volatility": ("squared_volatility", "volatility_quotes"),
    "mshe": ("squared_hedge", "hedged"),
}


def mean_levels(
    matrices: Sequence[LossMatrix], models: pd.DataFrame, settings: EvaluationSettings
) -> pd.DataFrame:
    """Mean loss over the shared windows, ranked within each information set.

    A model that lacks too many windows to be ranked gets the mean of its own, and no rank.
    """
    information = models.set_index("model")["information"]
    parts = []
    for losses in matrices:
        complete = replace(losses, values=shared(losses.values))
        known = information.reindex(complete.values.columns)
        for era, part in sample.by_era(complete):
            level = _means(part.values, **losses.labels, era=era)
            level["rank"] = level["mean"].groupby(known).rank(method="min")
            enough = len(part.values) >= settings.verdict_windows
            if era == WHOLE_SAMPLE and losses.metric in sample.TESTED_METRICS and enough:
                for rivals in known.groupby(known).groups.values():
                    level.loc[rivals, "confidence_p"] = confidence_p_values(
                        part.tested[rivals].to_numpy(), settings.replications, settings.seed
                    )
            parts.append(level)
        unranked = losses.values.drop(columns=complete.values.columns)
        parts.append(_means(unranked, **losses.labels, era=WHOLE_SAMPLE))
    levels = stack(parts, "model information metric horizon era mean windows rank confidence_p")
    return levels.assign(
        information=levels["model"].map(information),
        in_confidence_set=levels["confidence_p"] > round(1 - settings.confidence, 12),
    ).dropna(subset="mean")


def _means(values: pd.DataFrame, **labels: object) -> pd.DataFrame:
    means = {"model": values.columns, "mean": values.mean(), "windows": values.count()}
    return pd.DataFrame(means | labels)


def level_and_shape(matrices: Sequence[LossMatrix], settings: EvaluationSettings) -> pd.DataFrame:
    """The error in volatility and its two parts, on the windows where all have the parts."""
    by_metric = {(losses.metric, losses.horizon): losses for losses in matrices}
    parts = []
    for horizon in HORIZONS:
        whole, level, shape = (by_metric[metric, horizon] for metric in sample.LEVEL_AND_SHAPE)
        known = shared(shape.values)
        share = (level.tested / whole.tested).reindex_like(known).mean()
        for losses in (whole, level, shape):
            summary = against_baseline(
                replace(losses, values=losses.values.reindex_like(known)), settings
            )
            parts.append(summary.assign(level_share=share))
    return stack(parts, f"{SUMMARY_COLUMNS} level_share")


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
        cells = rows.groupby(["moneyness", "maturity", "model"], observed=True).sum()
        for dimension in ("moneyness", "maturity"):
            sums = cells.groupby([dimension, "model"], observed=True).sum()
            sums = sums[sums[count] > 0].astype(float)
            mean = sums[squares] / sums[count]
            level = {
                "bucket": sums.index.get_level_values(0).astype(str),
                "model": sums.index.get_level_values(1).astype(str),
                "value": (mean if losses.metric == "mshe" else mean**0.5).to_numpy(),
                "quotes": sums[count].to_numpy(dtype=int),
            }
            labels = losses.labels | {"dimension": dimension, "windows": len(complete)}
            parts.append(pd.DataFrame(level | labels))
    return stack(parts, "model metric horizon dimension bucket value quotes windows")


def arbitrage_shares(arbitrage: pd.DataFrame) -> pd.DataFrame:
    """Per model and check, the grid points in violation and the windows that have any."""
    counts = arbitrage.assign(windows=1, windows_violated=arbitrage["violations"] > 0)
    sums = counts.groupby(["model", "check"], sort=False, observed=True)[
        ["points", "violations", "windows", "windows_violated"]
    ].sum()
    return sums.assign(share=sums["violations"] / sums["points"]).reset_index()
