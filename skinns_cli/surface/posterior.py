"""The correction and the theory's parameters that the quotes make likeliest, and their variance."""

from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.banded import Factor
from skinns_cli.surface.basis import SIZE, SPAN, Stencil

_SHIFT = 0
_LEFT, _RIGHT = np.triu_indices(SPAN)
_ROWS = np.arange(SIZE)[:, None]
_DIAGONALS = (_ROWS * SIZE + np.minimum(_ROWS + np.arange(SPAN), SIZE - 1)).ravel()
_TWICE = np.array([1.0] + [2.0] * (SPAN - 1))  # off the diagonal


class Design:
    """How the quotes depend on the flat coefficients of `count` smiles."""

    def __init__(self, smile: np.ndarray, points: Stencil, count: int) -> None:
        first, values = (smile * SIZE + points.first).astype(np.int32)[:, None], points.weights[0]
        self.splines = _by_quote(values, first + np.arange(SPAN, dtype=np.int32), count * SIZE)
        places = first * SPAN + (_LEFT * SPAN + _RIGHT - _LEFT).astype(np.int32)
        products = values.take(_LEFT, 1) * values.take(_RIGHT, 1)
        self.products = _by_quote(products, places, count * SIZE * SPAN)
        self.at_quotes, self._products_at_quotes = self.splines.T, self.products.T

    def variances(self, blocks: Floats) -> Floats:
        """At each quote, given the covariance [smiles, SIZE, SIZE] of each smile's coefficients."""
        band = blocks.reshape(len(blocks), -1)[:, _DIAGONALS].reshape(-1, SPAN) * _TWICE
        return self._products_at_quotes @ band.ravel()


def _by_quote(values: Floats, rows: np.ndarray, height: int) -> csc_array:
    starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
    return csc_array((values.ravel(), rows.ravel(), starts), (height, len(values)))


class Posterior:
    """Weighted least squares for the gaps between the quotes and the theory.

    `directions` [parameters, coefficients] is how the theory moves for a typical error in each of
    its parameters, and `moves` is the same at the quotes. They are estimated with the correction.
    """

    def __init__(
        self,
        design: Design,
        prior: Floats,
        weights: Floats,
        gaps: Floats,
        directions: Floats,
        moves: Floats,
    ) -> None:
        self.precision = prior
        self.precision[:, :SPAN] += (design.products @ weights).reshape(-1, SPAN)
        self._factor = Factor(self.precision.copy())
        targets = np.vstack([gaps, moves])
        weighted = targets * weights
        sums = (design.splines @ weighted.T).T
        absorbed = self._factor.solve(sums)
        left = weighted @ targets.T - sums @ absorbed.T
        values, vectors = np.linalg.eigh(left[1:, 1:])
        root = vectors.T / np.sqrt(1 + values.clip(0))[:, None]
        self.shift = _SHIFT * root.T @ (root @ left[0, 1:])
        self.lab = left[0, 0] - self.shift @ left[0, 1:] + _SHIFT * np.log1p(values).sum()
        self.correction = (absorbed[0] - self.shift @ absorbed[1:]).reshape(-1, SIZE)
        self.change = self.correction + (self.shift @ directions).reshape(-1, SIZE)
        self.theory_errors = root @ (directions - absorbed[1:])

    @cached_property
    def blocks(self) -> tuple[Floats, Floats]:
        """The correction's covariance within each smile, and with the next, given the theory."""
        return self._factor.inverse_blocks()

    @cached_property
    def covariance(self) -> Floats:
        """Of each smile's coefficients, with the theory's own uncertainty."""
        errors = self.theory_errors.T.reshape(len(self.correction), SIZE, -1)
        return self.blocks[0] + errors @ errors.mT
