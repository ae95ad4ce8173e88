"""Matching a table's header with the wanted columns, in any case and with any punctuation."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import chain, zip_longest

import pyarrow as pa

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading import values
from skinns_cli.market.reading.formats import refusing_damage
from skinns_cli.market.reading.sheet import Sheet
from skinns_cli.market.reading.vocabulary import Column, Kind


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


class MatchedSheet:
    """A sheet whose header has been matched with the wanted columns."""

    def __init__(self, sheet: Sheet, columns: Mapping[str, Column]) -> None:
        self.label, self.sheet = sheet.label, sheet
        self._header = [cell.strip() for cell in sheet.header]
        self._positions = recognise(self._header, columns)
        self._columns = {name: columns[name] for name in self._positions}
        self._derivations: dict[str, Callable[[pa.Array], pa.Array]] = {}
        self.headers = {name: self._header[at[0]] for name, at in self._positions.items()}
        for name, column in columns.items():
            if column.required and name not in self:
                spelt = name if column.own_name else column.aliases[0]
                raise self.lacking(f"'{spelt}'", "Add it, or give that name to its column.")

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def position(self, name: str) -> int:
        return self._positions[name][0]

    def find(self, column: Column) -> list[int]:
        """The positions of the columns that bear its best alias."""
        return recognise(self._header, {"": replace(column, own_name=False)}).get("", [])

    def is_named(self, name: str, column: Column) -> bool:
        """Whether the header of `name` is one of that column's aliases."""
        return bool(recognise([self.headers[name]], {"": replace(column, own_name=False)}))

    def first_cells(self, position: int) -> list[str]:
        """The column's first few cells that are not blank. Only text is sure to be among them."""
        return self._first_cells[position] if position < len(self._first_cells) else []

    def holding(self, test: Callable[[str], object]) -> list[int]:
        """The positions of the columns most of whose first cells pass the test."""
        columns = map(self.first_cells, range(len(self._header)))
        return [
            at
            for at, cells in enumerate(columns)
            if 2 * sum(bool(test(cell)) for cell in cells) > len(cells)
        ]

    def unread_numbers(self) -> list[tuple[str, int]]:
        """The header and position of each column that no name refers to and that holds no words."""
        skipped = {*self.holding(values.is_word), *chain(*self._positions.values())}
        return [(cell, at) for at, cell in enumerate(self._header) if cell and at not in skipped]

    def says_percent(self, name: str) -> bool:
        """Whether the column's header or first cells bear a percent sign."""
        return any(
            "%" in text for text in (self.headers[name], *self.first_cells(self.position(name)))
        )

    def add(
        self,
        name: str,
        kind: Kind,
        position: int,
        header: str | None = None,
        derive: Callable[[pa.Array], pa.Array] | None = None,
    ) -> None:
        """Read `name` from the column at `position`, or from what `derive` makes of that column."""
        self.remove(name)
        self._positions[name], self._columns[name] = [position], Column(kind)
        self.headers[name] = header or self._header[position]
        if derive:
            self._derivations[name] = derive

    def remove(self, name: str) -> list[int]:
        """Forget `name`, and return the positions that bore it."""
        for by_name in (self.headers, self._columns, self._derivations):
            by_name.pop(name, None)
        return self._positions.pop(name, [])

    def unread(self) -> list[str]:
        """The headers of the columns that no name refers to."""
        taken = {at for positions in self._positions.values() for at in positions}
        return [cell for at, cell in enumerate(self._header) if cell and at not in taken]

    def lacking(self, what: str, remedy: str) -> UserError:
        header = ", ".join(filter(None, self._header))
        return UserError(f"{self.label} has no {what} column among: {header[:600]}. {remedy}")

    def refusal(self, name: str, problem: str) -> UserError:
        return UserError(f"{self.label}, column '{self.headers[name]}': {problem}")

    @cached_property
    def _first_cells(self) -> list[list[str]]:
        with refusing_damage(self.label):
            columns = zip_longest(*self.sheet.first_rows(), fillvalue="")
        return [list(filter(None, map(str.strip, cells))) for cells in columns]
