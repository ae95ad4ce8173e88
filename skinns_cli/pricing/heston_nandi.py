"""Heston and Nandi's (2000) GARCH(1,1) under the pricing measure, in steps of one trading day.

With z standard normal, the forward's log return and the next day's variance are

    r = -h / 2 + z sqrt(h),    h' = omega + beta h + alpha (z - gamma sqrt(h))^2.

The log characteristic function of n days' return is A_n + B_n h, by a recursion in n.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.parameters import Phi

STEPS_A_YEAR = 252

# One recursion on this grid serves every maturity. A and B over u^2 + 1/4 vary slowly along it.
_GRID_STEP, _GRID_SIZE = 0.05, 200
_FREQUENCIES = np.sinh(_GRID_STEP * np.arange(_GRID_SIZE))


@dataclass(frozen=True)
class HestonNandi:
    """Variances are daily."""

    omega: float
    alpha: float
    beta: float
    gamma: float

    @property
    def long_run_variance(self) -> float:
        return (self.omega + self.alpha) / (1 - self.beta - self.alpha * self.gamma**2)

    def variances(self, log_returns: Iterable[float]) -> list[float]:
        """The next day's variance before any return, which is the long-run one, and after each."""
        path = [variance := self.long_run_variance]
        for log_return in log_returns:
            surprise = log_return + (0.5 - self.gamma) * variance
            variance = self.omega + self.beta * variance + self.alpha * surprise**2 / variance
            path.append(variance)
        return path

    def moved(self, variance: float, log_return: float) -> float:
        """`variance`, changed by as much as this next return would change the one after it."""
        return variance + self.alpha * log_return * (log_return / variance + 1 - 2 * self.gamma)

    def coefficients(self, years: float) -> "CharacteristicTable":
        """The characteristic function for maturities of up to `years`."""
        power = 0.5 + 1j * _FREQUENCIES
        linear = power * (self.gamma - 0.5) - self.gamma**2 / 2
        square = (power - self.gamma) ** 2 / 2
        slopes = np.zeros((math.ceil(years * STEPS_A_YEAR) + 2, _GRID_SIZE), complex)
        for before, after in pairwise(slopes):
            after[:] = linear + self.beta * before + square / (1 - 2 * self.alpha * before)
        steps = self.omega * slopes - np.log(1 - 2 * self.alpha * slopes) / 2
        table = np.stack([steps.cumsum(0) - steps, slopes]) / (_FREQUENCIES**2 + 0.25)
        return CharacteristicTable(torch.from_numpy(table))


@dataclass(frozen=True)
class CharacteristicTable:
    values: Tensor  # A and B over u^2 + 1/4, [2, days, frequencies]

    def log_characteristic(self, u: Tensor, maturity: Tensor, phi: Phi) -> Tensor:
        """As `fourier_call` takes it, given the next day's variance `phi["variance"]`.

        A maturity between two whole days is interpolated.
        """
        days = maturity * STEPS_A_YEAR
        place = (u.real.asinh() / _GRID_STEP).clamp(max=_GRID_SIZE - 1.5)
        corner = days.long() * _GRID_SIZE + place.long()
        table, across = self.values.flatten(1), place.frac()
        earlier, later = (
            table[:, index] * (1 - across) + table[:, index + 1] * across
            for index in (corner, corner + _GRID_SIZE)
        )
        constant, slope = earlier + (later - earlier) * days.frac()
        return (constant + slope * phi["variance"]) * (u.real**2 + 0.25)
