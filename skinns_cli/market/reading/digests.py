"""A number for each day of a table that changes when a row of that day does, in any order."""

import hashlib
import zlib
from collections.abc import Collection

import numpy as np

from skinns_cli.market.daily import DayIndex, distinct_days
from skinns_cli.market.reading.tables import Batch
from skinns_cli.market.reading.values import Labels
from skinns_cli.market.rows import Rows

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def number_of(text: str) -> np.uint64:
    return np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint64)[0] | np.uint64(1)


def day_digests(batch: Batch, names: Collection[str]) -> Rows:
    """Each `date`, and its `digest` over these columns. Digests of a day's parts add up."""
    if not names:
        dates = distinct_days(batch["date"])[0]
        return {"date": dates, "digest": np.zeros(len(dates), np.uint64)}
    rows, term = np.zeros((2, len(batch["date"])), np.uint64)
    for name in names:
        column, weight = batch[name], number_of(name)
        if isinstance(column, Labels):
            numbers = np.array([zlib.crc32(text.encode()) for text in column.distinct], np.uint64)
            rows += (numbers * weight).take(column.codes if len(numbers) > 1 else [0])
        else:
            rows += np.multiply(column.view(np.uint64), weight, out=term)
    # Without this mixing, two rows could swap their prices unseen.
    rows ^= np.right_shift(rows, np.uint64(32), out=term)
    rows *= _MIXER
    rows ^= np.right_shift(rows, np.uint64(29), out=term)
    return summed({"date": batch["date"], "digest": rows})


def summed(digests: Rows) -> Rows:
    """With one row a date, in order."""
    order = slice(None) if _is_sorted(digests["date"]) else np.argsort(digests["date"])
    index = DayIndex.of(digests["date"][order])
    return {"date": index.dates, "digest": np.add.reduceat(digests["digest"][order], index.starts)}


def _is_sorted(dates: np.ndarray) -> bool:
    days = dates.view(np.int64)
    return bool((days[1:] >= days[:-1]).all())
