"""From predictions to positions, and what those earn and trade."""

from typing import NamedTuple

import numpy as np


class Book(NamedTuple):
    """A portfolio's days. `traded` is purchases plus sales, as a share of its value."""

    returns: np.ndarray
    traded: np.ndarray


def extreme_groups(predictions: np.ndarray, groups: int) -> np.ndarray:
    """[days, stocks]: 1 in each day's top group and -1 in its bottom one. NaN is not ranked."""
    ranked = np.isfinite(predictions).sum(1, keepdims=True)
    size = np.maximum(ranked // groups, ranked >= 2)
    rank = np.argsort(np.argsort(-predictions, axis=1, kind="stable"), axis=1)
    return (rank < size).astype(np.int8) - ((rank >= ranked - size) & (rank < ranked))


def equally_weighted(held: np.ndarray, returns: np.ndarray) -> Book:
    """Both are [days, stocks]. Each close restores equal weights, from where they have drifted."""
    weights = held / np.maximum(held.sum(1, keepdims=True), 1)
    earned = (weights * returns).sum(1)
    drifted = weights * (1 + returns) / (1 + earned[:, None])
    before = np.vstack([np.zeros_like(weights[:1]), drifted[:-1]])
    return Book(earned, np.abs(weights - before).sum(1))


def long_short(long: Book, short: Book) -> Book:
    return Book(long.returns - short.returns, long.traded + short.traded)
