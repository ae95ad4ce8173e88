"""The model confidence set of Hansen, Lunde and Nason (2011), with the range statistic."""

import numpy as np


def stationary_bootstrap(windows: int, replications: int, seed: int) -> np.ndarray:
    """Indices [replications, windows] in circular blocks of mean length sqrt(windows)."""
    random = np.random.default_rng(seed)
    position = np.arange(windows)
    new_block = random.random((replications, windows)) < 1 / int(np.sqrt(windows))
    block_start = np.maximum.accumulate(np.where(new_block, position, 0), axis=1)
    origins = random.integers(windows, size=(replications, windows))
    return (np.take_along_axis(origins, block_start, axis=1) + position - block_start) % windows


def confidence_p_values(losses: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """P-values [models] of `losses` [windows, models]; the set of coverage c has those > 1 - c."""
    # Models with identical losses cannot be told apart, so they stay or go together.
    losses, original = np.unique(losses, axis=1, return_inverse=True)
    replications, windows = draws.shape
    cells = draws + windows * np.arange(replications)[:, None]
    counts = np.bincount(cells.ravel(), minlength=draws.size).reshape(draws.shape)
    means = losses.mean(axis=0)
    noise = (counts @ (losses - means) / windows).T
    spread = np.stack([np.sqrt(np.square(row - noise).mean(axis=1)) for row in noise])
    spread = np.maximum(spread, np.finfo(float).eps * np.abs(means).max() + 1e-300)
    excess = (means[:, None] - means) / spread

    remaining = list(range(len(means)))
    eliminated = []
    while len(remaining) > 1:
        worst = excess[np.ix_(remaining, remaining)].max(axis=1)
        eliminated.append((remaining.pop(int(worst.argmax())), worst.max()))

    # Putting models back in reverse order, each set's bootstrap range extends the last one's.
    p_values = np.ones(len(means))
    simulated = np.zeros(replications)
    for model, statistic in reversed(eliminated):
        gaps = np.abs(noise[model] - noise[remaining]) / spread[model, remaining, None]
        simulated = np.maximum(simulated, gaps.max(axis=0))
        p_values[model] = (simulated > statistic).mean()
        remaining.append(model)
    order = [model for model, _ in eliminated]
    p_values[order] = np.maximum.accumulate(p_values[order])
    return p_values[original.ravel()]
