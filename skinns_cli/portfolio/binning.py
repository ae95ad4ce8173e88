"""A window's stock-days, pooled into bins of similar prices.

Where the network is constant within each bin, the squared error on the bins' means differs from
that on all the rows by a constant. A step on the bins is thus nearly a full-batch step, and it has
none of the noise that keeps sampled steps from fitting the day's range and close.
"""

from typing import NamedTuple

import numpy as np

_SPLITS = 9
BINS = 2**_SPLITS


class Bins(NamedTuple):
    rows: np.ndarray  # [BINS, 5]: each bin's mean prices and mean return; zero if it is empty
    day_shares: np.ndarray  # [stocks, BINS]: the share of each stock's days that fall in the bin


def binned(rows: np.ndarray) -> Bins:
    """`rows` are [stocks, days, 5], with a NaN return where missing. Stocks count equally."""
    known = np.isfinite(rows[..., -1])
    stock, values = np.nonzero(known)[0], rows[known].astype(float)
    share, bin_of = 1 / known.sum(1)[stock], _bin_numbers(values[:, :-1])
    day_shares = np.bincount(stock * BINS + bin_of, share, len(rows) * BINS).reshape(-1, BINS)
    return Bins(_means(values, bin_of, share).astype(np.float32), day_shares.astype(np.float32))


def _bin_numbers(prices: np.ndarray) -> np.ndarray:
    """Splits every bin at its mean along its widest axis, which leaves outliers in small bins."""
    variances, axes = np.linalg.eigh(np.cov(prices.T))
    # The four prices move together, so unscaled bins would tell only their level apart. Whitened
    # ones would blur the level. This scale is halfway between the two.
    points = prices @ axes / np.maximum(variances, 1e-12) ** 0.25
    bin_of, equal = np.zeros(len(points), int), np.ones(len(points))
    for _ in range(_SPLITS):
        offsets = points - _means(points, bin_of, equal)[bin_of]
        widest = _means(offsets**2, bin_of, equal).argmax(1)
        bin_of = 2 * bin_of + (offsets[np.arange(len(points)), widest[bin_of]] > 0)
    return bin_of


def _means(values: np.ndarray, bin_of: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[BINS, columns], from `values` [rows, columns]."""
    totals = np.bincount(bin_of, weights, BINS)
    sums = np.stack([np.bincount(bin_of, weights * column, BINS) for column in values.T], axis=1)
    return sums / np.where(totals > 0, totals, 1)[:, None]
