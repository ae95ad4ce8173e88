"""Linear algebra on the coefficients of all smiles at once, in which only neighbours are coupled.

A symmetric matrix is held as a band [smiles * SIZE, WIDTH], whose entry (i, d) is the matrix's
(i, i + d). Every cost is linear in the number of smiles.
"""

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


def add_rows(
    band: Floats, rows: Floats, columns: np.ndarray, weights: Floats, targets: Floats
) -> np.ndarray:
    """Add weighted equations to the normal equations in `band`, and return their right-hand side.

    `rows` [equations, terms] multiply the flat coefficients at `columns`.
    """
    weighted = weights[:, None] * rows
    first, offset = columns[:, :, None], columns[:, None] - columns[:, :, None]
    is_upper = offset >= 0
    products = weighted[:, :, None] * rows[:, None]
    np.add.at(band.ravel(), (first * WIDTH + offset)[is_upper], products[is_upper])
    return np.bincount(columns.ravel(), (targets[:, None] * weighted).ravel(), len(band))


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
