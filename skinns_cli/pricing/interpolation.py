"""Lagrange interpolation in tables whose grid points are whole numbers."""

from functools import cache

import numpy as np

STENCIL = 6  # grid points in each interpolating polynomial


@cache
def lagrange_polynomials() -> np.ndarray:
    """[powers, stencil]: the weight of each grid point, as a polynomial in the cell's offset."""
    offsets = np.arange(STENCIL) - (STENCIL // 2 - 1)
    return np.linalg.inv(np.vander(offsets, increasing=True))
