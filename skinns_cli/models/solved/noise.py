"""The noise in a window's quotes, in proportion to which the weights and phi are held back."""

from typing import NamedTuple

from torch import Tensor

from skinns_cli.models.solved.pooling import Pool, sums_by
from skinns_cli.models.solved.rows import Rows

NOISE_CELLS = (8, 14)  # the days are compared on cells of a fixed size, whatever the settings
_OWN_ERROR_FACTOR, _DAYS_ERROR_FACTOR = 24, 500
_HIDDEN_QUOTES = 20  # a network can fit about this many exactly, which hides their errors
_LEAST_NOISE = 3e-13  # with less ridge, rounding would spoil the steps


class Noise(NamedTuple):
    """Variances [windows] of errors over spot, times their scales."""

    whole: Tensor  # phi's priors are weighed against it
    bending: Tensor  # the part that could bend the surface; the ridge is in proportion to it


def noise_of(errors: Tensor, rows: Rows, cells: Pool, has_features: bool) -> Noise:
    """The quotes' own errors average out. A day's common error lasts, and does not.

    The days' errors bend a surface only so far as days quote different cells, as thin days and
    trending markets do. Daily features tell the days apart, whichever cells they quote.
    """
    weighted, counts = errors * rows.weights, errors.new_tensor(rows.counts)
    own = _OWN_ERROR_FACTOR * (weighted * errors).sum((1, 2)) / counts
    own = own * (1 + (_HIDDEN_QUOTES / counts) ** 2)

    deviations = weighted - rows.weights * weighted.sum(2, keepdim=True)
    sums, shares = (sums_by(rows.day, x, max(rows.counts)) for x in (deviations, rows.weights))
    daily = (sums / shares).gather(2, rows.day)
    common = (rows.weights * daily.square()).sum((1, 2))
    in_cells = (cells.shares * cells.mean(daily).square()).sum((1, 2))
    bending = _DAYS_ERROR_FACTOR * in_cells.square() / (common + _LEAST_NOISE)
    if has_features:
        bending = bending.maximum(common)
    return Noise((common + own).clamp(min=_LEAST_NOISE), (bending + own).clamp(min=_LEAST_NOISE))
