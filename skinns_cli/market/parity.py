"""Turning quoted puts into calls, so that one surface can be fitted to both sides."""

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats, Quotes


def puts_as_calls(quotes: Quotes) -> Quotes:
    """Each put gains a forward contract, today and on the next day, at today's rate and yield.

    A forward is hedged exactly, so a delta's error in `scaled_gains` is the same on either side.
    """

    def forward(spot: Floats, maturity: Floats) -> Floats:
        index = spot * np.exp(-quotes.dividend_yield * maturity)
        cash = quotes.strike * np.exp(-quotes.rate * maturity)
        return np.where(quotes.is_put, index - cash, 0)

    later = quotes.maturity - quotes.next_days / DAYS_A_YEAR
    return quotes.shifted(forward(quotes.spot, quotes.maturity), forward(quotes.next_spot, later))
