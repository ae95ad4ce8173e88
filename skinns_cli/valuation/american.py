"""A book's American contracts: their premium for early exercise, in the price and the Greeks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skinns_cli.market.american.exercise import ROWS_AT_ONCE, TERM_COLUMNS, EarlyExercise, Terms
from skinns_cli.market.american.values import AmericanValues
from skinns_cli.market.curves import DAYS_A_YEAR, Curves
from skinns_cli.market.panel import Panel
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.rows import Rows, take

_SAME_FORWARD = 1e-5  # in its logarithm


class AmericanBook:
    """The rows that say they are American, or that say nothing where the fitted quotes were."""

    def __init__(self, table: pd.DataFrame, panel: Panel | None, day: np.datetime64) -> None:
        """`table` is from `read_contracts`, and `day` is the fit's last."""
        fitted, stated = panel.exercise if panel else None, table["american"].to_numpy()
        self.rows = np.flatnonzero(stated != 0 if fitted else stated == 1)
        if not len(self.rows):
            return
        self._exercise = fitted or EarlyExercise(Curves.constant(0.0))
        columns = {name: table[name].to_numpy()[self.rows] for name in TERM_COLUMNS}
        dates = columns["date"].astype("M8[D]")
        columns["date"] = np.where(np.isnat(dates), day, dates)
        self._terms = Terms.of(columns, (table["side"] == "put").to_numpy()[self.rows])
        self._order = np.argsort(self._terms.maturity, kind="stable")  # expiries share boundaries
        if panel and fitted:
            self._terms = self._terms._replace(timed_on=_forward_dates(self._terms, panel, day))

    def european(self, quoted: Floats) -> Floats:
        """The book's own prices, less their premiums."""
        european = quoted.copy()
        for rows, values in self._parts():
            european[rows] = values.european(quoted[rows])
        return european

    def add_premiums(self, results: Rows, implied_gamma: Floats, mid: Floats) -> None:
        """Changes the columns of `price_table` in place. `mid` is European, and serves a hedge."""
        for rows, values in self._parts():
            own = take(results, rows)
            european = np.where(np.isnan(own["price"]), mid[rows], own["price"])
            price, delta, gamma = values.in_spot(european, own["delta"], own["gamma"])
            implied = values.in_spot(european, own["implied_delta"], implied_gamma[rows])[1]
            found = {
                "price": np.where(np.isnan(own["price"]), np.nan, price),
                "delta": delta,
                "gamma": gamma,
                "vega": values.vega(european, own["vega"], own["implied_volatility"]),
                "theta": values.theta(european, own["delta"], own["theta"]),
                "implied_delta": implied,
            }
            for name, column in found.items():
                results[name][rows] = column

    def _parts(self) -> Iterator[tuple[np.ndarray, AmericanValues]]:
        for start in range(0, len(self.rows), ROWS_AT_ONCE):
            at = self._order[start : start + ROWS_AT_ONCE]
            yield self.rows[at], AmericanValues(self._exercise, self._terms.at(at))


def _forward_dates(terms: Terms, panel: Panel, day: np.datetime64) -> Days:
    """The day whose quotes gave each contract's forward; missing if the book gave its own."""
    found, order = np.full(len(terms.date), "NaT", "M8[D]"), np.argsort(terms.date, kind="stable")
    own = terms.at(order)
    for dates in (np.full(len(order), day), own.date):
        _, rate, dividend_yield = panel.market(dates, own.maturity * DAYS_A_YEAR)
        gap = (own.rate - own.dividend_yield - rate + dividend_yield) * own.maturity
        is_same = np.abs(gap) < _SAME_FORWARD
        found[order[is_same]] = dates[is_same]
    return found
