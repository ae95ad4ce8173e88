"""Which of a quote file's columns are read, for each vendor's layout."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from skinns_cli.market.reading import symbols
from skinns_cli.market.reading.quote_table import read_side_by_side
from skinns_cli.market.reading.sides import choose_side_column
from skinns_cli.market.reading.tables import Table, open_tables
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.vocabulary import COLUMNS, Column, optional

# optionsDX and Cboe's quote table have the call and the put on one row.
_PAIRED = ("c_bid", "c_ask", "p_bid", "p_ask")
# Cboe DataShop's index level at the close, and its quotes and level at 15:45.
LEVEL = ("underlying_bid_eod", "underlying_ask_eod")
EARLIER = {"bid": "bid_1545", "ask": "ask_1545", "spot": "active_underlying_price_1545"}
_IDENTITY = ("optionid", "symbol", "contract")
_COLUMNS = {
    **optional("date", "expiry", "side", "strike", "bid", "ask", "mid", "spot", *_IDENTITY),
    **optional("volume", "open_interest", "security"),
    **optional("am_settlement", "ss_flag", "exercise_style"),
    **dict.fromkeys((*LEVEL, *EARLIER.values()), Column("number", required=False)),
    **{
        f"{side[0]}_{name}": Column("number", (f"{side}_{name}",), required=False)
        for side in ("call", "put")
        for name in ("bid", "ask", "volume", "open_interest")
    },
}


@dataclass(frozen=True)
class Origin:
    """A table of quotes, and the columns to read from it."""

    table: Table
    used: frozenset[str]
    remarks: set[str] = field(default_factory=set)  # what reading its rows has shown

    @property
    def roots(self) -> str | None:
        """The column that holds the options' roots, if one is read."""
        return next((name for name in ("symbol", "contract") if name in self.used), None)

    def price_columns(self) -> str:
        return self._named("mid", "bid", "ask", *_PAIRED)

    def conventions(self) -> Iterator[str]:
        """Sentences on how the table was understood."""
        how = "column" if "mid" in self.used else "the midpoint of"
        yield f"Prices: {how} {self.price_columns()}, in points."
        if spot := self._named("spot", *LEVEL):
            yield f"Spot: each day's median of {spot} in the quotes, in points."
        if flag := self._named("am_settlement"):
            yield f"Settlement: AM where {flag} says so, which counts one day fewer."
        elif self.roots:
            yield (
                f"Settlement: AM where the root in {self._named(self.roots)} says so, which counts "
                "one day fewer."
            )
        else:
            yield "Settlement: PM is assumed, as there is no am_settlement, symbol or root column."
        marks = self._named("expiry", "strike", "am_settlement", "optionid", "contract", "symbol")
        yield f"Contracts: told apart by {marks}."
        yield from self.remarks

    def _named(self, *names: str) -> str:
        headers = dict.fromkeys(self.table.headers[name] for name in names if name in self.used)
        return ", ".join(f"'{header}'" for header in headers)


def open_quotes(path: Path, settings: DataSettings, extras: list[str]) -> list[Origin]:
    """The quote tables in a file. `extras` may name volume, open_interest and spot."""
    mapped = settings.columns.model_dump(exclude_none=True)
    columns = _COLUMNS | {
        name: replace(_COLUMNS[name], aliases=(theirs,), own_name=False)
        for name, theirs in mapped.items()
    }
    origins = []
    for table in open_tables(path, columns, settings.date_order):
        for name, theirs in mapped.items():
            if name not in table:
                raise table.lacking(f"'{theirs}'", f"Correct data.columns.{name}.")
        _complete(table, mapped)
        origins.append(Origin(table, _columns_to_read(table, settings, mapped, extras)))
    return origins


def _complete(table: Table, mapped: dict[str, str]) -> None:
    """Find what the names in the header do not show."""
    read_side_by_side(table)
    if "side" not in mapped:
        choose_side_column(table)
    if "bid" not in table and "mid" not in table:
        for name, earlier in EARLIER.items():
            if earlier in table and name not in mapped:
                table.add(name, "number", table.position(earlier))
    if not all(name in table for name in ("optionid", "am_settlement", "expiry", "strike")):
        symbols.find_symbols(table)


def _columns_to_read(
    table: Table, settings: DataSettings, mapped: dict[str, str], extras: list[str]
) -> frozenset[str]:
    def first_of(*choices: tuple[str, ...]) -> tuple[str, ...]:
        return next((names for names in choices if all(name in table for name in names)), ())

    if "expiry" not in table and "strike" not in table:
        raise table.lacking(
            "expiry or strike",
            "If it holds no options, name the files that do in data.quotes. Otherwise set "
            "data.columns.expiry and data.columns.strike to their names in the file.",
        )
    prices = ("mid",) if "mid" in mapped else first_of(("bid", "ask"), ("mid",), _PAIRED)
    for name in ("date", "expiry", "strike", *(() if prices else ("bid", "ask"))):
        if name not in table:
            remedy = f"Download it with '{COLUMNS[name].aliases[0]}', or set data.columns.{name}"
            alone = " (or data.columns.mid)" * (name in ("bid", "ask"))
            raise table.lacking(name, f"{remedy}{alone} to its name in the file.")
    if "side" not in table and prices != _PAIRED and settings.side not in ("call", "put"):
        remedy = "Set data.side to call or put, or data.columns.side to the column's name."
        raise table.lacking("call/put", remedy)
    names = ["date", "expiry", "strike", *prices, *extras]
    names += ["security", "am_settlement", "ss_flag", "exercise_style"]
    names += ["contract"] if "contract" in mapped else first_of(*zip(_IDENTITY))
    if "am_settlement" not in table:
        names += first_of(*zip(_IDENTITY[1:]))
    if prices != _PAIRED:
        names.append("side")
    else:
        names += [f"{side}_{name}" for side in "cp" for name in extras]
    if "spot" in extras and "spot" not in table:
        if not (level := first_of(LEVEL) + first_of(tuple(EARLIER.values()))):
            raise table.lacking(
                "spot", "Add a secprd* file, or set data.spot or data.columns.spot."
            )
        names += level
    return frozenset(name for name in names if name in table)
