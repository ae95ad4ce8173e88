"""How many rows were read, dropped for each reason, and kept, day by day."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.daily import distinct_days
from skinns_cli.market.quotes import Days
from skinns_cli.market.rows import Rows

READ, KEPT = "read", "kept"
ROWS_NAMED = 5
_PREFIX = "rows: "


class Tally:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.first_rows: dict[str, list[int]] = defaultdict(list)  # by reason, where they are known

    def count(self, reason: str, dates: Days, places: np.ndarray | None = None) -> None:
        """One row for each of `dates`. `places` are their row numbers in the user's table."""
        if not len(dates):
            return
        days, rows = distinct_days(dates)
        self._ledger.add(_PREFIX + reason, date=days, rows=rows)
        if places is not None:
            lowest = np.unique(np.append(places, self.first_rows[reason]))[:ROWS_NAMED]
            self.first_rows[reason] = lowest.astype(int).tolist()

    def survivors(
        self, rows: Rows, alive: np.ndarray, reasons: Iterable[tuple[str, np.ndarray]]
    ) -> np.ndarray:
        """Counts each dropped row under the first reason that applies."""
        for reason, dropped in reasons:
            if (lost := alive & dropped).any():
                self.count(reason, rows["date"][lost], rows["row"][lost] if "row" in rows else None)
                alive = alive & ~dropped
        return alive

    def _totals(self) -> dict[str, int]:
        names = (name for name in self._ledger if name.startswith(_PREFIX))
        return {name.removeprefix(_PREFIX): self._ledger[name]["rows"].sum() for name in names}

    def on(self, dates: Days, *reasons: str) -> np.ndarray:
        """[dates]: the rows of these reasons together. `dates` are in order."""
        counts = np.zeros(len(dates), int)
        for table in (self._ledger[_PREFIX + r] for r in reasons if _PREFIX + r in self._ledger):
            wanted = np.isin(table["date"], dates)
            np.add.at(counts, np.searchsorted(dates, table["date"][wanted]), table["rows"][wanted])
        return counts

    def fates(self, date: np.datetime64) -> str:
        """What became of a day's rows, such as '12 expired, 3 crossed'."""
        dropped = (reason for reason in self._totals() if reason != READ)
        counts = {reason: self.on(np.array([date]), reason)[0] for reason in sorted(dropped)}
        return ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)

    def by_year(self) -> list[dict[str, Any]]:
        """Those read come first and those kept last, and between them the most common first."""
        counts, totals = [], self._totals()
        for reason in sorted(totals, key=lambda why: (why != READ, why == KEPT, -totals[why], why)):
            table = self._ledger[_PREFIX + reason]
            years = table["date"].astype("M8[Y]").view(np.int64) + 1970
            for year in np.unique(years).tolist():
                rows = int(table["rows"][years == year].sum())
                counts.append({"year": year, "reason": reason, "rows": rows})
        return sorted(counts, key=lambda count: count["year"])
