"""How much a standard error grows when errors persist from one period to the next.

The long-run variance is prewhitened with an AR(1) (Andrews and Monahan, 1992). What that leaves
is measured by equal-weighted cosines (Lazarus, Lewis, Stock and Watson, 2018), because one AR(1)
understates a persistent series that also holds independent noise.
"""

from typing import NamedTuple

import scipy
import torch
from torch import Tensor

_MOST_AUTOCORRELATION = 0.97
_FEWEST_COSINES = 3
_FEWEST_DEGREES_OF_FREEDOM = 2


class Persistence(NamedTuple):
    inflation: Tensor  # [columns]: the standard error over that under independence
    degrees_of_freedom: Tensor  # [columns]: of Student's t


def autocorrelation(series: Tensor) -> Tensor:
    """The lag-one autocorrelation of each column of [periods, columns]; 0 if it is constant."""
    centred = series - series.mean(0)
    return ((centred[1:] * centred[:-1]).sum(0) / centred.square().sum(0)).nan_to_num(0)


def persistence(series: Tensor) -> Persistence:
    """The correction for the sum of each column of `series` [periods, columns]."""
    periods, sample = len(series), autocorrelation(series)
    # A sample autocorrelation r is too low by about (1 + 4 r) / n.
    rho = (sample + (1 + 4 * sample) / periods).clamp(0, _MOST_AUTOCORRELATION)
    innovations = series[1:] - rho * series[:-1]
    count = max(round(0.6 * periods**0.5), _FEWEST_COSINES)
    cosines = torch.from_numpy(scipy.fft.dct(innovations.numpy(), axis=0, norm="ortho"))[
        1 : count + 1
    ]
    long_run = cosines.square().mean(0) / (1 - rho) ** 2
    # Both the cosines' mean square and rho are estimates, and their uncertainties add.
    freedom = 1 / (1 / count + (1 + rho) / (periods * (1 - rho)))
    return Persistence(
        (long_run / series.var(0)).sqrt().nan_to_num(1, 1),
        freedom.clamp(min=_FEWEST_DEGREES_OF_FREEDOM),
    )
