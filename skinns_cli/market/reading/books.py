"""A user's table of contracts, in our terms and as far as it goes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.reading.sides import choose_side_column, find_unnamed_side
from skinns_cli.market.reading.symbols import find_symbols, root_of, side_in
from skinns_cli.market.reading.tables import Batch, Table, open_tables
from skinns_cli.market.rows import joined
from skinns_cli.market.settings import DateOrder, Side
from skinns_cli.market.settlement import am_flags, settles_am
from skinns_cli.market.vocabulary import SIDE_SPELLINGS, optional, side_of

MARKET = ["spot", "rate", "dividend_yield"]

_NUMBERS = ["strike", "maturity", "mid", *MARKET]
_COLUMNS = optional(
    *("date", "expiry", "side", *_NUMBERS),
    *("days_to_expiry", "bid", "ask", "am_settlement", "contract"),
)


@dataclass
class OptionBook:
    """Columns of equal length, with NaT or NaN for what the table leaves out.

    They are `date`, `expiry` as listed, `is_put`, `am` (1, 0, or -1 if unknown), `strike`,
    `maturity`, `mid` and those of `MARKET`.
    """

    label: str
    columns: dict[str, np.ndarray]
    may_be_thousandths: bool  # the strikes, as in OptionMetrics' strike_price and in symbols
    notes: list[str]

    def require(self, is_right: np.ndarray, name: str, remedy: str) -> None:
        if not is_right.all():
            row = int(np.argmin(is_right))
            raise _refusal(self.label, row, name, self.columns[name][row], remedy)


def read_book(
    source: Path | pd.DataFrame, side: Side | None, date_order: DateOrder | None
) -> OptionBook:
    """The contracts in the table's order. They are of `side` only if no column gives theirs.

    Without a `side`, a table that lacks that column is refused.
    """
    if isinstance(source, Path) and not source.is_file():
        raise UserError(f"{source} is not a file. Name the file of contracts.")
    tables = open_tables(source, _COLUMNS, date_order)
    parts, notes = [], []
    for table in tables:
        _choose_columns(table)
        if side is None and "side" not in table:
            raise table.lacking("'side'", "The fit is of calls and puts, so say which each is.")
        notes += _notes(table, side)
        rows = 0
        for batch in table.batches(table.headers):
            parts.append(_in_our_terms(table, batch, side, rows))
            rows += len(batch["strike"])
    columns = joined(parts)
    if isinstance(source, pd.DataFrame) and len(source) != len(columns["strike"]):
        raise UserError("The DataFrame has rows that hold no contract. Drop them.")
    is_plain = all(table.headers["strike"].lower() == "strike" for table in tables)
    label = str(source) if isinstance(source, Path) else tables[0].label
    return OptionBook(label, columns, not is_plain, list(dict.fromkeys(notes)))


def _choose_columns(table: Table) -> None:
    choose_side_column(table)
    find_symbols(table)
    find_unnamed_side(table)
    if "strike" not in table:
        raise table.lacking("'strike'", "Add it, or give that name to its column.")
    has_life = "maturity" in table or ("date" in table and "expiry" in table)
    superfluous = {
        "days_to_expiry": has_life,
        "bid": "mid" in table or "ask" not in table,
        "ask": "mid" in table or "bid" not in table,
        "contract": "symbol" in table or "am_settlement" in table,
    }
    for name in filter(superfluous.__getitem__, superfluous):
        table.remove(name)


def _notes(table: Table, side: Side | None) -> list[str]:
    notes = []
    renamed = [
        f"'{header}' as {name}"
        for name, header in table.headers.items()
        if header.lower() != name and name != "contract"
    ]
    if renamed:
        notes.append(f"Columns read: {', '.join(renamed)}.")
    if ignored := table.unread():
        notes.append(f"Columns ignored: {', '.join(map(repr, ignored))}.")
    if "side" not in table:
        notes.append(f"No column gives the side, so each contract is a {side}, the fitted side.")
    return notes


def _in_our_terms(
    table: Table, batch: Batch, side: Side | None, first_row: int
) -> dict[str, np.ndarray]:
    size = len(batch["strike"])
    if "days_to_expiry" in batch:
        batch["maturity"] = batch["days_to_expiry"] / DAYS_A_YEAR
    if "bid" in batch:
        batch["mid"] = ((batch["bid"] + batch["ask"]) / 2).round(9)
    part = {name: batch.get(name, np.full(size, "NaT", "M8[D]")) for name in ("date", "expiry")}
    part |= {name: batch.get(name, np.full(size, np.nan)) for name in _NUMBERS}
    part["is_put"] = (
        _is_put(table, batch, first_row) if "side" in batch else np.full(size, side == "put")
    )
    part["am"] = np.full(size, -1, np.int8)
    if "am_settlement" in batch:
        part["am"] = am_flags(table, batch["am_settlement"])
    elif roots := batch.get("symbol", batch.get("contract")):
        part["am"][settles_am(roots.renamed(root_of), part["date"], part["expiry"])] = 1
    return part


def _is_put(table: Table, batch: Batch, first_row: int) -> np.ndarray:
    def require(is_right: np.ndarray, remedy: str) -> None:
        if not is_right.all():
            row = int(np.argmin(is_right))
            text = sides.distinct[sides.codes[row]] or None
            raise _refusal(table.label, first_row + row, table.headers["side"], text, remedy)

    sides = batch["side"]
    require(sides.map(side_of, bool), f"Write the side as {SIDE_SPELLINGS}.")
    is_put = sides.map(lambda text: side_of(text) == "put", bool)
    if "symbol" in batch:
        says_call, says_put = (
            batch["symbol"].map(lambda text, side=side: side_in(text) == side, bool)
            for side in ("call", "put")
        )
        remedy = f"Its '{table.headers['symbol']}' says the opposite. Correct one of them."
        require(~np.where(is_put, says_call, says_put), remedy)
    return is_put


def _refusal(label: str, row: int, name: str, value: object, remedy: str) -> UserError:
    shown = "missing" if pd.isna(value) else f"'{value}'"
    return UserError(f"{label}, contract {row + 1}: {name} is {shown}. {remedy}")
