"""Making a panel of clean rows, in a folder or in memory."""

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


class PanelWriter:
    """Takes the months in order. Without a folder it keeps them."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._months: dict[str, Rows] = {}
        self._days: list[Rows] = []

    def write(self, rows: Rows) -> None:
        """`rows` are whole months in order, and have `put`, `am` and the stored columns."""
        flags = {name: rows[name].astype(bool) for name in ("put", "am")}
        rows = {name: rows[name] for name in storage.COLUMNS if name in rows} | flags
        index = DayIndex.of(rows["date"])
        for month in np.unique(index.dates.astype("M8[M]")):
            start, end = np.searchsorted(rows["date"], np.array([month, month + 1], "M8[D]"))
            if self._folder:
                storage.write_month(
                    take(rows, slice(start, end)), self._folder / f"{month}.parquet"
                )
            else:
                self._months[str(month)] = take(rows, slice(start, end))
        if len(index.dates):
            counted = {"puts": rows["put"], "hedged": ~np.isnan(rows["next_mid"])}
            counts = {n: np.add.reduceat(counted[n], index.starts, dtype=int) for n in counted}
            self._days.append(day_hashes.of(rows) | counts)

    def count(self, side: str) -> int:
        """The calls or the puts so far."""
        puts = sum(int(days["puts"].sum()) for days in self._days)
        return puts if side == "put" else sum(int(d["quotes"].sum()) for d in self._days) - puts

    def dates(self) -> Days:
        return np.concatenate([days["date"] for days in self._days])

    def finish(self, side: Sides, curves: dict[str, Curves], counts: Rows, **about: Any) -> Panel:
        """The panel of what was written, with further `counts` by day and fields of its summary."""
        days = joined(self._days) | counts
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
