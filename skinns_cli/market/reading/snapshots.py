"""Noticing that rows conflict because they were recorded at several times of one day."""

from collections.abc import Iterable

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.reading.tables import Table
from skinns_cli.market.reading.vocabulary import COLUMNS

_TIMES_SHOWN = 6


def refuse_snapshots(tables: Iterable[Table], date: np.datetime64) -> None:
    """Refuse tables whose rows of `date` bear several times. This reads them again."""
    tables = list(dict.fromkeys(tables))
    minutes = sorted({round(60 * time) for table in tables for time in _times_on(table, date)})
    times = ["{:02}:{:02}".format(*divmod(minute, 60)) for minute in minutes]
    if len(times) > 1:
        more = f" and {len(times) - _TIMES_SHOWN} more" * (len(times) > _TIMES_SHOWN)
        raise UserError(
            f"{' and '.join(table.label for table in tables)}: there are several snapshots a day. "
            f"The times of day on {date} are {', '.join(times[:_TIMES_SHOWN])}{more}. "
            "Keep one snapshot for each day, such as the last before the close."
        )


def find_time(table: Table) -> None:
    """Read `time` from its own column, or else from the dates."""
    if "time" not in table:
        table.add("time", "time", (table.find(COLUMNS["time"]) or [table.position("date")])[0])


def _times_on(table: Table, date: np.datetime64) -> set[float]:
    find_time(table)
    times: set[float] = set()
    for batch in table.batches(["date", "time"]):
        times.update(np.unique(np.nan_to_num(batch["time"][batch["date"] == date])))
    return times if any(times) else set()  # midnight is a time only beside others
