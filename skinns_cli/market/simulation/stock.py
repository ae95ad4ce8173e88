"""The simulated economy as a stock's: quarterly cash dividends, and American options."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from skinns_cli.market.american.dividends import foreseen, yields_of
from skinns_cli.market.american.exercise import EarlyExercise, Terms
from skinns_cli.market.curves import Curves
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.simulation.economy import Economy
from skinns_cli.market.simulation.listing import Expiry

SECID = 999_999  # no real security's
_QUARTER, _NOTICE = 91, 28  # days between ex-dates, and from a declaration to its ex-date
_AN_EX_DATE = np.datetime64("1979-02-07")  # a Wednesday, as all the others then are


class Stock:
    """The market foresees dividends as skinns does: the last one declared repeats."""

    def __init__(self, economy: Economy) -> None:
        first, last = economy.date[[0, -1]]
        ex_dates = np.arange(_AN_EX_DATE, last + _QUARTER + 1, _QUARTER)
        ex_dates = ex_dates[ex_dates > first - 2 * _QUARTER]
        declared = ex_dates - _NOTICE
        day = np.searchsorted(economy.date, declared).clip(max=len(economy.date) - 1)
        amounts = (economy.spot * economy.dividend_yield / 400)[day].round(2)
        self._paid = {"ex_date": ex_dates, "amount": amounts, "declared": declared}
        self._exercise = EarlyExercise(Curves.constant(0.0), foreseen(self._paid, economy.date))
        # The price gathers each dividend over its quarter, and drops by it on the ex-date.
        coming = np.searchsorted(ex_dates, economy.date, side="right")
        share = 1 - (ex_dates[coming] - economy.date).astype(float) / _QUARTER
        self.economy = replace(economy, spot=(economy.spot + share * amounts[coming]).round(2))

    def tables(self) -> dict[str, pa.Table]:
        paid = self._paid
        dividends = {"ex_date": paid["ex_date"], "declare_date": paid["declared"]}
        dividends |= {"amount": paid["amount"], "distr_type": np.full(len(paid["amount"]), "1")}
        return {
            "distrd": pa.table({"secid": np.full(len(paid["amount"]), SECID)} | dividends),
            "opinfd": pa.table({"secid": [SECID], "exercise_style": ["A"]}),
        }

    def yields(self, date: Days, maturity: Floats, spot: Floats, rate: Floats) -> Floats:
        assert self._exercise.cash
        return yields_of(self._exercise.cash, date, maturity, spot, rate)

    def prices(self, terms: Terms, european: Floats) -> Floats:
        """With the premium for early exercise at each price's own volatility."""
        return european + self._exercise.options(terms, rough=True).premium_over(european)


def at_the_close(expiries: list[Expiry]) -> list[Expiry]:
    """One for each settlement day, as no option on a stock settles in the morning."""
    by_day = {expiry.settlement: expiry._replace(morning=False) for expiry in expiries[::-1]}
    return list(by_day.values())[::-1]
