"""The one-day gains of an option and of the index that hedges it."""

from dataclasses import dataclass

import numpy as np

from skinns_cli.market.curves import DAYS_A_YEAR, SESSIONS_A_YEAR
from skinns_cli.market.quotes import Floats, Quotes


@dataclass(frozen=True)
class Gains:
    """Net of financing; NaN without a next-day price. A short hedge earns delta index - option."""

    option: Floats
    index: Floats

    def error(self, delta: Floats) -> Floats:
        return delta * self.index - self.option


def printed_gains(quotes: Quotes, trading_days: int = 1) -> Gains:
    """Equations 70-75: in index points, without dividends, and 1/252 of a year's interest a day."""
    growth = np.exp(quotes.rate * trading_days / SESSIONS_A_YEAR)
    return Gains(quotes.next_mid - quotes.mid * growth, quotes.next_spot - quotes.spot * growth)


def scaled_gains(quotes: Quotes) -> Gains:
    """With spot rescaled to 100, dividends reinvested, and interest for the actual days."""
    years = quotes.next_days / DAYS_A_YEAR
    growth, scale = np.exp(quotes.rate * years), 100 / quotes.spot
    index = quotes.next_spot * np.exp(quotes.dividend_yield * years) - quotes.spot * growth
    return Gains((quotes.next_mid - quotes.mid * growth) * scale, index * scale)
