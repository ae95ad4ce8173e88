"""The variance clock of a single day's quotes.

Weekends and announcements make one day's term structure jagged, by more than a smooth surface
errs in strike. So time is measured by the total variance at the money, as in SSVI. The clock only
rises, so a surface that is free of arbitrage on it is free of arbitrage in calendar time too.
"""

import torch
from torch import Tensor

from skinns_cli.pricing.contracts import Contracts

_BANDWIDTH = 0.6  # of the weights around the forward, in deviations
_LEAST_WEIGHT = 2.0  # the quotes' worth of weight that an expiry needs for a knot
_SMOOTHING = 1e-3  # keeps the regression determined on few strikes
_SLOWEST = 0.05  # the clock's least speed, as a share of its mean speed so far


def variance_clock(contracts: Contracts, implied: Tensor, level: float) -> Tensor | None:
    """Knots [1, 2, expiries]: each maturity, and its total variance over `level` squared.

    None if fewer than two expiries are quoted near the money.
    """
    maturities, expiry = contracts.maturity.unique(return_inverse=True)
    log_volatility = implied.log()
    distance = contracts.log_moneyness() / (level * contracts.maturity.sqrt())
    weights = (-(distance / _BANDWIDTH).square() / 2).exp() * log_volatility.isfinite()
    # A weighted regression on a quadratic gives each expiry's volatility at the forward.
    powers = torch.vander(distance, 3, increasing=True)
    rows = torch.cat([powers, log_volatility.nan_to_num()[:, None]], 1)
    products = (weights[:, None] * powers)[..., None] * rows[:, None]
    sums = products.new_zeros(len(maturities), 3, 4).index_add_(0, expiry, products)
    is_quoted = sums[:, 0, 0] >= _LEAST_WEIGHT
    if is_quoted.sum() < 2:
        return None
    sums, maturities = sums[is_quoted], maturities[is_quoted]
    normal = sums[..., :3] + sums.new_tensor([0, _SMOOTHING, _SMOOTHING]).diag()
    times = (torch.linalg.solve(normal, sums[..., 3])[:, 0].exp() / level).square() * maturities
    floor = maturities**_SLOWEST
    return torch.stack([maturities, (times / floor).cummax(0).values * floor])[None]


def clock_time(knots: Tensor, maturity: Tensor) -> Tensor:
    """The time at maturities [windows, 1, rows]: linear between knots, in proportion beyond."""
    maturities, times = (row.contiguous() for row in knots.split(1, 1))
    inside = maturity.clamp(maturities[..., :1], maturities[..., -1:]).contiguous()
    after = torch.searchsorted(maturities, inside).clamp(min=1)
    (left, right), (low, high) = (
        [x.gather(2, after - 1), x.gather(2, after)] for x in (maturities, times)
    )
    return (
        torch.lerp(low, high, ((inside - left) / (right - left)).nan_to_num()) * maturity / inside
    )
