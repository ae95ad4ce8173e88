"""The groups in which errors are summed. Stored tables hold their numbers."""

from itertools import product

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats

MONEYNESS_EDGES = (0.9, 0.97, 1.03, 1.1)
MONEYNESS_LABELS = ("below 0.90", "0.90-0.97", "0.97-1.03", "1.03-1.10", "above 1.10")
DAY_EDGES = (30.5, 90.5, 180.5)
MATURITY_LABELS = ("to 30 days", "31-90 days", "91-180 days", "over 180 days")

# From low strikes to high. The edges include those of the hold-outs, which so fill whole groups.
DELTA_EDGES = (0.9, 0.75, 0.5, 0.25, 0.1)
DELTA_LABELS = ("above 0.90", "0.75-0.90", "0.50-0.75", "0.25-0.50", "0.10-0.25", "below 0.10")
TENOR_EDGES = (7.5, 30.5, 59.5, 91.5, 182.5, 365.5)
TENOR_LABELS = ("to 7", "8-30", "31-59", "60-91", "92-182", "183-365", "over 365")
DAILY_GROUPS = (*product(["delta"], DELTA_LABELS), *product(["maturity"], TENOR_LABELS))


def of_month(moneyness: Floats, maturity: Floats) -> np.ndarray:
    """[rows]: each quote's cell of moneyness by maturity."""
    row = np.searchsorted(MONEYNESS_EDGES, moneyness, side="right")
    return row * len(MATURITY_LABELS) + np.searchsorted(DAY_EDGES, maturity * DAYS_A_YEAR)


def of_day(call_delta: Floats, maturity: Floats) -> np.ndarray:
    """[2 rows]: places in `DAILY_GROUPS`, for each quote's delta and then for each maturity."""
    tenor = len(DELTA_LABELS) + np.searchsorted(TENOR_EDGES, maturity * DAYS_A_YEAR)
    return np.concatenate([np.digitize(call_delta, DELTA_EDGES), tenor])
