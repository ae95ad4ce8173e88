"""One table in a file, as its header and batches of raw Arrow columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from skinns_cli.market.reading import yfinance

HEAD_ROWS = 50  # the header must be among them
FIRST_ROWS = 20  # below the header, by which a column is known whatever its name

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


def headed(
    label: str, rows: TextRows, score: Score, below: Callable[[int, list[int]], Batches]
) -> Sheet:
    """The sheet that begins with `rows`. `below(row, positions)` reads the rows after that one."""
    if places := yfinance.header_rows(rows):
        wide = partial(below, places[-1])
        header, batches = yfinance.stacked([rows[at] for at in places], wide)
        return Sheet(label, header, batches, list, title=rows[: places[0]])
    at = max(range(len(rows[:HEAD_ROWS])), key=lambda row: (score(rows[row]), any(rows[row])))
    return Sheet(label, rows[at], partial(below, at), lambda: rows[at + 1 :], title=rows[:at])
