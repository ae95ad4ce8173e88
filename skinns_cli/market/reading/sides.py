"""Finding the column that says call or put."""

from functools import partial

import pyarrow as pa

from skinns_cli.market.reading.tables import Table
from skinns_cli.market.reading.values import labels, whole
from skinns_cli.market.reading.vocabulary import COLUMNS, Column, side_of

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def choose_side_column(table: Table) -> None:
    """Of several columns with such a name, read the one that holds sides.

    A broker's `side` may say buy or sell, and its `type` may say OPT.
    """
    aliases = (*COLUMNS["side"].aliases, "side")
    named = list(
        dict.fromkeys(at for name in aliases for at in table.find(Column("text", (name,))))
    )
    if len({table.sheet.header[at] for at in named}) > 1:
        holding = table.holding(side_of)
        if sides := [at for at in named if at in holding]:
            table.add("side", "text", sides[0])
    if not named:
        _read_flag(table)


def _read_flag(table: Table) -> None:
    """Read the side from a column such as `is_call`. One headed `call` must hold words."""
    for side, other in (("call", "put"), ("put", "call")):
        found = table.find(Column("text", (f"is_{side}", f"{side}_flag", f"{side}_dummy")))
        for at in table.find(Column("text", (side,))):
            found += [at] * any(cell.lower() in ("true", "false") for cell in table.first_cells(at))
        if found:
            table.add("side", "text", found[0], derive=partial(_spelt, side[0], other[0]))
            return


def _spelt(if_true: str, if_false: str, flags: pa.Array) -> pa.Array:
    def side(text: str) -> str:
        truth = _TRUTHS.get(whole(text).lower())
        return text if truth is None else if_true if truth else if_false

    sides = labels(flags, "").renamed(side)
    return pa.array(sides.distinct, pa.string()).take(sides.codes)


def find_unnamed_side(table: Table) -> None:
    """Read a column of sides whatever its name, or refuse one that may mean something else."""
    if "side" in table or not (found := table.holding(side_of)):
        return
    table.add("side", "text", found[0])
    cells = table.first_cells(found[0])
    if len(found) > 1 or (len(set(map(side_of, cells))) == 1 and len(cells[0]) < len("put")):
        raise table.refusal(
            "side",
            f"'{cells[0]}' may be a side, and no column is named so. "
            "Rename this column 'side' if it is, or else add one.",
        )
