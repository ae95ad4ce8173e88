"""Losses as window-by-model matrices, and which windows a summary may use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skinns_cli.study.schedule import HORIZONS

TESTED_METRICS = ("rmse", "hedge_error", "mshe")
PRICING_METRICS = ("rmse", "rmse_points", "rmse_volatility")
HEDGING_METRICS = ("hedge_error", "mshe")
WHOLE_SAMPLE = "all"


@dataclass(frozen=True)
class LossMatrix:
    """`values` has a row per window and a column per model, with NaN for a missing fit."""

    metric: str
    horizon: int
    values: pd.DataFrame

    @property
    def labels(self) -> dict[str, object]:
        return {"metric": self.metric, "horizon": self.horizon}

    @property
    def tested(self) -> pd.DataFrame:
        """The paper squares each window's error before testing; mshe is a square already."""
        return self.values if self.metric == "mshe" else self.values**2


def loss_matrices(
    losses: pd.DataFrame, models: pd.DataFrame, metrics: Sequence[str]
) -> Iterator[LossMatrix]:
    for horizon in HORIZONS:
        scored = losses[losses["horizon"] == horizon]
        for metric in metrics:
            able = models["prices" if metric in PRICING_METRICS else "hedges"].astype(bool)
            values = scored.pivot(index="window", columns="model", values=metric)
            values = values.reindex(columns=list(models.loc[able, "model"])).astype(float)
            yield LossMatrix(metric, horizon, values.where(np.isfinite(values)).dropna(how="all"))


def shared(values: pd.DataFrame) -> pd.DataFrame:
    """The complete part of a loss matrix, so that failing in a hard month flatters no model.

    A model with at most half the windows of the fullest is left out, rather than cutting
    everyone's sample down to its own.
    """
    counts = values.count()
    return values.loc[:, counts > counts.max() / 2].dropna()


def eras(windows: pd.DataFrame, horizon: int, starts: Sequence[int]) -> pd.Series:
    """Each window's era, such as '2008-2010', by its test month. Indexed by window."""
    years = pd.to_datetime(windows.set_index("window")[f"test{horizon}_start"]).dt.year
    spans = years.groupby(np.searchsorted(sorted(starts), years, side="right"))
    first, last = (spans.transform(end).astype(str) for end in ("min", "max"))
    return first.where(first == last, first + "-" + last)


def by_era(values: pd.DataFrame, era: pd.Series) -> Iterator[tuple[str, pd.DataFrame]]:
    """The whole sample, then each era if there are several."""
    yield WHOLE_SAMPLE, values
    if era.nunique() > 1:
        yield from values.groupby(era.reindex(values.index))


def stack(parts: Sequence[pd.DataFrame], columns: str) -> pd.DataFrame:
    """`parts` end to end, with the space-separated `columns` even if there are no rows."""
    filled = [part for part in parts if len(part)]
    joined = pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()
    return joined.reindex(columns=columns.split())
