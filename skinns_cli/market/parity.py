"""Turning quoted puts into calls, so that one surface can be fitted to both sides."""

from dataclasses import replace

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats, Quotes


def puts_as_calls(quotes: Quotes, is_put: np.ndarray) -> Quotes:
    """Each put gains a forward contract, today and on the next day, at today's rate and yield.

    A forward is hedged exactly, so a delta's error in `scaled_gains` is the same on either side.
    """

    def forward(spot: Floats, maturity: Floats) -> Floats:
        index = spot * np.exp(-quotes.dividend_yield * maturity)
        return np.where(is_put, index - quotes.strike * np.exp(-quotes.rate * maturity), 0)

    later = quotes.maturity - quotes.next_days / DAYS_A_YEAR
    return replace(
        quotes,
        mid=quotes.mid + forward(quotes.spot, quotes.maturity),
        next_mid=quotes.next_mid + forward(quotes.next_spot, later),
    )
