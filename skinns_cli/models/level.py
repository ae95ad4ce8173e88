"""Suiting a theory to the level of volatility in the quotes.

Bounds, starts and scalings are declared for an index, at a volatility of about 20%. They hold as
they are for any index, and are stretched for a wild stock or a quiet fund.
"""

import math

import numpy as np

from skinns_cli.knowledge.base import Knowledge
from skinns_cli.market.quotes import Quotes, once_for_quotes
from skinns_cli.models.base import Side, as_calls
from skinns_cli.models.loss import USUAL_VOLATILITY, typical_volatility
from skinns_cli.pricing.black_scholes import implied_volatility

_ORDINARY = (0.06, 0.6)  # the levels at which nothing is stretched
_QUOTES = 128
_GOLDEN_STEP = (5**0.5 - 1) / 2


def scattered_rows(count: int) -> np.ndarray:
    """A few row numbers. A walk by the golden ratio cannot fall into step with days or expiries."""
    return (np.arange(_QUOTES) * _GOLDEN_STEP % 1 * count).astype(int)


@once_for_quotes
def volatility_level(quotes: Quotes, side: Side) -> float:
    if not len(quotes):
        return USUAL_VOLATILITY
    contracts, calls = as_calls(quotes[scattered_rows(len(quotes))], side)
    return float(typical_volatility(contracts, implied_volatility(contracts, calls)))


def volatility_factor(quotes: Quotes, side: Side) -> float:
    """One for ordinary quotes, and else the power of two that takes 20% nearest to their level."""
    level = volatility_level(quotes, side)
    if _ORDINARY[0] <= level <= _ORDINARY[1]:
        return 1.0
    return 2.0 ** round(math.log2(level / USUAL_VOLATILITY))


def suited(knowledge: Knowledge, quotes: Quotes, side: Side) -> Knowledge:
    """The declared `knowledge`, stretched to these quotes."""
    return knowledge.stretched(volatility_factor(quotes, side))
