"""Drawing a vague or stale expiry's forward towards those of its day's other expiries.

The log of the forward over the spot, less interest, is taken to be a line in maturity plus a random
walk, since dividends come in lumps. A firm forward is left exactly as its own pairs give it.
"""

import numpy as np

from skinns_cli.market.curves import runs
from skinns_cli.market.quotes import Days, Floats

_FIRM = 3e-4  # a standard error of the log forward
_LINE = (0.03, 0.3)  # deviations of its level, which is the spot's error, and of its yield
_LEAST_WALK = 0.006  # over a year. A larger yield is lumpier, and a fee to borrow fades with time
_WIDENINGS = (1, 4, 16)  # as for VIX, whose expiries are each on another future
_USUAL_MISS = 1.5  # the median, in deviations, above which the walk is too narrow
_ROUNDS = 3


def smooth_gaps(dates: Days, years: Floats, gaps: Floats, errors: Floats) -> Floats:
    """[expiries]: from each one's own gap and its standard error."""
    smooth = gaps.copy()
    for day in runs(dates):
        if day.stop - day.start > 1 and (is_vague := errors[day] > _FIRM).any():
            curve = _curve(years[day], gaps[day], errors[day] ** 2, is_vague)
            smooth[day] = np.where(is_vague, curve, gaps[day])
    return smooth


def _curve(years: Floats, gaps: Floats, variances: Floats, is_vague: np.ndarray) -> Floats:
    line = _LINE[0] ** 2 + _LINE[1] ** 2 * np.outer(years, years)
    usual_yield = abs(np.median(gaps / np.maximum(years, 0.25)))
    for walk in np.multiply(_WIDENINGS, max(_LEAST_WALK, usual_yield)):
        prior, noise = line + walk**2 * np.minimum.outer(years, years), variances + 1e-12
        for _ in range(_ROUNDS + 1):
            precision = np.linalg.inv(prior + np.diag(noise))
            weights, own = precision @ gaps, np.diag(precision)
            # Each gap less what the others make of it, and the variance of their forecast.
            misses, doubt = weights / own, 1 / own - noise
            noise = np.maximum(variances + 1e-12, is_vague * (misses**2 / 2 - doubt))
        if np.median(np.abs(misses) / np.sqrt(doubt + variances)) < _USUAL_MISS:
            break
    return prior @ weights
