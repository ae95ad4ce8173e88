"""Tests and intervals for mean daily losses, which persist for weeks.

A Bartlett variance rejects a true null a third of the time on two months of such losses. So the
variance of the mean comes from the series' slowest cosines, as in Mueller's low-frequency
inference. Given the persistence of an AR(1), the mean over that standard error is Student's t.
The persistence is unknown, so each value counts by its likelihood.
"""

from functools import lru_cache

import numpy as np
from scipy import fft, special, stats
from scipy.linalg import matmul_toeplitz
from scipy.optimize import elementwise

from skinns_cli.evaluation.significance import ROUNDING, Tests

_COSINES = 24
_DECAYS = np.geomspace(2, 400, 12)  # the sample's length over the time in which a shock fades


def ratio_tests(
    losses: np.ndarray, first: np.ndarray, second: np.ndarray, significance: float
) -> Tests:
    """The ratios of the mean `losses` [days, models] of the `first` models to the `second`.

    Each has an interval, `low` to `high`, which excludes one just when `p_two_sided` is below
    `significance`. All three are NaN where the ratio does not vary from day to day.
    """
    days, means = len(losses), losses.mean(axis=0)
    means = np.where(means > 0, means, np.nan)
    ratio = means[first] / means[second]
    # To first order, the log of a ratio errs by the mean of the difference of these series.
    slow = fft.dct(losses / means, axis=0, norm="ortho")[1 : _COSINES + 1]
    cosines = slow[:, first] - slow[:, second]
    varies = np.square(cosines).sum(axis=0) > ROUNDING**2 * days
    p_value, reach = np.full((2, len(ratio)), np.nan)
    if varies.any():
        errors = _Errors(cosines[:, varies], days)
        p_value[varies] = errors.tail(abs(np.log(ratio[varies])))
        reach[varies] = errors.reach(significance / 2)
    return {
        "ratio": ratio,
        "low": ratio * np.exp(-reach),
        "high": ratio * np.exp(reach),
        "p_value": p_value,
        "p_two_sided": 2 * p_value,
    }


class _Errors:
    """The error in the mean of each series: a mixture of Student's t, with a scale per decay."""

    def __init__(self, cosines: np.ndarray, days: int) -> None:
        self._degrees = len(cosines)
        of_mean, of_cosines = np.split(_variances(days), [1], axis=1)
        innovation = (1 / of_cosines) @ cosines**2 / self._degrees
        deviance = np.log(of_cosines).sum(axis=1)[:, None] + self._degrees * np.log(innovation)
        self._weights = special.softmax(-deviance / 2, axis=0)
        self._scales = np.sqrt(innovation * of_mean / days)

    def tail(self, error: np.ndarray, series: np.ndarray | slice = slice(None)) -> np.ndarray:
        tails = special.stdtr(self._degrees, -error / self._scales[:, series])
        return (self._weights[:, series] * tails).sum(axis=0)

    def reach(self, probability: float) -> np.ndarray:
        """The error that is exceeded with this probability."""
        each = self._scales * stats.t.isf(probability, self._degrees)
        return elementwise.find_root(
            lambda error, series: self.tail(error, series) - probability,
            (each.min(axis=0) / 2, each.max(axis=0) * 2),
            args=(np.arange(each.shape[1]),),
            tolerances={"xrtol": 1e-6},
        ).x


@lru_cache(maxsize=64)
def _variances(days: int) -> np.ndarray:
    """[decays, 1 + cosines]: of the constant and of each cosine, under an AR(1) of variance one."""
    basis = fft.idct(np.eye(days, min(days, _COSINES + 1)), axis=0, norm="ortho")
    correlations = np.exp(-np.outer(_DECAYS / days, np.arange(days)))
    return np.array([(basis * matmul_toeplitz(row, basis)).sum(axis=0) for row in correlations])
