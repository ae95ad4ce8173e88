"""Delimited text, such as CSV, in any encoding and a block of lines at a time."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, Any

import charset_normalizer
import pyarrow as pa
import pyarrow.csv

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading.sheet import FIRST_ROWS, HEAD_ROWS, Batches, Score, Sheet, headed

BLOCK_BYTES = 2**22
LONGEST_LINE = 500_000  # bytes
SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SNIFFED = 4000  # characters; the sniffer's time grows with the square of a line's length


def text_sheet(label: str, open_bytes: Callable[[], IO[bytes]], score: Score) -> Sheet:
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
    start = len(headed(label, rows, score, below).title)
    separator = separators[start]
    rows[start:] = [_split(line, separator) for line in lines[start:]]
    return replace(headed(label, rows, score, below), separator=separator)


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
