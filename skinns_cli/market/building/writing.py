"""Making a panel of clean rows, in a folder or in memory."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from skinns_cli.common.files import write_text
from skinns_cli.market import day_hashes, storage
from skinns_cli.market.curves import Curves
from skinns_cli.market.daily import DayIndex
from skinns_cli.market.panel import Panel
from skinns_cli.market.quotes import Days
from skinns_cli.market.rows import Rows, joined, take
from skinns_cli.market.settings import Sides
from skinns_cli.market.summary import SUMMARY, PanelSummary

_DAY_COLUMNS = ("date", "quotes", "next_date", "prices", "spreads", "hedges", "puts", "hedged")


class PanelWriter:
    """Takes the months in order. Without a folder it keeps them."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._months: dict[str, Rows] = {}
        self._days: list[Rows] = []
        self._latest: list[Rows] = []  # the parts of a month that may still get more days

    def resume(self, earlier: Panel, end: np.datetime64) -> None:
        """Begins with the days of a stored panel that come before `end`."""
        assert self._folder and earlier.folder
        last = str(end.astype("M8[M]"))
        for name in (f"{month}.parquet" for month in earlier.summary.month_quotes if month < last):
            try:
                (self._folder / name).hardlink_to(earlier.folder / name)
            except OSError:  # not every file system has links
                shutil.copy2(earlier.folder / name, self._folder / name)
        if last in earlier.summary.month_quotes:
            rows = earlier.rows(last)
            if count := np.searchsorted(rows["date"], end):
                self._latest = [take(rows, slice(count))]
        self._days = [
            take({name: earlier.days[name] for name in _DAY_COLUMNS}, earlier.dates < end)
        ]

    def write(self, rows: Rows, following: np.datetime64 | None = None) -> None:
        """`rows` are in order, and have `put`, `am` and the stored columns.

        `following` is the first date of the next rows, if there are any.
        """
        flags = {name: rows[name].astype(bool) for name in ("put", "am")}
        rows = {name: rows[name] for name in storage.COLUMNS if name in rows} | flags
        index = DayIndex.of(rows["date"])
        for month in np.unique(index.dates.astype("M8[M]")):
            start, end = np.searchsorted(rows["date"], np.array([month, month + 1], "M8[D]"))
            if self._latest and self._month < month:
                self._store_latest()
            self._latest.append(take(rows, slice(start, end)))
        if self._latest and (following is None or self._month < following.astype("M8[M]")):
            self._store_latest()
        if len(index.dates):
            counted = {"puts": rows["put"], "hedged": ~np.isnan(rows["next_mid"])}
            counts = {n: np.add.reduceat(counted[n], index.starts, dtype=int) for n in counted}
            self._days.append(day_hashes.of(rows) | counts)

    @property
    def _month(self) -> np.datetime64:
        return self._latest[0]["date"][0].astype("M8[M]")

    def _store_latest(self) -> None:
        month, parts, self._latest = str(self._month), self._latest, []
        # A premium is absent for as long as the options are taken to be European.
        rows = joined([{n: p[n] if n in p else 0 * p["mid"] for n in parts[-1]} for p in parts])
        if self._folder:
            storage.write_month(rows, self._folder / f"{month}.parquet")
        else:
            self._months[month] = rows

    def count(self, side: str) -> int:
        """The calls or the puts so far."""
        puts = sum(int(days["puts"].sum()) for days in self._days)
        return puts if side == "put" else sum(int(d["quotes"].sum()) for d in self._days) - puts

    def side(self) -> Sides:
        """The one that has quotes, or `otm` if both have."""
        return "call" if not self.count("put") else "otm" if self.count("call") else "put"

    def dates(self) -> Days:
        return np.concatenate([days["date"] for days in self._days])

    def finish(self, side: Sides, curves: dict[str, Curves], counts: Rows, **about: Any) -> Panel:
        """The panel of what was written, with further `counts` by day and fields of its summary."""
        if self._latest:
            self._store_latest()
        days: dict[str, Any] = joined(self._days) | counts
        months, starts = np.unique(days["date"].astype("M8[M]"), return_index=True)
        month_quotes = np.add.reduceat(days["quotes"], starts).tolist()
        summary = PanelSummary(
            hash=day_hashes.combined(days, side),
            side=side,
            first_date=str(days["date"][0]),
            last_date=str(days["date"][-1]),
            quotes=sum(month_quotes),
            month_quotes=dict(zip(map(str, months), month_quotes, strict=True)),
            next_day_share=days["hedged"].sum() / sum(month_quotes),
            **about,
        )
        if self._folder is None:
            panel = Panel.in_memory(summary, self._months, curves)
            panel.days = days
            return panel
        np.savez(self._folder / storage.MARKET, **storage.curve_arrays(curves))
        np.savez(self._folder / storage.DAYS, **days)
        write_text(self._folder / SUMMARY, summary.model_dump_json(indent=1))
        return Panel(self._folder)
