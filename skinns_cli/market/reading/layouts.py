"""Which of a table's columns are read: those that name a contract, and each vendor's prices."""

from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from skinns_cli.market.reading.quote_table import read_side_by_side
from skinns_cli.market.reading.sides import choose_side_column, find_unnamed_side
from skinns_cli.market.reading.snapshots import find_time
from skinns_cli.market.reading.symbols import find_symbols
from skinns_cli.market.reading.tables import Table, open_tables
from skinns_cli.market.reading.values import is_word
from skinns_cli.market.reading.vocabulary import COLUMNS, Column, optional
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.sources import Source

# optionsDX and Cboe's quote table have the call and the put on one row.
PAIRED = ("c_bid", "c_ask", "p_bid", "p_ask")
SIDE_BY_SIDE = {
    f"{side[0]}_{name}": Column("number", (f"{side}_{name}",), required=False)
    for side in ("call", "put")
    for name in ("bid", "ask", "volume", "open_interest")
}
# Cboe DataShop's index level at the close, and its quotes and level at 15:45.
LEVEL = ("underlying_bid_eod", "underlying_ask_eod")
EARLIER = {"bid": "bid_1545", "ask": "ask_1545", "spot": "active_underlying_price_1545"}
EARLIER_HOURS = 15.75
_CONTRACT = optional(
    *("date", "expiry", "maturity", "days_to_expiry", "side", "strike", "am_settlement"),
    *("secid", "underlying", "symbol", "contract", "exercise_style"),
)
_QUOTE = {
    **optional("bid", "ask", "mid", "last", "spot", "rate", "dividend_yield"),
    **optional("volume", "open_interest", "optionid", "ss_flag", "cfadj"),
    **dict.fromkeys((*LEVEL, *EARLIER.values()), Column("number", required=False)),
    **SIDE_BY_SIDE,
}
_SECID_DIGITS = 6


@dataclass(frozen=True)
class Origin:
    """A table of contracts that has forgotten the columns which are not to be read."""

    table: Table
    settings: DataSettings
    remarks: set[str] = field(default_factory=set)  # what reading its rows has shown

    @property
    def used(self) -> Set[str]:
        return self.table.headers.keys()

    @property
    def has_spot(self) -> bool:
        return not self.used.isdisjoint({"spot", LEVEL[0], EARLIER["spot"]})

    def price_columns(self) -> str:
        return self._named("mid") or self._named("bid", "ask", *PAIRED)

    def conventions(self) -> Iterator[str]:
        """Sentences on how a table of quotes was understood."""
        how = "column" if "mid" in self.used else "the midpoint of"
        traded = ", of the options that traded" * ("last" in self.used)
        yield f"Prices: {how} {self.price_columns()}, in points{traded}."
        if spot := self._named("spot", *LEVEL):
            yield f"Spot: each day's median of {spot} in the quotes, in points."
        if "side" not in self.used and "c_bid" not in self.used:
            side = "put" if self.settings.side == "put" else "call"
            yield f"Side: no column gives it, so each quote is a {side}."
        early = "which counts one day fewer" if self.settings.clock == "days" else "at 9:30"
        if given := self._named("maturity", "days_to_expiry"):
            yield f"Maturities: column {given}."
        elif flag := self._named("am_settlement"):
            yield f"Settlement: AM where {flag} says so, {early}."
        elif roots := self._named("symbol", "contract"):
            yield f"Settlement: AM where the root in {roots} says so, {early}."
        else:
            yield "Settlement: PM is assumed, as there is no am_settlement, symbol or root column."
        marks = self._named("expiry", "strike", "am_settlement", "optionid", "contract", "symbol")
        yield f"Contracts: told apart by {marks}."
        yield from self.remarks

    def _named(self, *names: str) -> str:
        headers = dict.fromkeys(self.table.headers[name] for name in names if name in self.used)
        return ", ".join(f"'{header}'" for header in headers)


def open_contracts(
    source: Source, settings: DataSettings, further: Mapping[str, Column]
) -> list[Origin]:
    """The tables of a source, with the columns that name a contract and the `further` ones."""
    mapped = settings.columns.model_dump(exclude_none=True)
    columns = {**_CONTRACT, **further}
    columns |= {
        name: replace(columns[name], aliases=(theirs,), own_name=False)
        for name, theirs in mapped.items()
    }
    tables = open_tables(source, columns, settings.date_order)
    for table in tables:
        for name, theirs in mapped.items():
            if name not in table:
                raise table.lacking(f"'{theirs}'", f"Correct data.columns.{name}.")
        read_side_by_side(table)
        if "side" not in mapped:
            choose_side_column(table)
        if "underlying" in table and "underlying" not in mapped and _holds_prices(table):
            table.remove("underlying")
        if _needs_symbols(table, settings):
            find_symbols(table)
        else:
            _forget(table, *{"symbol", "contract"} - mapped.keys())
        if "c_bid" not in table:
            find_unnamed_side(table)
        if "maturity" in table or ("date" in table and "expiry" in table):
            table.remove("days_to_expiry")
    return [Origin(table, settings) for table in tables]


def open_quotes(
    source: Source, settings: DataSettings, extras: Collection[str], *, may_lack_spot: bool = False
) -> list[Origin]:
    """The tables of quotes in a source. `extras` name the columns that are not always read."""
    origins = open_contracts(source, settings, _QUOTE)
    for origin in origins:
        table = origin.table
        _require_contracts(table)
        _choose_prices(table, settings)
        unwanted = {"volume", "open_interest", "spot", "rate", "dividend_yield"} - {*extras}
        unwanted -= {"volume"} if "last" in table else set()
        _forget(table, *(f"{side}{name}" for name in unwanted for side in ("", "c_", "p_")))
        if "maturity" not in extras and "expiry" in table:
            table.remove("maturity")
        for names in (LEVEL, tuple(EARLIER.values())):
            if "spot" in table or "spot" in unwanted or not _has(table, *names):
                _forget(table, *names)
        has_pairs = settings.forward == "parity" and ("side" in table or "c_bid" in table)
        if "spot" in extras and not (origin.has_spot or has_pairs or may_lack_spot):
            remedy = "Add a secprd* file, or set data.spot or data.columns.spot."
            raise table.lacking("spot", remedy)
        if settings.clock == "hours":
            find_time(table)
        else:
            table.remove("time")
    return origins


def _holds_prices(table: Table) -> bool:
    """A column headed only `underlying` may hold its name or its price."""
    cells = table.first_cells(table.position("underlying"))
    is_named = any(is_word(c) or (c.isdigit() and len(c) == _SECID_DIGITS) for c in cells)
    return table.headers["underlying"].lower() == "underlying" and not is_named


def _needs_symbols(table: Table, settings: DataSettings) -> bool:
    """OptionMetrics' own columns say all that its symbols do, and are quicker to read."""
    is_complete = _has(table, "secid", "optionid", "am_settlement", "ss_flag", "expiry", "strike")
    return not (is_complete and "side" in table and all(map(str.isdigit, settings.underlyings)))


def _require_contracts(table: Table) -> None:
    if "expiry" not in table and "strike" not in table:
        raise table.lacking(
            "expiry or strike",
            "If it holds no options, name the files that do in data.quotes. Otherwise set "
            "data.columns.expiry and data.columns.strike to their names in the file.",
        )
    has_maturity = "maturity" in table or "days_to_expiry" in table
    _require(table, "date", *["expiry"] * (not has_maturity), "strike")


def _choose_prices(table: Table, settings: DataSettings) -> None:
    """Keep one layout of prices. `last` stays only if the price is a trade's."""
    mapped = settings.columns
    if "bid" not in table and "mid" not in table:
        for name, earlier in EARLIER.items():
            if earlier in table and not getattr(mapped, name):
                table.add(name, "number", table.position(earlier))
                table.add("time", "time", table.position(earlier), derive=_at_1545)
    if mapped.mid or not _has(table, "bid", "ask"):
        if "mid" in table or _has(table, *PAIRED) or _has(table, "last", "volume"):
            _forget(table, "bid", "ask")
        else:
            _require(table, "bid", "ask")
    if "mid" in table or "bid" in table or not _has(table, *PAIRED):
        _forget(table, *SIDE_BY_SIDE)
    else:
        _forget(table, "side", "volume", "open_interest")
    if not any(name in table for name in ("mid", "bid", "c_bid")):
        table.add("mid", "number", table.position("last"))
    table.remove("last")
    if "mid" in table and "volume" in table and table.is_named("mid", COLUMNS["last"]):
        table.add("last", "number", table.position("mid"))


def _at_1545(cells: pa.Array) -> pa.Array:
    return pc.if_else(cells.is_valid(), EARLIER_HOURS, None)


def _require(table: Table, *names: str) -> None:
    for name in names:
        if name not in table:
            remedy = f"Download it with '{COLUMNS[name].aliases[0]}', or set data.columns.{name}"
            alone = " (or data.columns.mid)" * (name in ("bid", "ask"))
            raise table.lacking(name, f"{remedy}{alone} to its name in the file.")


def _has(table: Table, *names: str) -> bool:
    return all(name in table for name in names)


def _forget(table: Table, *names: str) -> None:
    for name in names:
        table.remove(name)
