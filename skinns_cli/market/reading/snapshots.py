"""Noticing that rows conflict because they were recorded at several times of one day."""

import re
from collections.abc import Iterable

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading.tables import Table
from skinns_cli.market.vocabulary import COLUMNS

_CLOCK = re.compile(r"(\d?\d):(\d\d)(?::[\d.]+)?\s*([AP]M)?", re.IGNORECASE)
_HOURS = re.compile(r"\d?\d(\.\d+)?")  # optionsDX's QUOTE_TIME_HOURS
_TIMES_SHOWN = 6


def refuse_snapshots(tables: Iterable[Table], date: np.datetime64) -> None:
    """Refuse tables whose rows of `date` bear several times. This reads them again."""
    tables = list(dict.fromkeys(tables))
    times = sorted({time for table in tables for time in _times_on(table, date)} - {""})
    if len(times) > 1:
        more = f" and {len(times) - _TIMES_SHOWN} more" * (len(times) > _TIMES_SHOWN)
        raise UserError(
            f"{' and '.join(table.label for table in tables)}: there are several snapshots a day. "
            f"The times of day on {date} are {', '.join(times[:_TIMES_SHOWN])}{more}. "
            "Keep one snapshot for each day, such as the last before the close."
        )


def _times_on(table: Table, date: np.datetime64) -> set[str]:
    if "time" not in table:
        table.add("time", "text", (table.find(COLUMNS["time"]) or [table.position("date")])[0])
    times: set[str] = set()
    for batch in table.batches(["date", "time"]):
        stamps = batch["time"]
        codes = np.unique(stamps.codes[batch["date"] == date])
        times |= {_time_of_day(stamps.distinct[code]) for code in codes}
    return times


def _time_of_day(stamp: str) -> str:
    """The time as 15:45, or "" if the text has none."""
    if match := _CLOCK.search(stamp):
        hour, minute, half = match.groups()
        hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
        return f"{hours:02}:{minute}"
    if _HOURS.fullmatch(stamp):
        return "{:02}:{:02}".format(*divmod(round(60 * float(stamp)), 60))
    return ""
