"""What a panel knows of early exercise, by which European prices become American and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skinns_cli.market.american.dividends import before_expiry, yields_of
from skinns_cli.market.curves import DAYS_A_YEAR, Curves
from skinns_cli.market.quotes import Days, Floats

if TYPE_CHECKING:
    from skinns_cli.pricing.american.options import AmericanOptions

TIMING, CASH = "exercise timing", "cash dividends"  # among a panel's curves
TERM_COLUMNS = ("date", "spot", "strike", "maturity", "rate", "dividend_yield")
ROWS_AT_ONCE = 1 << 13  # so that the pricer's memory does not grow with the job


class Terms(NamedTuple):
    """Flat arrays that describe options, in points."""

    date: Days
    spot: Floats
    strike: Floats
    maturity: Floats
    rate: Floats
    dividend_yield: Floats  # the one that gives the forward
    is_put: np.ndarray
    timed_on: Days  # the day of the `timing` that the yield holds, if any

    @staticmethod
    def of(columns: Mapping[str, np.ndarray], is_put: np.ndarray) -> "Terms":
        return Terms._make([*(columns[name] for name in TERM_COLUMNS), is_put, columns["date"]])

    def at(self, rows: np.ndarray) -> "Terms":
        return Terms._make(column[rows] for column in self)

    def exercise_value(self) -> Floats:
        return np.where(self.is_put, self.strike - self.spot, self.spot - self.strike).clip(0)


@dataclass(frozen=True)
class EarlyExercise:
    """`timing` is `Forwards.timing` by date, and `cash` is as in `dividends.foreseen`."""

    timing: Curves
    cash: Curves | None = None

    @staticmethod
    def of(curves: Mapping[str, Curves]) -> "EarlyExercise | None":
        """From a panel's curves. It is None if the options are European."""
        return EarlyExercise(curves[TIMING], curves.get(CASH)) if TIMING in curves else None

    def curves(self) -> dict[str, Curves]:
        return {TIMING: self.timing} | ({CASH: self.cash} if self.cash else {})

    def retimed(self, terms: Terms) -> Terms:
        """At the spot that the day's options imply, with the same forwards.

        Otherwise a close taken a little early would pass for a huge yield over the next few days.
        """
        timing = np.nan_to_num(self.timing.at(terms.timed_on))
        return terms._replace(
            spot=terms.spot * np.exp(timing),
            dividend_yield=terms.dividend_yield + timing / terms.maturity,
        )

    def options(self, terms: Terms, rough: bool = False) -> "AmericanOptions":
        # Imported here, as a European ingest needs no SciPy.
        from skinns_cli.pricing.american.options import AmericanOptions, CashDividends, yield_beyond

        date, spot, strike, maturity, rate, dividend_yield, is_put, _ = self.retimed(terms)
        cash = None
        if self.cash:
            cash = CashDividends(*before_expiry(self.cash, date, maturity))
            dividend_yield = yield_beyond(cash, spot, maturity, rate, dividend_yield)
        return AmericanOptions(spot, strike, maturity, rate, dividend_yield, is_put, cash, rough)

    def held_yield(self, terms: Terms, days: Floats) -> Floats:
        """What the stock pays a hedger who holds it for so many days, as a continuous yield."""
        if not self.cash:
            return self.retimed(terms).dividend_yield
        return yields_of(self.cash, terms.date, days / DAYS_A_YEAR, terms.spot, terms.rate)
