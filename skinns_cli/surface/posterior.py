"""The correction that the quotes make likeliest, and its variance."""

from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.banded import Factor
from skinns_cli.surface.bands import SPLINES
from skinns_cli.surface.basis import SIZE, SPAN, Stencil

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
    """Weighted least squares for the gaps between the quotes and the theory."""

    def __init__(self, design: Design, prior: Floats, weights: Floats, gaps: Floats) -> None:
        self._design, self._weights, self._prior = design, weights, prior
        self._information = (design.products @ weights).reshape(-1, SPAN)
        self._factor = Factor(self.precision())
        self.correction = self._factor.solve(design.splines @ (weights * gaps)).reshape(-1, SIZE)
        self.errors = gaps - design.at_quotes @ self.correction.ravel()

    def precision(self) -> Floats:
        """A new band."""
        band = self._prior.copy()
        band[:, :SPAN] += self._information
        return band

    @cached_property
    def blocks(self) -> tuple[Floats, Floats]:
        """The correction's covariance within each smile, and with the next."""
        return self._factor.inverse_blocks()

    def left_out(self) -> tuple[Floats, Floats]:
        """Each quote's error against the fit that the others would give, and that's variance."""
        variance = self._design.variances(self.blocks[0])
        freedom = (1 - self._weights * variance).clip(1e-6, 1)
        return self.errors / freedom, variance / freedom

    @cached_property
    def variances(self) -> Floats:
        """Of the correction [smiles, positions], where bands are kept."""
        return np.einsum("jsp,sp->jp", self.blocks[0] @ SPLINES, SPLINES)

    def theory_variances(self, directions: Floats) -> Floats:
        """What the theory's own uncertainty adds to those, where the quotes do not remove it.

        `directions` [parameters, coefficients] is how a typical error in each parameter moves it.
        """
        moves = self._design.at_quotes @ directions.T
        weighted = moves * self._weights[:, None]
        sums = self._design.splines @ weighted
        absorbed = self._factor.solve(sums.T)
        information, axes = np.linalg.eigh(weighted.T @ moves - absorbed @ sums)
        errors = (axes / np.sqrt(1 + information.clip(0))).T @ (directions - absorbed)
        return np.square(errors.reshape(len(errors), len(self.correction), SIZE) @ SPLINES).sum(0)
