"""The underlying's level for quotes that come without one, as in OptionMetrics' opprcd."""

import numpy as np

from skinns_cli.market.curves import runs
from skinns_cli.market.rows import Rows, take

SENTENCE = "Spot: none is given, so each day's is the forward of its nearest expiry, by parity."
_PAIRS = 5  # nearest the money
_THOUSANDTHS = 0.03  # between the slopes of C - P in strikes of points and of thousandths


def implied_spots(rows: Rows) -> np.ndarray:
    """Each row's spot, or NaN on a day with no two strikes that have both a call and a put."""
    is_sound = (rows["mid"] > 0) & ~(rows["bid"] <= 0) & ~rows["special"] & (rows["strike"] > 0)
    is_sound &= rows["expiry"] > rows["date"]
    days = rows["date"].view(np.int64) - rows["date"].min().astype(int)
    levels = np.full(days.max() + 1, np.nan)
    order = np.flatnonzero(is_sound)
    order = order[np.lexsort((rows["am"][order], rows["expiry"][order], days[order]))]
    expiries = (days * 2**17 + rows["expiry"].view(np.int64)) * 2 + rows["am"]
    for run in runs(expiries[order]):
        if np.isnan(levels[day := days[order[run.start]]]):
            levels[day] = _forward(take({n: rows[n] for n in ("strike", "mid", "put")}, order[run]))
    return levels[days]


def _forward(chain: Rows) -> float:
    calls, puts = (take(chain, chain["put"] == put) for put in (0, 1))
    strikes, call, put = np.intersect1d(calls["strike"], puts["strike"], return_indices=True)
    gaps = calls["mid"][call] - puts["mid"][put]
    near = np.sort(np.argsort(np.abs(gaps))[:_PAIRS])
    if len(near) < 2:
        return np.nan
    slope = np.median(np.diff(gaps[near]) / np.diff(strikes[near]))
    scale = 1000 if abs(slope) < _THOUSANDTHS else 1
    return round(float(np.median(strikes[near] / scale + gaps[near])), 6)
