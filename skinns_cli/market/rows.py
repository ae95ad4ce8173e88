"""Tables as plain dicts of columns, which are faster to cut and join than DataFrames."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Rows = dict[str, np.ndarray]  # columns of equal length


def take(rows: dict[str, Any], chosen: Any) -> dict[str, Any]:
    """The rows that a mask, a slice or row numbers choose. A mask of all copies nothing."""
    if isinstance(chosen, np.ndarray) and chosen.dtype == bool:
        if chosen.all():
            return rows
        chosen = np.flatnonzero(chosen)
    if not isinstance(chosen, np.ndarray):
        return {name: column[chosen] for name, column in rows.items()}
    return {  # `take` is a third faster than indexing
        name: column.take(chosen, 0) if isinstance(column, np.ndarray) else column[chosen]
        for name, column in rows.items()
    }


def joined(parts: Sequence[Mapping[str, Any]]) -> Rows:
    """The parts end to end. A single part's columns are not copied."""
    if len(parts) == 1:
        return dict(parts[0])
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
