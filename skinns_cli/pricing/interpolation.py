"""Lagrange interpolation, with derivatives, in tables whose grid points are whole numbers."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

STENCIL = 6  # grid points in each interpolating polynomial
POINTS_AT_ONCE = 1 << 13  # so that their patches stay in the cache


class Stencil(NamedTuple):
    """Where each of n positions reads a table along one axis."""

    indices: Tensor  # [stencil, n]
    weights: Tensor  # [1 + derivatives, stencil, n]


@cache
def lagrange_polynomials() -> np.ndarray:
    """[powers, stencil]: the weight of each grid point, as a polynomial in the cell's offset."""
    offsets = np.arange(STENCIL) - (STENCIL // 2 - 1)
    return np.linalg.inv(np.vander(offsets, increasing=True))


def grid_around(positions: Tensor) -> Tensor:
    """The grid points that these positions need, with one to spare on each side."""
    first, last = (int(end.floor()) for end in positions.aminmax())
    return torch.arange(first - STENCIL // 2, last + STENCIL // 2 + 2).to(positions)


def stencil(positions: Tensor, first: int, derivatives: int) -> Stencil:
    """For positions [n] along an axis whose first grid point is `first`."""
    cell, steps = positions.floor(), torch.arange(STENCIL, device=positions.device)[:, None]
    offset, powers = positions - cell, positions.new_ones(STENCIL, len(positions))
    for degree in range(1, STENCIL):
        torch.mul(powers[degree - 1], offset, out=powers[degree])
    polynomials = [positions.new_tensor(lagrange_polynomials())]
    for _ in range(derivatives):
        polynomials.append((polynomials[-1] * steps).roll(-1, 0))
    return Stencil(
        cell.long() + (steps - first - STENCIL // 2 + 1), torch.stack(polynomials).mT @ powers
    )


def interpolated(table: Tensor, rows: Stencil, columns: Stencil) -> tuple[Tensor, ...]:
    """The value, its first two derivatives across columns, and its first across rows; each [n]."""
    patch = table.take((rows.indices * table.shape[1])[:, None] + columns.indices)
    along, slope = ((patch * weights[:, None]).sum(0) for weights in rows.weights)
    return *(along * columns.weights).sum(1), (slope * columns.weights[0]).sum(0)
