"""Linear algebra on the coefficients of all smiles at once, in which only neighbours are coupled.

A symmetric matrix is held as a band [smiles * SIZE, WIDTH], whose entry (i, d) is the matrix's
(i, i + d). Every cost is linear in the number of smiles.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import lapack

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.basis import SIZE

WIDTH = 2 * SIZE
_UPPER = np.triu(np.ones((SIZE, SIZE)))


def band_of(blocks: Floats) -> Floats:
    """From each smile's rows [..., SIZE, WIDTH], for its own columns and the next smile's."""
    padded = np.concatenate([blocks, np.zeros_like(blocks)], axis=-1)
    rows = np.arange(SIZE)[:, None]
    return padded[..., rows, rows + np.arange(WIDTH)]


class Equations(NamedTuple):
    """Weighted linear equations, each in a few coefficients of one smile or of two neighbours."""

    rows: Floats  # [equations, terms]
    columns: np.ndarray  # the flat coefficient that each term multiplies
    weights: Floats
    targets: Floats

    def at(self, coefficients: Floats) -> Floats:
        return (self.rows * coefficients.take(self.columns)).sum(1)

    def add_to(self, band: Floats, origin: Floats) -> np.ndarray:
        """Add them to normal equations, and return their side. Targets count from `origin`."""
        weighted = self.weights[:, None] * self.rows
        first = self.columns[:, :, None]
        offset = self.columns[:, None] - first
        products = weighted[:, :, None] * self.rows[:, None] * (offset >= 0)
        np.add.at(band.ravel(), (first * WIDTH + offset.clip(0)).ravel(), products.ravel())
        side = (self.targets + self.at(origin))[:, None] * weighted
        return np.bincount(self.columns.ravel(), side.ravel(), len(band))


class Factor:
    """A band's Cholesky factor, which takes the band's place in memory."""

    def __init__(self, band: Floats) -> None:
        self._factor, failure = lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)
        if failure:
            raise FloatingPointError("the surface's equations are singular")

    def solve(self, vectors: Floats) -> Floats:
        """For one flat vector, or for each of several rows."""
        return lapack.dpbtrs(self._factor, vectors.T, lower=1)[0].T

    def inverse_blocks(self) -> tuple[Floats, Floats]:
        """The inverse's blocks [smiles, SIZE, SIZE] on the diagonal, and those just above it."""
        band = self._factor.T
        count, step = len(band) // SIZE, band.itemsize
        strides = (SIZE * WIDTH * step, (WIDTH - 1) * step, step)
        blocks = as_strided(band, (count, SIZE, WIDTH), strides)
        roots = blocks[..., :SIZE] * _UPPER
        for root in roots:
            lapack.dtrtri(root.T, lower=1, overwrite_c=1)
        own = roots @ np.ascontiguousarray(roots.mT)
        gain, across = -roots @ blocks[..., SIZE:], np.zeros_like(own)
        for smile in range(count - 2, -1, -1):
            np.dot(gain[smile], own[smile + 1], out=across[smile])
            own[smile] += np.dot(across[smile], gain[smile].T)
        return own, across
