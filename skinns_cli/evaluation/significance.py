"""Tests of equal predictive accuracy, and the model confidence set.

`differences` is always [windows, pairs]: the column model's loss less the row model's, and NaN
where either has none. A test returns columns of [pairs]. Its `p_value` is one-sided, in the
direction of the data, and `favours` names that direction: "column" or "row".
"""

import gc
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from arch.bootstrap import MCS
from scipy import stats
from scipy.linalg import toeplitz
from scipy.special import ndtr
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.sandwich_covariance import S_hac_simple

from skinns_cli.evaluation.sample import FEWEST_WINDOWS

LARGEST_EXACT_SAMPLE = 50
ROUNDING = 1e-13
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(32)

Tests = dict[str, Any]


def bartlett_lags(windows: int, lags: int | None) -> int:
    """The lags asked for, or the cube root of the sample rounded up; fewer than the sample."""
    wanted = int(np.ceil(np.cbrt(windows) - 1e-9)) if lags is None else lags
    return max(min(wanted, windows - 1), 0)


def diebold_mariano(differences: np.ndarray, lags: int | None = None) -> Tests:
    """Fixed-b tests, undefined (NaN) where the differences do not vary. Gaps are closed up.

    `p_normal` is the one-sided p-value by the normal approximation, which the paper uses.
    """
    series = [pair[np.isfinite(pair)] for pair in differences.T]
    sizes = [(len(pair), bartlett_lags(len(pair), lags)) for pair in series]
    used_lags = [used for _, used in sizes]
    statistic = np.array(list(map(_mean_over_standard_error, series, used_lags)))
    p_value = np.full(len(series), np.nan)
    for size in set(sizes):
        alike = np.isfinite(statistic) & [other == size for other in sizes]
        p_value[alike] = fixed_b_p_value(statistic[alike], *size) if alike.any() else []
    normal = {"p_normal": ndtr(-np.abs(statistic))}
    return _tests(differences, statistic, p_value, statistic, used_lags) | normal


def fixed_b_p_value(statistic: np.ndarray, windows: int, lags: int) -> np.ndarray:
    """One-sided p-values that allow for the bias and noise of the Bartlett variance.

    For independent normal differences the statistic is Z / sqrt(sum of w_i X_i^2), with Z and
    the X_i independent standard normals. This is the finite-sample form of Kiefer and Vogelsang's
    fixed-b distribution. Craig's formula for the normal tail makes its tail one smooth integral.
    """
    squares, original = np.unique(statistic**2, return_inverse=True)
    ratio = squares[:, None] / np.sin((_NODES + 1) * np.pi / 4) ** 2
    log_integrand = -np.log1p(ratio[..., None] * _chi_square_weights(windows, lags)).sum(-1) / 2
    return (np.exp(log_integrand) @ _NODE_WEIGHTS / 4)[original]


@lru_cache(maxsize=256)
def _chi_square_weights(windows: int, lags: int) -> np.ndarray:
    """[windows - 1]: the eigenvalues of the Bartlett variance, as a quadratic form."""
    kernel = toeplitz(np.maximum(1 - np.arange(windows) / (lags + 1), 0))
    centred = kernel - kernel.mean(axis=0) - kernel.mean(axis=1, keepdims=True) + kernel.mean()
    return np.linalg.eigvalsh(centred)[1:] / windows


def _mean_over_standard_error(series: np.ndarray, lags: int) -> float:
    if len(series) < FEWEST_WINDOWS:
        return np.nan
    total = series.sum()
    variance = S_hac_simple(series - total / len(series), lags).item()
    return total / variance**0.5 if variance > (ROUNDING * total) ** 2 else np.nan


def wilcoxon(differences: np.ndarray) -> Tests:
    """The statistic is W+, the rank sum of the positive differences. Zeros are dropped."""
    signed = np.nan_to_num(differences)
    ranked = np.count_nonzero(signed, axis=0)
    defined = (np.isfinite(differences).sum(axis=0) >= FEWEST_WINDOWS) & (ranked > 0)
    statistic, p_value = np.full((2, len(ranked)), np.nan)
    exact = ranked <= LARGEST_EXACT_SAMPLE
    for method, pairs in {"exact": defined & exact, "asymptotic": defined & ~exact}.items():
        if pairs.any():
            less, greater = (
                stats.wilcoxon(signed[:, pairs], alternative=side, method=method)
                for side in ("less", "greater")
            )
            statistic[pairs], p_value[pairs] = less.statistic, np.fmin(less.pvalue, greater.pvalue)
    return _tests(differences, statistic, p_value, statistic - ranked * (ranked + 1) / 4, np.nan)


def _tests(
    differences: np.ndarray,
    statistic: np.ndarray,
    p_value: np.ndarray,
    excess: np.ndarray,
    lags: list[int] | float,
) -> Tests:
    """`excess` is the statistic less its mean under the null."""
    return {
        "statistic": statistic,
        "p_value": p_value,
        "lags": np.full(len(statistic), lags, dtype=float),
        "p_two_sided": np.minimum(2 * p_value, 1),
        "favours": np.select([excess < 0, excess > 0], ["column", "row"], ""),
        "windows": np.isfinite(differences).sum(axis=0),
    }


def holm(p_values: pd.Series) -> pd.Series:
    """Holm's step-down adjustment. An undefined test is no member of the family."""
    defined = p_values.dropna()
    # statsmodels collects garbage on every call, which is slow unless the heap is frozen.
    gc.freeze()
    adjusted = multipletests(defined.to_numpy(), method="holm")[1] if len(defined) else []
    gc.unfreeze()
    return pd.Series(adjusted, defined.index, dtype=float).reindex(p_values.index)


def confidence_p_values(losses: np.ndarray, replications: int, seed: int) -> np.ndarray:
    """Model confidence set p-values [models] of `losses` [windows, models].

    This is Hansen, Lunde and Nason's (2011) range statistic. The set of coverage c holds the
    models whose p-value is above 1 - c.
    """
    # Models with identical losses cannot be told apart, so they stay or go together.
    distinct, original = np.unique(losses, axis=1, return_inverse=True)
    if distinct.shape[1] == 1:
        return np.ones(losses.shape[1])
    # The size only decides which models arch lists as included; the p-values do not depend on it.
    confidence_set = MCS(distinct, size=0.1, reps=replications, seed=seed)
    # Losses that differ by a constant have no variance, and the worse model gets a p-value of 0.
    with np.errstate(divide="ignore", invalid="ignore"):
        confidence_set.compute()
    return confidence_set.pvalues["Pvalue"].sort_index().to_numpy()[original.ravel()]
