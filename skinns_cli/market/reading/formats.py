"""The sheets of a file in any format, or of a DataFrame. Libraries do the parsing."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading.delimited import text_sheet
from skinns_cli.market.reading.sheet import (
    FIRST_ROWS,
    HEAD_ROWS,
    Batches,
    Score,
    Sheet,
    TextRows,
    headed,
)
from skinns_cli.market.reading.values import TEXT_TYPES
from skinns_cli.market.sources import TABLE_SUFFIXES, TEXT_SUFFIXES

BATCH_ROWS = 2**17
SAS_EPOCH, EXCEL_EPOCH = "1960-01-01", "1899-12-30"


@contextmanager
def refusing_damage(label: object) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except PermissionError as error:
        raise UserError(f"{label} may not be read. Change its permissions.") from error
    except Exception as error:  # each library fails in its own ways, some by a bare assertion
        raise UserError(
            f"{label} is truncated, damaged or not what its name says ({error!s:.300}). "
            "Download or save it again."
        ) from error


def sheets(path: Path, score: Score) -> list[Sheet]:
    """The tables in a file, chosen by its suffix. Of several, those with the best header."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Correct the path.")
    if path.suffix.lower() in (".xls", ".ods", ".xpt", ".7z", ".rar"):
        raise UserError(f"{path} cannot be read. Save it as one of {', '.join(TABLE_SUFFIXES)}.")
    with refusing_damage(path):
        reader = _READERS.get(path.suffix.lower(), _plain_text)
        found = reader(path, score) if path.stat().st_size else []
    found = [sheet for sheet in found if any(sheet.header)]
    if not found:
        raise UserError(f"{path} is empty. Download or save it again.")
    best = max(score(sheet.header) for sheet in found)
    return [sheet for sheet in found if 2 * score(sheet.header) >= best]


def frame_sheet(frame: pd.DataFrame, label: str) -> Sheet:
    """A DataFrame as a sheet. A named index counts among its columns."""
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame

    columns = [column for _, column in frame.items()]

    def batches(positions: list[int]) -> Batches:
        yield [_array(columns[at]) for at in positions]

    header, first_rows = list(map(str, frame.columns)), partial(_first_rows, columns)
    return Sheet(label, header, batches, first_rows, is_loaded=True)


def _array(column: pd.Series) -> pa.Array:
    if column.dtype == object or isinstance(column.dtype, pd.PeriodDtype):
        # Objects may mix numbers, dates and text. Few are distinct.
        codes, distinct = column.factorize()
        texts = pa.array(list(map(str, distinct)), pa.string())
        return texts.take(pa.array(codes, mask=codes < 0))
    array = pa.array(column.array, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _first_rows(columns: Sequence[pd.Series]) -> TextRows:
    """Numbers and dates are left blank, since only text can show what a column is."""

    def cells(column: pd.Series) -> list[str]:
        first = [] if column.dtype.kind in "iufM" else column.array[:FIRST_ROWS].tolist()
        return [str(cell) if isinstance(cell, str | bool) else "" for cell in first]

    return list(zip_longest(*map(cells, columns), fillvalue=""))


def _plain_text(path: Path, score: Score) -> list[Sheet]:
    return [text_sheet(str(path), partial(pa.input_stream, path), score)]


def _archive(path: Path, score: Score) -> list[Sheet]:
    def open_member(name: str) -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:
            return archive.open(name)

    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if name.lower().endswith(TEXT_SUFFIXES))
    if not names:
        raise UserError(f"{path} holds no {' or '.join(TEXT_SUFFIXES)} file. Unpack it first.")
    return [text_sheet(f"{path}:{name}", partial(open_member, name), score) for name in names]


def _parquet(path: Path, _: Score) -> list[Sheet]:
    schema = pq.read_schema(path)
    header = schema.names

    def batches(positions: list[int]) -> Batches:
        wanted = [header[position] for position in positions]
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=wanted):
                yield [batch[name] for name in wanted]

    def first_rows() -> TextRows:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16) as file:
            texts = [field.name for field in schema if _holds_text(field.type)]
            first = next(file.iter_batches(FIRST_ROWS, columns=texts, use_threads=False), None)
        rows = first.to_pylist() if first else []
        return [[row.get(name) or "" for name in header] for row in rows]

    return [Sheet(str(path), header, batches, first_rows)]


def _holds_text(kind: pa.DataType) -> bool:
    return (kind.value_type if pa.types.is_dictionary(kind) else kind) in TEXT_TYPES


def _statistical(read: Callable[..., Any], path: Path, _: Score) -> list[Sheet]:
    with read(path, chunksize=FIRST_ROWS) as chunks:
        first = next(iter(chunks), pd.DataFrame())

    def batches(positions: list[int]) -> Batches:
        with read(path, chunksize=BATCH_ROWS) as chunks:
            for chunk in chunks:
                yield [pa.array(chunk.iloc[:, at], from_pandas=True) for at in positions]

    first_rows = partial(_first_rows, [column for _, column in first.items()])
    return [Sheet(str(path), list(first.columns), batches, first_rows, SAS_EPOCH)]


def _workbook(path: Path, score: Score) -> list[Sheet]:
    def sheet(label: str, cells: pd.DataFrame) -> Sheet:
        def below(at: int, positions: list[int]) -> Batches:
            yield [pa.array(cells.iloc[at + 1 :, p].tolist(), pa.string()) for p in positions]

        rows = cells.head(HEAD_ROWS + FIRST_ROWS).to_numpy().tolist() or [[]]
        return replace(headed(label, rows, score, below), epoch=EXCEL_EPOCH)

    book = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    return [
        sheet(f"{path}:{name}" if len(book) > 1 else str(path), book[name].fillna(""))
        for name in book
    ]


_READERS: dict[str, Callable[[Path, Score], list[Sheet]]] = {
    ".zip": _archive,
    ".parquet": _parquet,
    ".pq": _parquet,
    ".dta": partial(_statistical, pd.read_stata),
    ".sas7bdat": partial(_statistical, partial(pd.read_sas, encoding="latin-1")),
    ".xlsx": _workbook,
}
