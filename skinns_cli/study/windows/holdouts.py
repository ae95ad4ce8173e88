"""Which of a day's quotes each hold-out hides. No hidden quote's price has a say in that."""

import numpy as np
import torch

from skinns_cli.market.cleaning.screening import sound
from skinns_cli.market.curves import DAYS_A_YEAR, runs
from skinns_cli.market.daily import places
from skinns_cli.market.parity import puts_as_calls
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import as_calls
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.study.windows.split import Holdout

_LONG_DAYS, _SHORT_DAYS = 91, 60
_WING_DELTAS = (0.25, 0.75)


def held_out(holdout: Holdout, day: Quotes) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fit and the rows to score, of a day's quotes that still hold their outliers.

    Those to fit are screened among themselves, so that a hidden neighbour decides nothing.
    """
    is_hidden = _hidden(holdout, day)
    seen = np.flatnonzero(~is_hidden)
    return seen[sound(day[seen])], np.flatnonzero(is_hidden & sound(day))


def _hidden(holdout: Holdout, quotes: Quotes) -> np.ndarray:
    """[rows]: whether each is hidden. A call and a put of one strike go together."""
    days = np.rint(quotes.maturity * DAYS_A_YEAR)
    if holdout.name == "long":
        return days > _LONG_DAYS
    if holdout.name == "short":
        return days < _SHORT_DAYS
    is_first = np.append(True, (np.diff(quotes.maturity) != 0) | (np.diff(quotes.strike) != 0))
    contract, strikes = is_first.cumsum() - 1, quotes[is_first]
    if holdout.name == "strikes":
        return (places(strikes.maturity) % 2 == 1)[contract]
    if holdout.name == "few":
        return _all_but(holdout.quotes, strikes)[contract]
    return _wings(strikes)[contract]


def _all_but(count: int, quotes: Quotes) -> np.ndarray:
    """The date seeds the draw, so it is the same for every model, and a larger one extends it."""
    random = np.random.default_rng(int(quotes.date[0].astype(int)) % 2**32)
    return random.permutation(len(quotes)) >= count


def _wings(quotes: Quotes) -> np.ndarray:
    """Each expiry is walked outwards from the money, until a strike's delta leaves the range.

    That delta is taken at the volatility of the strike before, which the fit sees.
    """
    contracts, calls = as_calls(puts_as_calls(quotes), "call")
    volatility = implied_volatility(contracts, calls).numpy()
    distance = contracts.log_moneyness().numpy()
    lowest, highest = torch.special.ndtri(torch.tensor(_WING_DELTAS)).tolist()
    hidden = np.zeros(len(quotes), bool)
    for expiry in runs(quotes.maturity):
        money = expiry.start + np.abs(distance[expiry]).argmin()
        for walk in (np.arange(money, expiry.stop), np.arange(money, expiry.start - 1, -1)):
            deviation = volatility[walk[:-1]] * np.sqrt(quotes.maturity[money])
            d1 = deviation / 2 - distance[walk[1:]] / deviation
            hidden[walk[1:]] = np.logical_or.accumulate(~((d1 >= lowest) & (d1 <= highest)))
    return hidden
