"""Hashes of each day's quotes, from which a fit's key covers only the days that it read."""

import hashlib

import numpy as np

from skinns_cli.market.daily import DayIndex
from skinns_cli.market.rows import Rows

_PARTS = {
    "prices": ("expiry", "strike", "spot", "maturity", "rate", "dividend_yield", "mid", "put"),
    "spreads": ("bid", "ask"),
    "hedges": ("next_mid", "next_spot", "next_days"),
}
_PREMIUMS = {"prices": "premium", "hedges": "next_premium"}


def of(rows: Rows) -> Rows:
    """A row for each day of a panel's ordered rows. `next_date` is when its hedges close."""
    index = DayIndex.of(rows["date"])
    ends = (index.starts + index.counts).tolist()
    spans = list(map(slice, index.starts.tolist(), ends))
    waits = np.nan_to_num(rows["next_days"][index.starts]).astype(int)
    days = {"date": index.dates, "quotes": index.counts, "next_date": index.dates + waits}
    for part, names in _PARTS.items():
        columns = [_as_numbers(rows[n]) for n in (*names, _PREMIUMS.get(part)) if n in rows]
        days[part] = np.frombuffer(b"".join(_digest(columns, span) for span in spans), np.uint64)
    return days


def combined(days: Rows, side: str, end: np.datetime64 | None = None, spreads: bool = True) -> str:
    """One hash for these days. Hedges that close on `end` or later are left out."""
    closed = days["next_date"] > days["date"]
    if end is not None:
        closed &= days["next_date"] < end
    parts = [days["date"], days["prices"], days["hedges"] * closed]
    if spreads:
        parts.append(days["spreads"])
    content = side.encode() + b"".join(part.tobytes() for part in parts)
    return hashlib.sha256(content).hexdigest()[:16]


def _as_numbers(column: np.ndarray) -> np.ndarray:
    """Dates have no buffer of their own."""
    return np.ascontiguousarray(column.view(np.int64) if column.dtype.kind == "M" else column)


def _digest(columns: list[np.ndarray], rows: slice) -> bytes:
    digest = hashlib.sha256()
    for column in columns:
        digest.update(column[rows].data)
    return digest.digest()[:8]
