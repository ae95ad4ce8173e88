"""Finding the row of a results frame that a cell shows, and the rows that a table has shown."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from skinns_cli.report.table import Subtable

Row = Mapping[str, Any]
Lookup = Callable[..., Row]


def keyed(frame: pd.DataFrame, *keys: str) -> Lookup:
    """A function from values of `keys` to their row, which is empty if there is none."""
    rows = {tuple(row[key] for key in keys): row for row in frame.to_dict("records")}
    return lambda *values: rows.get(values, {})


def shown(panels: Sequence[Subtable]) -> list[Row]:
    return [cell.source for panel in panels for cell in panel.cells if cell.source]
