"""Finding the column that says call or put."""

from skinns_cli.market.reading.tables import Table
from skinns_cli.market.vocabulary import COLUMNS, Column, side_of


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
