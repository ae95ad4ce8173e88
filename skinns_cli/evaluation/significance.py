"""Tests of equal accuracy, for many pairs of models at once.

`differences` is always [windows, pairs]: the column model's loss less the row model's, and NaN
where either has none. One-sided p-values are for the direction in which the data point.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import ndtr

FEWEST_WINDOWS = 3
LARGEST_EXACT_SAMPLE = 50
ROUNDING = 1e-13


@dataclass(frozen=True)
class Outcome:
    """Each field is [pairs]. `direction` is negative where the column model did better."""

    statistic: np.ndarray
    p_value: np.ndarray
    direction: np.ndarray
    windows: np.ndarray
    lags: np.ndarray

    @property
    def p_two_sided(self) -> np.ndarray:
        return np.minimum(2 * self.p_value, 1)


def bartlett_lags(windows: np.ndarray | int, lags: int | None) -> np.ndarray:
    """The lags asked for, or the cube root of the sample rounded up; fewer than the sample."""
    wanted = np.ceil(np.cbrt(windows) - 1e-9) if lags is None else lags
    return np.maximum(np.minimum(wanted, np.subtract(windows, 1)), 0).astype(int)


def variance_of_sum(scores: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Newey-West variance [series] of the sum of `scores` [windows, series], of mean zero."""
    variance = np.square(scores).sum(axis=0)
    for lag in range(1, int(lags.max(initial=0)) + 1):
        weight = np.maximum(1 - lag / (lags + 1), 0)
        variance += 2 * weight * (scores[lag:] * scores[:-lag]).sum(axis=0)
    return variance


def diebold_mariano(differences: np.ndarray, lags: int | None = None) -> Outcome:
    """Undefined (NaN) where the differences do not vary. Missing windows are closed up."""
    present_first = np.argsort(np.isnan(differences), axis=0, kind="stable")
    differences = np.take_along_axis(differences, present_first, axis=0)
    windows = np.isfinite(differences).sum(axis=0)
    total = np.nansum(differences, axis=0)
    used_lags = bartlett_lags(windows, lags)
    centred = np.nan_to_num(differences - total / np.maximum(windows, 1))
    variance = variance_of_sum(centred, used_lags)
    defined = (windows >= FEWEST_WINDOWS) & (variance > (ROUNDING * total) ** 2)
    statistic = total / np.sqrt(np.where(defined, variance, np.nan))
    return Outcome(statistic, ndtr(-np.abs(statistic)), np.sign(statistic), windows, used_lags)


def wilcoxon(differences: np.ndarray) -> Outcome:
    """W+, the rank sum of the positive differences. Zeros are dropped and ties share a rank."""
    windows = np.isfinite(differences).sum(axis=0)
    sizes = np.where(differences == 0, np.nan, np.abs(differences))
    ranks = pd.DataFrame(sizes).rank().fillna(0).to_numpy(dtype=float)
    ranked = (ranks > 0).sum(axis=0)
    defined = (windows >= FEWEST_WINDOWS) & (ranked > 0)
    statistic = np.where(defined, (ranks * (differences > 0)).sum(axis=0), np.nan)
    expected = ranks.sum(axis=0) / 2
    excess = statistic - expected
    p_value = ndtr(-np.abs(excess) / np.sqrt(np.square(ranks).sum(axis=0) / 4))
    for pair in np.flatnonzero(defined & (ranked <= LARGEST_EXACT_SAMPLE)):
        doubled = np.sort(2 * ranks[ranks[:, pair] > 0, pair]).astype(int)
        smaller_sum = expected[pair] - abs(excess[pair])
        p_value[pair] = _exact_distribution(tuple(doubled.tolist()))[round(2 * smaller_sum)]
    return Outcome(statistic, p_value, np.sign(excess), windows, np.full(len(windows), np.nan))


@lru_cache(maxsize=256)
def _exact_distribution(ranks: tuple[int, ...]) -> np.ndarray:
    """P(sum <= s) for s = 0, 1, ... when each rank is counted with probability one half."""
    mass = np.ones(1)
    for rank in ranks:
        mass = (np.pad(mass, (0, rank)) + np.pad(mass, (rank, 0))) / 2
    return mass.cumsum()


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment. An undefined test is no member of the family."""
    tests = int(np.isfinite(p_values).sum())
    ascending = np.argsort(p_values)[:tests]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[ascending] = np.maximum.accumulate(p_values[ascending] * np.arange(tests, 0, -1))
    return np.minimum(adjusted, 1)
