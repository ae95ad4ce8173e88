"""Each day's rates from the slope of the call less the put, which dividends do not move."""

import numpy as np

from skinns_cli.market.carry.pairs import Pairs, robust_weights, row_medians
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.quotes import Days, Floats

USUAL_RATE = 0.03  # where the quotes cannot tell, as in a chain of weeklies, and it hardly matters
_CURVE_DEVIATIONS = np.array([0.02, 0.01, 0.01])  # of a curve's level, slope and hump
_MISFIT = 0.001  # of a smooth curve at any one expiry
_VAGUE = 0.01  # a standard error beyond which an expiry's faults no longer cancel
_ROUNDS = 4


def expiry_rates(pairs: Pairs, years: Floats) -> tuple[Floats, Floats]:
    """[expiries]: each one's own rate, and its standard error, which is infinite if it has none."""
    strike, difference = pairs.strike, pairs.call - pairs.put
    discount = _median_discounts(pairs)
    value = row_medians(difference + discount[:, None] * strike, 1 / pairs.noise)
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(2):
            misses = difference + discount[:, None] * strike - value[:, None]
            weights, scale = robust_weights(misses, pairs.noise)
            share = weights / weights.sum(1, keepdims=True)
            centred = strike - (share * strike).sum(1, keepdims=True)
            variation = (weights * centred**2).sum(1)
            discount = -(weights * centred * difference).sum(1) / variation
            value = (share * (difference + discount[:, None] * strike)).sum(1)
        rate = -np.log(discount) / years
        # A few pairs may agree by luck, and then their spreads are the better guide.
        used = np.count_nonzero(weights, axis=1)
        error = np.sqrt((scale**2 + 1 / used) / variation) / years
    known = (used > 1) & np.isfinite(rate + error)
    return np.where(known, rate, USUAL_RATE), np.where(known, error, np.inf)


def _median_discounts(pairs: Pairs) -> Floats:
    """From the slopes between pairs half a row apart, which stale quotes cannot drag."""
    places, counts = np.arange(pairs.strike.shape[1]), pairs.counts[:, None]
    across = places + (counts + 1) // 2
    other = pairs[np.arange(len(counts))[:, None], np.minimum(across, places[-1])]
    width = (other.strike - pairs.strike) * (across < counts)
    fall = (pairs.call - pairs.put) - (other.call - other.put)
    slopes = fall / np.where(width > 0, width, 1)
    return row_medians(slopes, width / np.hypot(pairs.noise, other.noise))


def smooth_rates(dates: Days, years: Floats, rates: Floats, errors: Floats) -> Floats:
    """[expiries]: a Nelson-Siegel curve through each day's rates, bar the wild ones."""
    index = DayIndex.of(dates)
    decay = np.exp(-years)
    basis = np.column_stack([np.ones(len(years)), decay, np.e * years * decay]) * _CURVE_DEVIATIONS
    # Wide quotes are often stale too, and then every expiry's slope errs in the same direction.
    errors = errors * np.hypot(1, errors / _VAGUE)
    # Cash changes hands a day or two after expiry, which at short maturities is a large share.
    variance = errors**2 + _MISFIT**2 + (USUAL_RATE / DAYS_A_YEAR / years) ** 2
    excess, weights = rates - USUAL_RATE, 1 / variance
    prior = np.ones((len(index.starts), 3))
    for _ in range(_ROUNDS):
        weighted = basis * weights[:, None]
        normal = np.add.reduceat(weighted[:, :, None] * basis[:, None], index.starts)
        normal += prior[:, None] * np.eye(3)
        moments = np.add.reduceat(weighted * excess[:, None], index.starts)
        loadings = np.linalg.solve(normal, moments[:, :, None])[:, :, 0]
        curve = (basis * np.repeat(loadings, index.counts, 0)).sum(1)
        # Both are Student's t, so clear evidence of a very high rate is believed.
        weights, prior = 1 / (variance + (excess - curve) ** 2 / 3), 1 / (1 + loadings**2 / 3)
    return USUAL_RATE + curve
