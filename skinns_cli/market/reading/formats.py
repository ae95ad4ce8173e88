"""File formats, as headers and batches of raw Arrow columns. Libraries do the parsing."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from skinns_cli.common.errors import UserError
from skinns_cli.market.sources import TABLE_SUFFIXES, TEXT_SUFFIXES

BATCH_ROWS = 2**17
BLOCK_BYTES = 2**22
HEAD_BYTES = 2**18
HEAD_ROWS = 50  # the header must be among them
SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
SAS_EPOCH, EXCEL_EPOCH = "1960-01-01", "1899-12-30"

Score = Callable[[Sequence[str]], int]  # how many of a row's cells name a wanted column
Batches = Iterator[Sequence[pa.Array]]


@dataclass(frozen=True)
class Sheet:
    """One table in a file: the file itself, a member of an archive or a worksheet."""

    label: str
    header: Sequence[str]
    batches: Callable[[list[int]], Batches]  # of the columns at these positions
    epoch: str | None = None  # day zero, if the format stores dates as counts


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


def _header_row(rows: Sequence[Sequence[str]], score: Score) -> int:
    return max(range(len(rows)), key=lambda row: (score(rows[row]), any(rows[row])))


def _text(label: str, open_bytes: Callable[[], IO[bytes]], score: Score) -> Sheet:
    with open_bytes() as stream:
        head = stream.read(HEAD_BYTES)
    decoded = charset_normalizer.from_bytes(head, cp_isolation=ENCODINGS, threshold=1).best()
    encoding = decoded.encoding if decoded else "utf_8"
    text = head.decode(encoding, "replace").removeprefix("\ufeff")
    lines = [line.rstrip("\n") for line in io.StringIO(text, newline=None)][:HEAD_ROWS] or [""]
    separators = [_separator(line) for line in lines]
    rows = [
        next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        for line, separator in zip(lines, separators, strict=True)
    ]
    at = _header_row(rows, score)

    def batches(positions: list[int]) -> Batches:
        # Whole lines are handed over a block at a time. Arrow's own streaming reader reads ahead
        # in threads that abort the interpreter if a refusal ends it first.
        with open_bytes() as stream:
            utf8: Any = stream
            if encoding != "utf_8":
                utf8 = pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf-8")
            whole_lines, skip = io.BufferedReader(utf8), at + 1
            while block := whole_lines.read(BLOCK_BYTES):
                block += whole_lines.readline() + b"\n"
                yield _cells(label, block, skip, separators[at], len(rows[at]), positions)
                skip = 0

    return Sheet(label, rows[at], batches)


def _cells(
    label: str, block: bytes, skip: int, separator: str, width: int, positions: list[int]
) -> list[pa.Array]:
    ragged = []

    def note(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f'{SEPARATORS} "\x1a'):
            ragged.append(row)
        return "error" if ragged else "skip"

    wanted = list(map(str, positions))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=skip, column_names=list(map(str, range(width)))
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=note),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        raise UserError(
            f"{label} is truncated or has a stray row: '{ragged[0].text[:200]}' has "
            f"{ragged[0].actual_columns} cells and the header has {width}. "
            "Download the file again, or remove that row."
        ) from error
    return [column.combine_chunks() for column in table.columns]


def _separator(line: str) -> str:
    try:
        return csv.Sniffer().sniff(line, SEPARATORS).delimiter
    except csv.Error:  # a title, or a single column
        return ","


def _plain_text(path: Path, score: Score) -> list[Sheet]:
    return [_text(str(path), partial(pa.input_stream, path), score)]


def _archive(path: Path, score: Score) -> list[Sheet]:
    def open_member(name: str) -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:
            return archive.open(name)

    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if name.lower().endswith(TEXT_SUFFIXES))
    if not names:
        raise UserError(f"{path} holds no {' or '.join(TEXT_SUFFIXES)} file. Unpack it first.")
    return [_text(f"{path}:{name}", partial(open_member, name), score) for name in names]


def _parquet(path: Path, _: Score) -> list[Sheet]:
    header = pq.read_schema(path).names

    def batches(positions: list[int]) -> Batches:
        wanted = [header[position] for position in positions]
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=wanted):
                yield [batch[name] for name in wanted]

    return [Sheet(str(path), header, batches)]


def _statistical(read: Callable[..., Any], path: Path, _: Score) -> list[Sheet]:
    with read(path, chunksize=1) as chunks:
        header = list(next(iter(chunks), pd.DataFrame()).columns)

    def batches(positions: list[int]) -> Batches:
        with read(path, chunksize=BATCH_ROWS) as chunks:
            for chunk in chunks:
                yield [pa.array(chunk.iloc[:, at], from_pandas=True) for at in positions]

    return [Sheet(str(path), header, batches, SAS_EPOCH)]


def _workbook(path: Path, score: Score) -> list[Sheet]:
    def sheet(label: str, cells: pd.DataFrame) -> Sheet:
        rows = cells.head(HEAD_ROWS).to_numpy().tolist() or [[]]
        at = _header_row(rows, score)

        def batches(positions: list[int]) -> Batches:
            yield [pa.array(cells.iloc[at + 1 :, p].tolist(), pa.string()) for p in positions]

        return Sheet(label, rows[at], batches, EXCEL_EPOCH)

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
