"""Pooling each window's quotes into about a hundred cells, for a block of windows at once."""

import math
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from skinns_cli.models.collocation import STANDARD_DEVIATIONS, STANDARD_MATURITIES
from skinns_cli.models.features import GROUPS
from skinns_cli.models.settings import OptionTraining
from skinns_cli.models.solved.surface import (
    MIDDLE_MATURITY,
    VolatilityEncoding,
    squashed,
    unsquashed,
)
from skinns_cli.pricing.contracts import Contracts

_FARTHEST = 5.0  # the distance beyond which no cell is added


class Region:
    """A rectangle for each window, in the squashed distance and the term: the cells' extent."""

    def __init__(self, distance: Tensor, term: Tensor, collocation: OptionTraining | None) -> None:
        """It holds the quotes' coordinates [windows, 1, rows], and any `collocation` region."""
        self.distance, self.term = distance, term
        self.places = torch.cat([squashed(distance), term], 1)
        low, high = self.places.aminmax(dim=2, keepdim=True)
        if collocation and collocation.collocation == "standard":
            distances = low.new_tensor([-STANDARD_DEVIATIONS, STANDARD_DEVIATIONS]).asinh()
            terms = (low.new_tensor(STANDARD_MATURITIES) / MIDDLE_MATURITY).log()
            least, most = torch.stack([squashed(distances), terms]).split(1, 1)
            low, high = low.minimum(least), high.maximum(most)
        elif collocation and collocation.collocation == "grid":
            margin = collocation.collocation_margin * (high - low)
            farthest = squashed(low.new_tensor([_FARTHEST]))
            limit = torch.stack([farthest, farthest + math.inf])  # the term has none
            low = low.minimum((low - margin).maximum(-limit))
            high = high.maximum((high + margin).minimum(limit))
        self.low, self.size = low, high - low + 1e-9


class Pool:
    """A grid of cells [maturities, strikes], even over a region.

    A cell's contract is at the mean distance of its quotes, or in its middle if it has none. The
    cells of a row share one maturity, which spares a theory most of its work.
    """

    def __init__(
        self,
        encoding: VolatilityEncoding,
        points: Contracts,
        weights: Tensor,
        region: Region,
        shape: tuple[int, int],
        group: Tensor | None = None,
    ) -> None:
        """`points`, their `weights` and each one's `group` of days are [windows, 1, rows].

        A window's weights sum to one. Each group gets a share of the cells.
        """
        self._encoding, self._region = encoding, region
        self._points, self._weights = points, weights
        maturities, strikes = (
            shape if group is None else (math.ceil(n / GROUPS**0.5) for n in shape)
        )
        self._sides = weights.new_tensor([[strikes], [maturities]])
        self.shape = (maturities * (1 if group is None else GROUPS), strikes)
        self.cell = self._cell_at(region.places)
        if group is not None:
            self.cell += group * (maturities * strikes)
        self.shares = sums_by(self.cell, weights, math.prod(self.shape))  # [windows, 1, cells]

    def locate(self, points: Contracts) -> Tensor:
        """The nearest cell [windows, 1, rows] to each of any points, in the first group of days."""
        distance, term = replace(self._encoding, states=None).coordinates(points)
        return self._cell_at(torch.cat([squashed(distance), term], 1))

    def _cell_at(self, places: Tensor) -> Tensor:
        steps = (places - self._region.low) * (self._sides / self._region.size)
        column, row = steps.relu().minimum(self._sides - 1).long().split(1, 1)
        return row * self.shape[1] + column

    def mean(self, values: Tensor) -> Tensor:
        """[windows, kinds, cells] of [windows, kinds, rows]; empty cells get the overall mean."""
        sums = sums_by(self.cell, values * self._weights, self.shares.shape[2])
        return (sums / self.shares).where(self.shares > 0, sums.sum(2, keepdim=True))

    @cached_property
    def states(self) -> Tensor:
        """The cells' mean features [windows, features, cells]."""
        states = self._encoding.states
        return self.shares[:, :0] if states is None else self.mean(states)

    @cached_property
    def centres(self) -> Contracts:
        """The cells' contracts [windows, maturities, strikes]."""
        region, points = self._region, self._points
        columns = torch.cat([region.distance, region.term, points.rate, points.dividend_yield], 1)
        distance, term, *rates = self.mean(columns).unflatten(2, self.shape).unbind(1)
        shares = self.shares.view_as(term)
        row_shares = shares.sum(2, keepdim=True)
        term = (term * shares).sum(2, keepdim=True) / row_shares
        middle_distance, middle_term = (self._middles(axis) for axis in (0, 1))
        distance = distance.where(shares > 0, unsquashed(middle_distance)[:, None])
        term = term.where(row_shares > 0, middle_term[..., None])
        return self._encoding.at(self.states).contracts(distance, term, *rates)

    def _middles(self, axis: int) -> Tensor:
        """[windows, strikes] for the first axis, and [windows, maturities] for the second."""
        side, region = self._sides[axis], self._region
        steps = torch.arange(self.shape[1 - axis], device=side.device) % side + 0.5
        return region.low[:, axis] + region.size[:, axis] * (steps / side)


def sums_by(label: Tensor, values: Tensor, count: int) -> Tensor:
    """[windows, kinds, count], of `values` [windows, kinds, rows] by `label` [windows, 1, rows]."""
    sums = values.new_zeros(*values.shape[:2], count)
    if values.is_cpu:
        return sums.scatter_add_(2, label.expand_as(values), values)
    return add_in_order(sums, label, values)


def add_in_order(sums: Tensor, label: Tensor, values: Tensor) -> Tensor:
    """A GPU scatters in any order, which would change the last digits from run to run."""
    windows, kinds, count = sums.shape
    first = count * torch.arange(windows * kinds, device=sums.device).view(windows, kinds, 1)
    return sums.view(-1).index_put_((first + label,), values, accumulate=True).view_as(sums)
