"""Matching a table's header with the wanted columns, in any case and with any punctuation."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from skinns_cli.market.reading.vocabulary import Column


@lru_cache(4096)
def _simplify(name: str) -> str:
    return re.sub(r"[^\w*]|_", "", name.lower()) or name.strip()


def recognise(header: Sequence[str], columns: Mapping[str, Column]) -> dict[str, list[int]]:
    """Where each column's best alias stands. WRDS may head a column `Its label (name)`."""
    places: dict[str, list[int]] = {}
    spellings = list(enumerate(map(_simplify, header)))
    for at, cell in spellings:
        places.setdefault(cell, []).append(at)
    for at, cell in enumerate(header):
        if "(" in cell:
            parts = (cell.partition("(")[0], cell.rpartition("(")[2])
            spellings += [(at, _simplify(part)) for part in parts]
    found = {}
    for name, column in columns.items():
        for alias in map(_simplify, (*column.aliases, *[name] * column.own_name)):
            positions = places.get(alias)
            if not positions and ("*" in alias or len(spellings) > len(header)):
                positions = sorted({at for at, cell in spellings if fnmatchcase(cell, alias)})
            if positions:
                found[name] = positions
                break
    return found
