"""Textbook formulas, written plainly and without the libraries that the package uses."""

from itertools import product

import numpy as np


def bartlett_weights(windows, lags):
    """[windows, windows]: the weight of each pair of windows in a Newey-West variance."""
    apart = np.abs(np.subtract.outer(np.arange(windows), np.arange(windows)))
    return np.maximum(1 - apart / (lags + 1), 0)


def diebold_mariano(differences, lags):
    differences = np.asarray(differences)
    centred = differences - differences.mean()
    return differences.sum() / np.sqrt(centred @ bartlett_weights(len(centred), lags) @ centred)


def positive_rank_sum(differences):
    """The number of pairs, each value with itself included, whose sum is positive."""
    differences = np.asarray(differences)
    sums = np.add.outer(differences, differences)[np.triu_indices(len(differences))]
    return (sums > 0).sum()


def signed_rank_p_value(differences):
    """The smaller tail, by listing every assignment of signs."""
    sums = np.array(list(product([0, 1], repeat=len(differences))))
    sums = sums @ np.arange(1, len(differences) + 1)
    observed = positive_rank_sum(differences)
    return min((sums <= observed).mean(), (sums >= observed).mean())


def holm(p_values):
    def scaled(p):
        return p * sum(other >= p for other in p_values)

    return [min(1, max(scaled(q) for q in p_values if q <= p)) for p in p_values]
