"""File formats, as headers and batches of raw Arrow columns. Libraries do the parsing."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading import yfinance
from skinns_cli.market.reading.values import TEXT_TYPES
from skinns_cli.market.sources import TABLE_SUFFIXES, TEXT_SUFFIXES

BATCH_ROWS = 2**17
BLOCK_BYTES = 2**22
LONGEST_LINE = 500_000  # bytes
HEAD_ROWS = 50  # the header must be among them
FIRST_ROWS = 20  # below the header, by which a column is known whatever its name
SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SNIFFED = 4000  # characters; the sniffer's time grows with the square of a line's length
SAS_EPOCH, EXCEL_EPOCH = "1960-01-01", "1899-12-30"

Score = Callable[[Sequence[str]], int]  # how many of a row's cells name a wanted column
Batches = Iterator[Sequence[pa.Array]]
TextRows = Sequence[Sequence[str]]  # by row


@dataclass(frozen=True)
class Sheet:
    """One table in a file: the file itself, a member of an archive or a worksheet."""

    label: str
    header: Sequence[str]
    batches: Callable[[list[int]], Batches]  # of the columns at these positions
    first_rows: Callable[[], TextRows]
    epoch: str | None = None  # day zero, if the format stores dates as counts
    title: TextRows = ()  # the rows above the header
    separator: str | None = None  # of a text file
    is_loaded: bool = False  # whether all of it is in memory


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


def _headed(
    label: str, rows: TextRows, score: Score, below: Callable[[int, list[int]], Batches]
) -> Sheet:
    """The sheet that begins with `rows`. `below(row, positions)` reads the rows after that one."""
    if places := yfinance.header_rows(rows):
        wide = partial(below, places[-1])
        header, batches = yfinance.stacked([rows[at] for at in places], wide)
        return Sheet(label, header, batches, list, title=rows[: places[0]])
    at = max(range(len(rows[:HEAD_ROWS])), key=lambda row: (score(rows[row]), any(rows[row])))
    return Sheet(label, rows[at], partial(below, at), lambda: rows[at + 1 :], title=rows[:at])


def _text(label: str, open_bytes: Callable[[], IO[bytes]], score: Score) -> Sheet:
    with open_bytes() as stream:
        head = stream.read(LONGEST_LINE + 1)
    _last_line_start(label, head)
    decoded = charset_normalizer.from_bytes(head, cp_isolation=ENCODINGS, threshold=1).best()
    encoding = decoded.encoding if decoded else "utf_8"
    text = io.StringIO(head.decode(encoding, "replace").removeprefix("\ufeff"), newline=None)
    lines = [line.rstrip("\n") for line in islice(text, HEAD_ROWS + FIRST_ROWS)] or [""]
    separators = [_separator(line) for line in lines]
    rows = list(map(_split, lines, separators))

    def below(at: int, positions: list[int]) -> Batches:
        # Whole lines are handed over a block at a time. Arrow's own streaming reader reads ahead
        # in threads that abort the interpreter if a refusal ends it first.
        with open_bytes() as stream:
            utf8: Any = stream
            if encoding != "utf_8":
                utf8 = pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf-8")
            skip = at + 1
            for block in _whole_lines(label, io.BufferedReader(utf8)):
                yield _cells(label, block, skip, separator, len(rows[at]), positions)
                skip = 0

    # The header's separator holds below it, where decimal commas could pass for one.
    start = len(_headed(label, rows, score, below).title)
    separator = separators[start]
    rows[start:] = [_split(line, separator) for line in lines[start:]]
    return replace(_headed(label, rows, score, below), separator=separator)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _whole_lines(label: str, stream: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while block := stream.read(BLOCK_BYTES):
        is_last, block = len(block) < BLOCK_BYTES, rest + block
        cut = _last_line_start(label, block)
        lines, rest = (block + b"\n", b"") if is_last else (block[:cut], block[cut:])
        if lines:
            yield lines
    if rest:
        yield rest + b"\n"


def _last_line_start(label: str, block: bytes) -> int:
    newline = block.rfind(b"\n") + 1
    start = max(newline, block.rfind(b"\r", newline) + 1)
    if len(block) - start > LONGEST_LINE:
        raise UserError(
            f"{label} has a line of more than {LONGEST_LINE:,} bytes, which is the limit. "
            "It is damaged or not a table. Download or save it again."
        )
    return start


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
        return csv.Sniffer().sniff(line[:_SNIFFED], SEPARATORS).delimiter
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
        return replace(_headed(label, rows, score, below), epoch=EXCEL_EPOCH)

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
