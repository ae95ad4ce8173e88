"""How much the theory counts in each cell, which is what `training.collocation` chooses."""

import torch
from torch import Tensor

from skinns_cli.models.settings import OptionTraining
from skinns_cli.models.solved.pooling import Pool

# Over the standard region, the theory counts for this share of the quotes where there are some,
# and for this many quotes in a cell that is far from any.
_AMONG_QUOTES, _AWAY_FROM_QUOTES = 0.01, 0.1
_NEAR = (0.5, 1.0)  # how far a quote reaches, in cells of maturity and of strike


def theory_shares(pool: Pool, counts: Tensor, settings: OptionTraining) -> Tensor:
    """The theory's weight in each cell [windows, 1, cells], for `counts` [windows] of quotes.

    Along the strikes it follows the quotes' weight. The surface is then one mixture of the quotes'
    density and the theory's. A mixture that changed with the strike would have humps of its own.
    """
    if settings.collocation == "data":
        return pool.shares
    shares, counts = pool.shares.view(-1, *pool.shape), counts[:, None, None]
    down, across = (_nearness(n, width, shares) for n, width in zip(pool.shape, _NEAR, strict=True))
    remoteness = (shares == 0) / (1 + counts * (down @ shares @ across))
    if settings.collocation == "standard":
        weights = _AMONG_QUOTES * shares + _AWAY_FROM_QUOTES / counts * remoteness
    else:
        maturity = pool.centres.maturity  # a row's span of maturities is in proportion to it
        quoted = (shares / shares.sum(2, keepdim=True)).nan_to_num()
        within_row = quoted + remoteness / pool.shape[1]
        weights = (shares + within_row * maturity / maturity.sum(1, keepdim=True)) / 2
    return weights.view_as(pool.shares)


def _nearness(count: int, width: float, like: Tensor) -> Tensor:
    """[count, count]: a normal kernel whose deviation is `width` cells."""
    steps = torch.arange(count).to(like) / width
    return (-(steps[:, None] - steps).square() / 2).exp()
