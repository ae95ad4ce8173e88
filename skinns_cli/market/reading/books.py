"""A user's table of contracts to price, as far as it goes."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading.contract_rows import (
    BLANK,
    FUTURE,
    contracts_in,
    named_batches,
    refusal,
    require,
)
from skinns_cli.market.reading.layouts import PAIRED, SIDE_BY_SIDE, Origin, open_contracts
from skinns_cli.market.reading.tables import Batch
from skinns_cli.market.reading.values import Labels
from skinns_cli.market.reading.vocabulary import SIDE_SPELLINGS, optional
from skinns_cli.market.rows import Rows, joined, take
from skinns_cli.market.settings import DataSettings, DateOrder, Side
from skinns_cli.market.sources import Source, as_source

MARKET = ["spot", "rate", "dividend_yield"]

_BLANKS = {
    **dict.fromkeys(("date", "expiry"), np.datetime64("NaT", "D")),
    **dict.fromkeys(("strike", "maturity", "mid", *MARKET), np.float64("nan")),
    **dict.fromkeys(("am", "american"), np.int8(BLANK)),
}


@dataclass
class OptionBook:
    """The columns of `contract_rows`, with blanks for what the table leaves out."""

    label: str
    columns: Rows
    names: dict[str, Labels]  # `underlying`, and `secid` and `ticker` where the table has them
    may_be_thousandths: bool  # the strikes, as in OptionMetrics' strike_price and in symbols
    notes: list[str]

    def part(self, rows: np.ndarray) -> "OptionBook":
        columns, names = (take(table, rows) for table in (self.columns, self.names))
        return replace(self, columns=columns, names=names, notes=list(self.notes))

    def require(self, is_right: np.ndarray, name: str, remedy: str) -> None:
        if not is_right.all():
            at = int(np.argmin(is_right))
            value = (self.columns | self.names)[name][at]
            raise refusal(self.label, self.columns["row"][at], name, value, remedy)


def read_book(
    source: Source | OptionBook, side: Side | None, date_order: DateOrder | None
) -> OptionBook:
    """The contracts in the table's order. They are of `side` only if no column gives theirs.

    Without a `side`, a table that lacks that column is refused.
    """
    if isinstance(source, OptionBook):
        return source
    if isinstance(source := as_source(source), Path) and not source.is_file():
        raise UserError(f"{source} is not a file. Name the file of contracts.")
    further = optional("mid", "bid", "ask", "ss_flag", *MARKET)
    further |= {name: SIDE_BY_SIDE[name] for name in PAIRED}
    origins = open_contracts(source, DataSettings(date_order=date_order), further)
    parts, notes, futures = [], [], 0
    for sheet, origin in enumerate(origins):
        _choose_columns(origin, side)
        notes += _notes(origin, side)
        for batch in named_batches(origin):
            for rows in contracts_in(origin, batch):
                rows["sheet"] = np.full(len(rows["row"]), sheet)
                is_option = rows.get("put", np.zeros(len(rows["row"]))) != FUTURE
                futures += int((~is_option).sum())
                parts.append(_checked(origin, take(rows, is_option), side))
    notes += [f"{futures:,} futures are left out."] * bool(futures)
    columns = joined(
        [{name: part[name] for name in (*_BLANKS, "put", "row", "sheet")} for part in parts]
    )
    if not isinstance(source, Path) and len(source) != len(columns["strike"]):
        raise UserError(
            "The prices take a DataFrame's index, so each row must hold one option. Drop blank "
            "rows and futures, and give each call and each put its own row. Or name the file."
        )
    names = {
        name: Labels.joined([part.get(name) or Labels.blank(len(part["row"])) for part in parts])
        for name in ("underlying", "secid", "ticker")
        if name == "underlying" or any(name in part for part in parts)
    }
    is_plain = all(origin.table.headers["strike"].lower() == "strike" for origin in origins)
    label = str(source) if isinstance(source, Path) else origins[0].table.label
    order = np.lexsort((columns["row"], columns.pop("sheet")))  # a row's put follows its call
    book = OptionBook(label, columns, names, not is_plain, list(dict.fromkeys(notes)))
    return book.part(order) if any("c_bid" in origin.used for origin in origins) else book


def _choose_columns(origin: Origin, side: Side | None) -> None:
    table = origin.table
    if "strike" not in table:
        raise table.lacking("'strike'", "Add it, or give that name to its column.")
    has_own_side = "side" in table and table.headers["side"] != table.headers.get("symbol")
    is_paired = not has_own_side and all(name in table for name in PAIRED)
    for name in ["side"] if is_paired else PAIRED:
        table.remove(name)
    if side is None and "side" not in table and not is_paired:
        raise table.lacking("'side'", "The fit is of calls and puts, so say which each is.")
    if "mid" in table or "bid" not in table or "ask" not in table:
        table.remove("bid")
        table.remove("ask")


def _notes(origin: Origin, side: Side | None) -> list[str]:
    table, notes = origin.table, []
    renamed = [
        f"'{header}' as {name}"
        for name, header in table.headers.items()
        if header.lower() != name and name != "contract"
    ]
    if renamed:
        notes.append(f"Columns read: {', '.join(renamed)}.")
    if ignored := table.unread():
        notes.append(f"Columns ignored: {', '.join(map(repr, ignored))}.")
    if "c_bid" in table:
        notes.append("Each row holds two contracts: a call, and then a put.")
    elif "side" not in table:
        notes.append(f"No column gives the side, so each contract is a {side}, the fitted side.")
    return notes


def _checked(origin: Origin, rows: Batch, side: Side | None) -> Batch:
    size = len(rows["row"])
    if "side" in rows:
        require(origin, rows, rows["put"] >= 0, "side", f"Write the side as {SIDE_SPELLINGS}.")
    if "special" in rows:
        name = next(name for name in ("ss_flag", "symbol", "contract") if name in rows)
        remedy = "That marks an adjusted contract, whose terms skinns does not know. Leave it out."
        require(origin, rows, ~rows["special"], name, remedy)
    rows["put"] = rows["put"] > 0 if "put" in rows else np.full(size, side == "put")
    return rows | {name: np.full(size, _BLANKS[name]) for name in _BLANKS.keys() - rows.keys()}
