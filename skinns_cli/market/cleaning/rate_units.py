"""Refusing rates that put-call parity contradicts, as it does when they are in the wrong unit."""

from collections.abc import Callable, Sequence

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.calendar import WEDNESDAY
from skinns_cli.market.carry.forwards import Forwards
from skinns_cli.market.carry.implied_rates import expiry_rates
from skinns_cli.market.carry.pairs import PairedSides
from skinns_cli.market.curves import DAYS_A_YEAR, Curves
from skinns_cli.market.quotes import Days
from skinns_cli.market.reading.series import RATE_AGE
from skinns_cli.market.rows import Rows
from skinns_cli.market.sources import named

RATE_MISMATCH = 0.08  # between the curve and put-call parity, far above any funding spread
DOUBTFUL_RATE_MISMATCH = 0.01
_SHORTEST_DAYS = 20
_HIGHEST_MONEYNESS = 1.05  # beyond it, an American put's premium would bend the slope
_LARGEST_ERROR = 0.02  # of an expiry's rate that counts as evidence
_PAIRS = 16  # of an expiry
_TABLE = "parity rates"


def note_parity_rates(
    calls: Rows,
    puts: Rows,
    given: Curves,
    ledger: Ledger,
    every_day: bool,
    american: Callable[[], Forwards] | None,
) -> None:
    """Wednesdays are enough, if there is one. `american` allows for early exercise, at a cost."""
    chosen = puts["date"].view(np.int64) % 7 == WEDNESDAY
    chosen |= every_day or not chosen.any()
    chosen &= puts["days"] >= _SHORTEST_DAYS
    chosen &= ~(puts["strike"] > _HIGHEST_MONEYNESS * puts["spot"])
    if len(sides := PairedSides(calls, puts, chosen)):
        dates, days = sides.expiries["date"], sides.expiries["days"]
        rates, errors = expiry_rates(sides.across(_PAIRS), days / DAYS_A_YEAR)
        rates[errors > _LARGEST_ERROR] = np.nan
        misses = np.abs(rates - given.at(dates, days))
        if american and (
            every_day or (misses > RATE_MISMATCH).sum() > (misses <= RATE_MISMATCH).sum() / 2
        ):
            found = american()
            dates, days, rates = found.date, found.days, found.rate
        ledger.add(_TABLE, date=dates, implied=rates, given=given.at(dates, days))


def check_rates(
    ledger: Ledger,
    doubts: Sequence[tuple[UserError, np.datetime64, np.datetime64]],
    observed: Days,
    source: object,
) -> None:
    """Each of `doubts` is a refusal, and the dates on which the prices could clear it."""
    dates, implied, given = ledger.dates(_TABLE), np.empty(0), np.empty(0)
    if len(dates):
        implied, given = ledger[_TABLE]["implied"], ledger[_TABLE]["given"]
    known = ~np.isnan(implied + given)
    for refusal, first, last in doubts:
        misses = (implied - given)[known & (dates >= first) & (dates <= last)]
        in_use = ((observed >= first) & (observed <= last + RATE_AGE)).any()
        if in_use and not (len(misses) and np.median(misses) < DOUBTFUL_RATE_MISMATCH):
            raise refusal
    if known.any():
        by_parity, rate = np.median(implied[known]), np.median(given[known])
        if abs(by_parity - rate) > RATE_MISMATCH:
            label = (
                named(source) or "The column of rates" if isinstance(source, list) else "data.rates"
            )
            raise UserError(
                f"{label} gives rates of about {rate:.2%}, but put-call parity in the quotes "
                f"implies {by_parity:.2%}. A file of rates holds percent unless data.rate_unit "
                "says otherwise. A constant, or a column beside the quotes, is a decimal."
            )
