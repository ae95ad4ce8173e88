"""The rates and dividends that a user gives: as constants, as tables, or beside the quotes."""

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.american.dividends import foreseen
from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.carry.expiries import expiry_medians
from skinns_cli.market.cleaning.set_aside import SetAside
from skinns_cli.market.cleaning.spikes import sound_curves
from skinns_cli.market.curves import FOREVER, Curves
from skinns_cli.market.quotes import Days
from skinns_cli.market.reading.series import SeriesReader
from skinns_cli.market.reading.stock_tables import adjustments, cash_dividends, holds_cash
from skinns_cli.market.rows import Rows
from skinns_cli.market.sources import Sources, named
from skinns_cli.market.underlying import Underlying

_KEYS = {"rate": "rates", "dividend_yield": "dividends"}  # each column's setting
_REMEDIES = {
    "rate": "a file of rates such as zerocd, a constant such as 0.03, or implied",
    "dividend_yield": "a file such as idxdvd or distrd, a constant (the paper's is 0) or implied",
}


class GivenCarry:
    """A setting or a file outranks the quotes' own columns `rate` and `dividend_yield`."""

    def __init__(self, sources: Sources, series: SeriesReader, record: SetAside) -> None:
        self._sources, self._series, self._record = sources, series, record
        self.curves: dict[str, Curves] = {}  # by column
        self.paid: Rows | None = None  # a table of cash dividends
        self.dividend_table: str | None = None  # `cash` or `yield`
        if isinstance(source := sources.rates, float):
            self.curves["rate"] = self._constant("Rates", source)
        elif isinstance(source, list) and source:
            self.curves["rate"] = sound_curves(series.rates(source), "rate", named(source), record)

    def read_dividends(self, underlying: Underlying) -> None:
        settings, source = self._series.settings, self._sources.dividends
        if isinstance(source, float):
            self.curves["dividend_yield"] = self._constant("Dividend yield", source)
        elif isinstance(source, list) and source and holds_cash(source, settings):
            self.paid, self.dividend_table = cash_dividends(source, settings, underlying), "cash"
            self._factors = adjustments(self._sources.spot, settings, underlying)
        elif isinstance(source, list) and source:
            curves, self.dividend_table = self._series.dividends(source, underlying), "yield"
            sound = sound_curves(curves, "dividend yield", named(source), self._record)
            self.curves["dividend_yield"] = sound

    @property
    def columns(self) -> list[str]:
        """Those to read from the quote tables, if they have them."""
        return [name for name, key in _KEYS.items() if getattr(self._sources, key) == []]

    def tables(self) -> dict[str, Curves]:
        """All that was given, by date. A cash dividend bears on any earlier day."""
        tables = dict(self.curves)
        for name, column in (self.paid or {}).items():
            zeros = np.zeros(len(column))
            tables[name] = Curves(zeros.astype("M8[D]"), zeros, column.astype(float), FOREVER)
        return tables

    def cash_ahead(self, dates: Days) -> Curves:
        assert self.paid
        return foreseen(self.paid, dates, self._factors)

    def note_columns(self, calls: Rows, puts: Rows, ledger: Ledger) -> list[str]:
        """Adds each expiry's median of the quotes' own columns, and returns those still lacking."""
        lacking = []
        for name in self.columns:
            if name in calls and len((usual := expiry_medians(name, calls, puts))["date"]):
                ledger.add(name, **usual)
            else:
                lacking.append(name)
        return lacking

    def fill(self, rows: Rows, name: str, curves: Curves) -> None:
        """Sets a column from the curves, except where the quote has its own value."""
        settings, found = self._series.settings, curves.at(rows["date"], rows["days"])
        if name in rows and settings.forward != "parity":  # which rests on one rate an expiry
            found = np.where(np.isnan(rows[name]), found, rows[name])
        if (is_lacking := np.isnan(found)).any():
            if settings.bad_days != "skip" or not len(curves.dates):
                raise self._lacking(curves, rows["date"][is_lacking.argmax()], name)
            rows["lacks_carry"] = is_lacking | rows.get("lacks_carry", False)
            found = np.nan_to_num(found)
        rows[name] = found

    def _constant(self, title: str, value: float) -> Curves:
        self._series.units.append(
            f"{title}: a constant {value:.2%} a year, continuously compounded."
        )
        return Curves.constant(value)

    def _lacking(self, curves: Curves, date: np.datetime64, column: str) -> UserError:
        key = _KEYS[column]
        if isinstance(files := getattr(self._sources, key), list) and files:
            earlier = curves.dates[curves.dates <= date]
            state = f"is stale: its last date is {earlier[-1]}" if len(earlier) else "has no date"
            return UserError(
                f"{named(files)} {state} before the quotes of {date}, and a value may be at most "
                f"{curves.max_age} days old. Download {key} for the whole sample, or set "
                f"data.{key} to a constant."
            )
        return UserError(
            f"{named(self._sources.quotes)} gives no {column} on {date}, and has no call and put "
            f"of one strike near the money to imply it. Give both sides, add a column '{column}', "
            f"or set data.{key} to a constant such as 0.02."
        )


def unset(column: str) -> UserError:
    return UserError(f"data.{_KEYS[column]} is not set. Set it to {_REMEDIES[column]}.")
