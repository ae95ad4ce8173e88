"""The vendors' names for our columns, and which of a quote file's columns are read."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from skinns_cli.market.reading.series import DATE, EXPIRY, SECID
from skinns_cli.market.reading.tables import Column, Kind, Table, open_tables
from skinns_cli.market.settings import DataSettings

_ALIASES: dict[str, tuple[Kind, tuple[str, ...]]] = {
    "date": ("date", DATE),
    "expiry": ("date", EXPIRY),
    "side": ("text", ("cp_flag", "C=Call, P=Put", "option_type", "call_put", "put_call", "type")),
    "strike": ("number", ("strike_price", "Strike Price*")),
    "bid": ("number", ("best_bid", "Highest Closing Bid*", "bid_eod")),
    "ask": ("number", ("best_offer", "Lowest Closing Ask*", "ask_eod", "offer")),
    "mid": ("number", ("mid", "mid_price")),
    "volume": ("number", ("volume", "trade_volume")),
    "open_interest": ("number", ("open_interest", "Open Interest*")),
    "spot": ("number", ("spot", "underlying_last", "underlying_price")),
    "underlying_bid_eod": ("number", ()),
    "underlying_ask_eod": ("number", ()),
    "security": ("text", (*SECID, "underlying_symbol", "ticker", "Ticker Symbol")),
    "optionid": ("number", ("optionid", "Unique ID*")),
    "contract": ("text", ("root", "Root of the Option*")),
    "symbol": ("text", ("symbol", "Option Symbol")),
    "am_settlement": ("text", ("am_settlement", "AM Settlement*")),
    "ss_flag": ("text", ("ss_flag", "Settlement Flag*", "Special Settlement*")),
    "exercise_style": ("text", ("exercise_style", "(A)merican, (E)uropean*")),
    # optionsDX has the call and the put on one row.
    **{f"{side}_{name}": ("number", ()) for side in "cp" for name in ("bid", "ask", "volume")},
}
_PAIRED = ("c_bid", "c_ask", "p_bid", "p_ask")
_LEVEL = ("underlying_bid_eod", "underlying_ask_eod")


@dataclass(frozen=True)
class Origin:
    """A table of quotes, and the columns to read from it."""

    table: Table
    used: frozenset[str]

    def price_columns(self) -> str:
        return self._named("mid", "bid", "ask", *_PAIRED)

    def conventions(self) -> Iterator[str]:
        """Sentences on how the table was understood."""
        how = "column" if "mid" in self.used else "the midpoint of"
        yield f"Prices: {how} {self.price_columns()}, in points."
        if spot := self._named("spot", *_LEVEL):
            yield f"Spot: each day's median of {spot} in the quotes, in points."
        if flag := self._named("am_settlement"):
            yield f"Settlement: AM where {flag} says so, which counts one day fewer."
        else:
            yield "Settlement: PM is assumed, as there is no am_settlement column."
        marks = self._named("expiry", "strike", "am_settlement", "optionid", "contract", "symbol")
        yield f"Contracts: told apart by {marks}."

    def _named(self, *names: str) -> str:
        return ", ".join(f"'{self.table.headers[name]}'" for name in names if name in self.used)


def open_quotes(path: Path, settings: DataSettings, extras: list[str]) -> list[Origin]:
    """The quote tables in a file. `extras` may name volume, open_interest and spot."""
    columns = {name: Column(*known, required=False) for name, known in _ALIASES.items()}
    for name, theirs in settings.columns.model_dump(exclude_none=True).items():
        columns[name] = Column(columns[name].kind, (theirs,), required=False, own_name=False)
    tables = open_tables(path, columns, date_order=settings.date_order)
    return [Origin(table, _columns_to_read(table, settings, extras)) for table in tables]


def _columns_to_read(table: Table, settings: DataSettings, extras: list[str]) -> frozenset[str]:
    mapped = settings.columns.model_dump(exclude_none=True)
    for name, theirs in mapped.items():
        if name not in table:
            raise table.lacking(f"'{theirs}'", f"Correct data.columns.{name}.")

    def first_of(*choices: tuple[str, ...]) -> tuple[str, ...]:
        return next((names for names in choices if all(name in table for name in names)), ())

    prices = ("mid",) if "mid" in mapped else first_of(("bid", "ask"), ("mid",), _PAIRED)
    for name in ("date", "expiry", "strike", *(() if prices else ("bid", "ask"))):
        if name not in table:
            remedy = f"Download it with '{_ALIASES[name][1][0]}', or set data.columns.{name}"
            alone = " (or data.columns.mid)" * (name in ("bid", "ask"))
            raise table.lacking(name, f"{remedy}{alone} to its name in the file.")
    if "side" not in table and prices != _PAIRED and not settings.side:
        remedy = "Set data.side to call or put, or data.columns.side to the column's name."
        raise table.lacking("call/put", remedy)
    names = ["date", "expiry", "strike", *prices, *extras]
    names += ["security", "am_settlement", "ss_flag", "exercise_style"]
    if "contract" in mapped:
        names.append("contract")
    else:
        names += first_of(("optionid",), ("symbol",), ("contract",))
    if prices != _PAIRED:
        names.append("side")
    elif "volume" in extras:
        names += first_of(("c_volume", "p_volume"))
    if "spot" in extras and "spot" not in table:
        if not first_of(_LEVEL):
            raise table.lacking(
                "spot", "Add a secprd* file, or set data.spot or data.columns.spot."
            )
        names += _LEVEL
    return frozenset(name for name in names if name in table)
