"""Losses as window-by-model matrices, their eras, and the windows that models share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from skinns_cli.study.windows.split import HORIZONS

TESTED_METRICS = ("rmse", "rmse_volatility", "hedge_error", "mshe")
PRICING_METRICS = ("rmse", "rmse_points", "rmse_volatility")
LEVEL_AND_SHAPE = ("rmse_volatility", "rmse_level", "rmse_shape")
HEDGING_METRICS = ("hedge_error", "mshe")
WHOLE_SAMPLE = "all"
FEWEST_WINDOWS = 3  # for a test


@dataclass(frozen=True)
class LossMatrix:
    """`values` has a row per window and a column per model, with NaN for a missing fit.

    `eras` gives each window's era, such as '2008-2010'.
    """

    metric: str
    horizon: int
    values: pd.DataFrame
    eras: pd.Series = field(default_factory=pd.Series)

    @property
    def labels(self) -> dict[str, object]:
        return {"metric": self.metric, "horizon": self.horizon}

    @cached_property
    def tested(self) -> pd.DataFrame:
        """The losses that tests compare: each window's squared error. MSHE is a square already."""
        return self.values if self.metric == "mshe" else self.values**2


def loss_matrices(
    losses: pd.DataFrame,
    models: pd.DataFrame,
    windows: pd.DataFrame,
    metrics: Sequence[str],
    era_starts: Sequence[int],
) -> Iterator[LossMatrix]:
    """A matrix for each horizon and metric, of the models that price or that hedge."""
    for horizon in HORIZONS:
        scored = losses[losses["horizon"] == horizon].set_index(["window", "model"])
        months = windows.set_index("window")[f"test{horizon}_start"]
        eras = _eras(months[months.index.isin(scored.index.unique("window"))], era_starts)
        for metric in metrics:
            able = models["hedges" if metric in HEDGING_METRICS else "prices"].astype(bool)
            values = scored[metric].astype(float).unstack()
            values = values.reindex(columns=list(models.loc[able, "model"]))
            values = values.where(np.isfinite(values)).dropna(how="all")
            yield LossMatrix(metric, horizon, values, eras)


def shared(values: pd.DataFrame) -> pd.DataFrame:
    """The windows that every model has, so that failing in a hard month flatters no model.

    A model with at most half the windows of the fullest is left out, rather than cutting
    everyone's sample down to its own.
    """
    counts = values.count()
    return values.loc[:, counts > counts.max() / 2].dropna()


def _eras(months: pd.Series, starts: Sequence[int]) -> pd.Series:
    years = pd.to_datetime(months).dt.year
    spans = years.groupby(np.searchsorted(sorted(starts), years, side="right"))
    first, last = (spans.transform(end).astype(str) for end in ("min", "max"))
    return first.where(first == last, first + "-" + last)


def by_era(losses: LossMatrix) -> Iterator[tuple[str, LossMatrix]]:
    """The whole sample, then each era if there are several."""
    yield WHOLE_SAMPLE, losses
    if losses.eras.nunique() > 1:
        for era, values in losses.values.groupby(losses.eras.reindex(losses.values.index)):
            yield era, replace(losses, values=values)


def stack(parts: Sequence[pd.DataFrame], columns: str) -> pd.DataFrame:
    """`parts` end to end, with the space-separated `columns` even if there are no rows."""
    filled = [part for part in parts if len(part)]
    joined = pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()
    return joined.reindex(columns=columns.split())
