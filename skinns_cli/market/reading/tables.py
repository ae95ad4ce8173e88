"""Finding wanted columns in any supported file, and reading them as dates, numbers or text."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading import values
from skinns_cli.market.reading.formats import Sheet, refusing_damage, sheets
from skinns_cli.market.reading.values import Labels
from skinns_cli.market.settings import DateOrder

Kind = Literal["date", "number", "text"]
Raw = dict[str, pa.Array]
Batch = dict[str, Any]  # dates as datetime64[D], numbers as float64, text as Labels


@dataclass(frozen=True)
class Column:
    """A wanted column. Its aliases, best first, ignore case and punctuation; `*` is a wildcard."""

    kind: Kind
    aliases: tuple[str, ...] = ()
    required: bool = True
    own_name: bool = True  # whether our name for it is the last alias


def read_table(
    path: Path,
    columns: Mapping[str, Column],
    *,
    others: Kind | None = None,
    date_order: DateOrder | None = None,
) -> pd.DataFrame:
    """The columns found, under our names, with NaT, NaN or "" for what is missing.

    With `others`, the remaining named columns are read too, under their own headers.
    """
    tables = open_tables(path, columns, others=others, date_order=date_order)
    return pd.concat([table.frame() for table in tables], ignore_index=True)


def open_tables(
    path: Path,
    columns: Mapping[str, Column],
    *,
    others: Kind | None = None,
    date_order: DateOrder | None = None,
) -> list["Table"]:
    found = sheets(path, lambda header: len(_recognise(header, columns)))
    return [Table(sheet, columns, others, date_order) for sheet in found]


@lru_cache(4096)
def _simplify(name: str) -> str:
    return re.sub(r"[^\w*]|_", "", name.lower()) or name.strip()


def _recognise(header: Sequence[str], columns: Mapping[str, Column]) -> dict[str, list[int]]:
    """Where each column's best alias stands. WRDS may head a column `Its label (name)`."""
    whole = [_simplify(cell) for cell in header]
    spellings = list(enumerate(whole))
    for at, cell in enumerate(header):
        if "(" in cell:
            parts = (cell.partition("(")[0], cell.rpartition("(")[2])
            spellings += [(at, _simplify(part)) for part in parts]
    found = {}
    for name, column in columns.items():
        for alias in map(_simplify, (*column.aliases, *[name] * column.own_name)):
            positions = [at for at, cell in enumerate(whole) if cell == alias]
            if not positions and ("*" in alias or len(spellings) > len(whole)):
                positions = sorted({at for at, cell in spellings if fnmatchcase(cell, alias)})
            if positions:
                found[name] = positions
                break
    return found


class Table:
    """A sheet whose header has been matched with the wanted columns."""

    def __init__(
        self,
        sheet: Sheet,
        columns: Mapping[str, Column],
        others: Kind | None,
        date_order: DateOrder | None,
    ) -> None:
        self.label, self._sheet, self._given_order = sheet.label, sheet, date_order
        self._latest: Raw = {}
        header = [cell.strip() for cell in sheet.header]
        self._positions = _recognise(header, columns)
        self._kinds = {name: columns[name].kind for name in self._positions}
        taken = {at for positions in self._positions.values() for at in positions}
        for at, cell in enumerate(header):
            if others and cell and at not in taken:
                self._positions.setdefault(cell, []).append(at)
                self._kinds[cell] = others
        self.headers = {name: header[at[0]] for name, at in self._positions.items()}
        for name, column in columns.items():
            if column.required and name not in self:
                spelt = name if column.own_name else column.aliases[0]
                raise self.lacking(f"'{spelt}'", "Add it, or give that name to its column.")

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def lacking(self, what: str, remedy: str) -> UserError:
        header = ", ".join(cell.strip() for cell in self._sheet.header if cell.strip())
        return UserError(f"{self.label} has no {what} column among: {header[:600]}. {remedy}")

    def refusal(self, name: str, problem: str) -> UserError:
        return UserError(f"{self.label}, column '{self.headers[name]}': {problem}")

    def batches(self, names: Iterable[str]) -> Iterator[Batch]:
        """The named columns, a bounded number of rows at a time, without blank rows."""
        rows = 0
        for raw in _one_ahead(self._raw(list(names))):
            self._latest = raw
            batch = {name: self._convert(name, array) for name, array in raw.items()}
            blank = np.ones(len(next(iter(raw.values()))), bool)
            for column in batch.values():
                if blank.any():
                    is_text = isinstance(column, Labels)
                    blank &= ~column.map(bool, bool) if is_text else np.isnan(column)
            if not blank.all():
                rows += len(blank)
                yield select(batch, ~blank) if blank.any() else batch
        if not rows:
            raise UserError(f"{self.label} is empty below its header. Download or save it again.")

    def frame(self) -> pd.DataFrame:
        frames = [
            pd.DataFrame(
                {
                    name: column.map(str, object) if isinstance(column, Labels) else column
                    for name, column in batch.items()
                }
            )
            for batch in self.batches(self.headers)
        ]
        return pd.concat(frames, ignore_index=True)

    def _raw(self, names: list[str]) -> Iterator[Raw]:
        for name in names:
            if len(self._positions[name]) > 1:
                raise self.refusal(name, "two columns have this name. Remove or rename one.")
        positions = sorted({self._positions[name][0] for name in names})
        with refusing_damage(self.label):
            for arrays in self._sheet.batches(positions):
                by_position = dict(zip(positions, map(values.plain, arrays), strict=True))
                yield {name: by_position[self._positions[name][0]] for name in names}

    def _convert(self, name: str, array: pa.Array) -> Any:
        if self._kinds[name] == "number":
            return values.tidy(self._numbers(name, array))
        if self._kinds[name] == "date":
            return self._dates(name, array)
        return values.labels(array, self.headers[name])

    def _numbers(self, name: str, array: pa.Array) -> np.ndarray:
        if not values.is_text(array) or self._decimal_mark != ",":
            with suppress(pa.ArrowException):
                return array.cast(pa.float64()).to_numpy(zero_copy_only=False)

        def parse(text: str) -> float:
            if not self._decimal_mark and "," in text and values.THOUSANDS.fullmatch(text):
                raise self.refusal(
                    name,
                    f"the comma in '{text}' may mark decimals or thousands. "
                    "Save the file with decimal points and no thousands separator.",
                )
            return values.number(text, self._decimal_mark or ".")

        return self._parse(name, array, parse, float, "a number written like the file's others")

    def _dates(self, name: str, array: pa.Array) -> np.ndarray:
        def parse(text: str) -> np.datetime64:
            order = self._date_order if values.NUMERIC_DATE.fullmatch(text) else None
            if not order and values.is_ambiguous(text):
                raise self.refusal(
                    name,
                    f"'{text}' may have the day or the month first, and no date in the file "
                    "settles it. Write dates as 2020-01-31, or set data.date_order to "
                    "month-first or day-first.",
                )
            return values.day(text, order, self._sheet.epoch)

        meaning = "a date written like the file's others, such as 1996-01-04"
        return self._parse(name, array, parse, "M8[D]", meaning)

    def _parse(
        self, name: str, array: pa.Array, parse: Callable[[str], Any], dtype: Any, meaning: str
    ) -> np.ndarray:
        def parse_or_refuse(text: str) -> Any:
            try:
                return parse(text)
            except (ValueError, OverflowError) as error:
                problem = f"'{text[:80]}' is not {meaning}. Correct it or remove its row."
                raise self.refusal(name, problem) from error

        return values.labels(array, self.headers[name]).map(parse_or_refuse, dtype)

    @cached_property
    def _decimal_mark(self) -> str | None:
        return values.decimal_mark(self._spellings("number"))

    @cached_property
    def _date_order(self) -> DateOrder | None:
        return values.date_order(self._spellings("date")) or self._given_order

    def _spellings(self, kind: Kind) -> Iterator[str]:
        """Text cells of the batch in hand, then of the file, for as long as the caller looks."""
        names = [name for name in self._latest if self._kinds[name] == kind]
        for raw in chain([self._latest], self._raw(names)):
            for array in filter(values.is_text, (raw[name] for name in names)):
                yield from (text.strip() for text in array.drop_null().unique().to_pylist())


def _one_ahead(batches: Iterator[Raw]) -> Iterator[Raw]:
    """Reads the next batch in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while batch := coming.result():
            coming = pool.submit(next, batches, None)
            yield batch


def select(batch: Batch, mask: np.ndarray) -> Batch:
    rows = np.flatnonzero(mask)
    return {
        name: Labels(column.distinct, column.codes[rows])
        if isinstance(column, Labels)
        else column[rows]
        for name, column in batch.items()
    }
