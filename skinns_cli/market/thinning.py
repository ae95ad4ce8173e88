"""Splitting quotes into days, and thinning the days that have many."""

import numpy as np

from skinns_cli.market.curves import runs
from skinns_cli.market.quotes import Quotes

QUOTES_A_DAY = 256


def day_rows(quotes: Quotes) -> list[slice]:
    return runs(quotes.date)


def last_days(quotes: Quotes, count: int) -> Quotes:
    """The quotes of the last `count` days, or of all days if there are fewer."""
    return quotes[day_rows(quotes)[-count:][0].start :]


def spread(count: int, most: int = QUOTES_A_DAY) -> np.ndarray:
    """At most `most` row numbers, evenly spaced, and so spread over expiries and strikes."""
    kept = min(count, most)
    return (2 * np.arange(kept) + 1) * count // max(2 * kept, 1)


def thinned(quotes: Quotes) -> Quotes:
    """At most `QUOTES_A_DAY` of each day's quotes. Thinning twice changes nothing."""
    days = day_rows(quotes)
    if all(rows.stop - rows.start <= QUOTES_A_DAY for rows in days):
        return quotes
    return quotes[np.concatenate([rows.start + spread(rows.stop - rows.start) for rows in days])]
