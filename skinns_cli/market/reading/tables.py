"""Reading the wanted columns of any supported file as dates, numbers or text."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading import clock, values
from skinns_cli.market.reading.formats import frame_sheet, refusing_damage, sheets
from skinns_cli.market.reading.headers import MatchedSheet, recognise
from skinns_cli.market.reading.sheet import Sheet
from skinns_cli.market.reading.values import Labels
from skinns_cli.market.reading.vocabulary import Column, Kind
from skinns_cli.market.rows import take
from skinns_cli.market.settings import DateOrder
from skinns_cli.market.sources import Source, as_source

_NUMERIC: tuple[Kind, ...] = ("number", "fraction")
Raw = dict[str, pa.Array]
Batch = dict[str, Any]  # dates as datetime64[D], numbers as float64, text as Labels


class NoRows(UserError):
    """A table has a header and nothing else."""


def open_tables(
    source: Source, columns: Mapping[str, Column], date_order: DateOrder | None = None
) -> list["Table"]:
    """The tables in a file, or a DataFrame or dict as one, each matched with the wanted columns."""
    if isinstance(source := as_source(source), pd.DataFrame):
        found = [frame_sheet(source, "The DataFrame")]
    else:
        found = sheets(source, lambda header: len(recognise(header, columns)))
    return [Table(sheet, columns, date_order) for sheet in found]


class Table(MatchedSheet):
    """A matched sheet, whose cells share one spelling of numbers and of dates."""

    def __init__(
        self, sheet: Sheet, columns: Mapping[str, Column], date_order: DateOrder | None
    ) -> None:
        super().__init__(sheet, columns)
        self._given_order = date_order
        self._latest: Raw = {}

    def batches(self, names: Iterable[str]) -> Iterator[Batch]:
        """The named columns, a bounded number of rows at a time, without blank rows."""
        rows = 0
        raws = self._raw(list(names))
        for raw in raws if self.sheet.is_loaded else _one_ahead(raws):
            self._latest = raw
            batch = {name: self._convert(name, array) for name, array in raw.items()}
            blank = np.ones(len(next(iter(raw.values()))), bool)
            for column in batch.values():
                if blank.any():
                    is_text = isinstance(column, Labels)
                    blank &= ~column.map(bool, bool) if is_text else np.isnan(column)
            if not blank.all():
                rows += len(blank)
                yield take(batch, ~blank)
        if not rows:
            raise NoRows(f"{self.label} is empty below its header. Download or save it again.")

    def beside_cells(
        self, names: list[str], positions: list[int]
    ) -> Iterator[tuple[Batch, list[pa.Array]]]:
        """The named columns of every row, with the unparsed cells at `positions`."""
        for raw in _one_ahead(self._raw(names, positions)):
            self._latest = {name: raw[name] for name in names}
            batch = {name: self._convert(name, raw[name]) for name in names}
            yield batch, [raw[str(at)] for at in positions]

    def shown_date_order(self) -> DateOrder | None:
        """The order of day and month that the table's own dates show, if they are so written."""
        names = [name for name in self.headers if self._columns[name].kind == "date"]
        cells = (cell for name in names for cell in self.first_cells(self.position(name)))
        if not any(map(values.NUMERIC_DATE.fullmatch, cells)):
            return None
        arrays = (raw[name] for raw in self._raw(names) for name in names)
        return values.date_order(text for array in arrays for text in _texts(array))

    def frame(self) -> pd.DataFrame:
        """Every column found, under our names, with NaT, NaN or "" for what is missing."""

        def plain(column: Any) -> np.ndarray:
            return column.map(str, object) if isinstance(column, Labels) else column

        batches = self.batches(self.headers)
        frames = [pd.DataFrame({name: plain(batch[name]) for name in batch}) for batch in batches]
        return pd.concat(frames, ignore_index=True)

    def _raw(self, names: list[str], unparsed: Sequence[int] = ()) -> Iterator[Raw]:
        for name in names:
            if len(self._positions[name]) > 1:
                raise self.refusal(name, "two columns have this name. Remove or rename one.")
        positions = sorted({*map(self.position, names), *unparsed})
        with refusing_damage(self.label):
            for arrays in self.sheet.batches(positions):
                by_position = dict(zip(positions, map(values.plain, arrays), strict=True))
                raw = {name: by_position[self.position(name)] for name in names}
                for name in raw.keys() & self._derivations:
                    raw[name] = self._derivations[name](raw[name])
                yield raw | {str(at): by_position[at] for at in unparsed}

    def _convert(self, name: str, array: pa.Array) -> Any:
        kind = self._columns[name].kind
        if kind == "date":
            return self._dates(name, array)
        if kind == "time" and values.holds_dates(array):
            return clock.hours_in_stamps(array)
        if kind == "time":
            return values.labels(array, self.headers[name]).map(clock.hours_in_text, float)
        if kind in _NUMERIC:
            return values.tidy(self._numbers(name, array))
        is_name = kind == "name" and values.is_text(array)
        missing = values.MISSING_NAMES if is_name else values.MISSING
        return values.labels(array, self.headers[name], missing)

    def _numbers(self, name: str, array: pa.Array) -> np.ndarray:
        column, is_text = self._columns[name], values.is_text(array)
        per_cent = 100 if column.kind == "fraction" else 1
        unit = per_cent if "%" in self.headers[name] else 1
        doubtful = self._doubtful_marks(column) if is_text else ""
        if not is_text or (self._decimal_mark != "," and "." not in doubtful):
            with suppress(pa.ArrowException):
                return array.cast(pa.float64()).to_numpy(zero_copy_only=False) / unit

        def parse(text: str) -> float:
            if values.THOUSANDS.fullmatch(text) and text[-4] in doubtful:
                raise self.refusal(
                    name,
                    f"the {'comma' if ',' in text else 'point'} in '{text}' may mark decimals or "
                    "thousands, and no other number settles it. Save the file with commas between "
                    "cells, decimal points and no thousands separator.",
                )
            number = values.number(text, self._decimal_mark or ".")
            return number / (per_cent if "%" in text else unit)

        return self._parse(name, array, parse, float, "a number written like the file's others")

    def _doubtful_marks(self, column: Column) -> str:
        """The marks that may stand for decimals or for thousands in this table."""
        if self._decimal_mark:
            return ""
        # Where decimals take a comma, cells are parted by semicolons and the day comes first.
        separator = self.sheet.separator
        is_continental = separator == ";" or (separator != "," and self._date_order == "day-first")
        return ",." if is_continental and not column.small else ","

    def _dates(self, name: str, array: pa.Array) -> np.ndarray:
        if (days := values.stored_days(array)) is not None:
            return days

        def parse(text: str) -> np.datetime64:
            order = self._date_order if values.NUMERIC_DATE.fullmatch(text) else None
            if not order and values.is_ambiguous(text):
                raise self.refusal(
                    name,
                    f"'{text}' may have the day or the month first, and no date in the file "
                    "settles it. Write dates as 2020-01-31, or set data.date_order to "
                    "month-first or day-first.",
                )
            return values.day(text, order, self.sheet.epoch)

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
        return values.decimal_mark(self._spellings(*_NUMERIC))

    @cached_property
    def _date_order(self) -> DateOrder | None:
        return values.date_order(self._spellings("date")) or self._given_order

    def _spellings(self, *kinds: Kind) -> Iterator[str]:
        """Text cells of the batch in hand, then of the file, for as long as the caller looks."""
        names = [name for name in self._latest if self._columns[name].kind in kinds]
        for raw in chain([self._latest], self._raw(names) if names else []):
            for name in names:
                yield from _texts(raw[name])


def _texts(array: pa.Array) -> list[str]:
    distinct = array.drop_null().unique().to_pylist() if values.is_text(array) else []
    return [text.strip() for text in distinct]


def _one_ahead(batches: Iterator[Raw]) -> Iterator[Raw]:
    """Reads the next batch in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while batch := coming.result():
            coming = pool.submit(next, batches, None)
            yield batch
