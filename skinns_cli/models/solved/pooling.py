"""Pooling a window's quotes, or its collocation points, into a few hundred cells."""

import math

import torch
from torch import Tensor

from skinns_cli.models.features import GROUPS
from skinns_cli.models.solved.surface import VolatilityEncoding, squashed
from skinns_cli.pricing.contracts import Contracts


class Pool:
    """One window's points in a grid of cells [maturities, strikes], even in the coordinates."""

    def __init__(
        self,
        encoding: VolatilityEncoding,
        points: Contracts,
        shape: tuple[int, int],
        group: Tensor | None = None,
    ) -> None:
        """`points` are [1, 1, rows]. Each `group` [rows] of days gets a share of the cells."""
        self._encoding, self._points, self.shape = encoding, points, shape
        self.coordinates = encoding.coordinates(points)
        distance, term = (coordinate.flatten() for coordinate in self.coordinates)
        if group is None:
            row = _bins(term, shape[0])
        else:
            maturities, strikes = (math.ceil(side / GROUPS**0.5) for side in shape)
            self.shape = (GROUPS * maturities, strikes)
            row = group * maturities + _bins(term, maturities)
        self._cell = row * self.shape[1] + _bins(squashed(distance), self.shape[1])
        self.counts = self._sums(torch.ones_like(term))

    def mean(self, values: Tensor) -> Tensor:
        """The mean [1, maturities, strikes] in each cell; that of all the rows in an empty one."""
        return (self._sums(values.flatten()) / self.counts).where(self.counts > 0, values.mean())

    def centres(self, one_maturity_a_row: bool = False) -> Contracts:
        """The contracts [1, maturities, strikes] at the cells' mean coordinates and states."""
        distance, term = map(self.mean, self.coordinates)
        if one_maturity_a_row:
            weights = self.counts + 1e-12
            term = (term * weights).sum(2, keepdim=True) / weights.sum(2, keepdim=True)
        rates = (self.mean(field) for field in (self._points.rate, self._points.dividend_yield))
        return self._encoding.at(self.states()).contracts(distance, term, *rates)

    def states(self) -> Tensor:
        """The cells' mean features [1, features, maturities * strikes]."""
        rows = () if self._encoding.states is None else self._encoding.states[0]
        means = [self.mean(row).view(1, 1, -1) for row in rows]
        return torch.cat([self.counts.new_empty(1, 0, self.counts.numel()), *means], 1)

    def _sums(self, values: Tensor) -> Tensor:
        return self._cell.bincount(values, self.shape[0] * self.shape[1]).view(1, *self.shape)


def _bins(values: Tensor, count: int) -> Tensor:
    """The number of each value's interval, among `count` equal ones over their range."""
    low, high = values.aminmax()
    return ((values - low) * (count / (high - low + 1e-9))).long()
