"""Cboe's free quote table: the date and spot above the header, calls and puts side by side."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from skinns_cli.common.errors import UserError
from skinns_cli.market.calendar import trading_days
from skinns_cli.market.reading import values
from skinns_cli.market.reading.clock import OPENING
from skinns_cli.market.reading.tables import Table
from skinns_cli.market.reading.vocabulary import COLUMNS, Kind

_STAMP = re.compile(r"(?:Date:)?(.*\d{4}.*?)(?:\bat\b|@)(.*\d:\d\d(?:\s*[AP]M)?).*", re.IGNORECASE)
_LAST = re.compile(r"(?:Last:)?\s*(\d[\d,]*\.?\d*)", re.IGNORECASE)


def read_side_by_side(table: Table) -> None:
    """If the table is Cboe's, name its two halves' columns c_bid, p_bid and so on."""
    names = [cell.strip().lower() for cell in table.sheet.header]
    if not {"calls", "strike", "puts"} <= set(names):
        return
    calls, middle = names.index("calls"), names.index("strike")
    for name in ("bid", "ask", "volume", "open_interest"):
        for at in table.remove(name):
            side = "c" if (at < middle) == (calls < middle) else "p"
            table.add(f"{side}_{name}", COLUMNS[name].kind, at)

    def add_constant(name: str, kind: Kind, header: str, value: object) -> None:
        table.add(name, kind, calls, header, lambda cells: _beside(cells, value))

    title = [cell.strip() for row in table.sheet.title for cell in row]
    if "date" not in table:
        stamp = _stamp(table, title)
        session = _session(stamp)
        add_constant("date", "date", "Date", str(session))
        is_that_day = session == np.datetime64(stamp.date())
        add_constant("time", "time", "Date", f"{stamp:%H:%M}" if is_that_day else "16:00")
    levels = [match[1] for match in map(_LAST.fullmatch, title) if match]
    if levels and "spot" not in table:
        add_constant("spot", "number", "Last", values.number(levels[0], "."))


def _beside(symbols: pa.Array, value: object) -> pa.Array:
    """`value` in each row that names a contract, so that blank rows stay blank."""
    return pc.if_else(pc.match_substring_regex(symbols, r"\d"), value, None)


def _stamp(table: Table, title: list[str]) -> datetime:
    # A spreadsheet may have split the cell at its comma.
    for match in filter(None, map(_STAMP.fullmatch, [*title, *map(" ".join, pairwise(title))])):
        with suppress(ValueError):
            day = values.day(match[1].strip(" ,"), None, None).astype(date)
            return datetime.combine(day, parser.parse(match[2]).time())
    raise UserError(
        f"{table.label} is a Cboe quote table, but no date stands above its header. Keep the "
        "line such as 'Date: December 12, 2022 at 4:15 PM EST', in English, or add a date column."
    )


def _session(stamp: datetime) -> np.datetime64:
    """The last session that had opened. A download at night or on a weekend holds its close."""
    day = np.datetime64(stamp.date() - timedelta(days=stamp.hour + stamp.minute / 60 < OPENING))
    return trading_days(day - 14, day)[-1]
