"""What went into a panel and what was left out."""

from collections import defaultdict
from typing import Any

import numpy as np
from pydantic import BaseModel

from skinns_cli.market.cleaning.set_aside import SET_ASIDE
from skinns_cli.market.settings import STUDIED, Clock, Forward, Side, Sides, Style
from skinns_cli.market.underlying import Underlying, canonical

SUMMARY = "_summary.json"
SIDE_NAMES = {"call": "call", "put": "put", "both": "call and put", "otm": "out-of-the-money"}
LINES_SHOWN = 10
# The reasons that speak against a quote, and not merely of what was asked for.
DOUBTED = {
    "crossed": "a bid above the ask",
    "beyond bounds": "a price beyond its bounds",
    "stale": "a stale price",
    "out of line": "a price out of line with its neighbours",
    "other spot": "a spot far from that day's others",
    "no implied yield": "no forward",
}
_UNUSABLE = {
    "missing": "no expiry, strike, side or price",
    "zero price": "no price above zero",
    "too wide": "a spread too wide to tell its price",
    "untraded": "no trade behind its price",
    "non-standard": "adjusted terms",
    "expired": "no time left to expiry",
    "no trading": "the date of a day without trading",
    "bad day": "the date of a day that cannot be used",
}


class PanelSummary(BaseModel):
    """Dates are ISO text."""

    hash: str
    simulated: bool
    side: Sides
    is_side_automatic: bool = False  # whether `side` was chosen for the user
    first_date: str
    last_date: str
    quotes: int
    month_quotes: dict[str, int]
    has_vix: bool = False
    sources: dict[str, str] = {}
    filter_counts: list[dict[str, Any]] = []
    first_rows: dict[str, list[int]] = {}  # of a table in memory, from 0, by reason for dropping
    bad_days: dict[str, str] = {}  # why each trading day that has quotes is not in the panel
    gaps: list[str] = []
    next_day_share: float
    units: list[str] = []
    underlying: str = ""  # for titles; empty if the files name none
    spelling: str = ""  # its name in the files
    names: list[str] = []  # every id, ticker and root of it
    forward: Forward = "carry"
    exercise: Style = "european"
    exercise_note: str = ""  # a sentence on how that is known
    clock: Clock = "days"
    holding_days: int = 1  # the trading days for which a hedge is usually held
    set_aside: list[dict[str, str]] = []  # the first few, each with its date, reason and what
    set_aside_count: int = 0

    @property
    def has_both_sides(self) -> bool:
        return len(STUDIED[self.side]) == 2

    @property
    def unnamed_side(self) -> Side | None:
        """That of a book with no column of sides. There is none if the user asked for both."""
        return None if self.has_both_sides and not self.is_side_automatic else self.fitted_side

    @property
    def fitted_side(self) -> Side:
        """The side that models are given. A panel of both is turned into calls for them."""
        return "put" if self.side == "put" else "call"

    def named(self) -> Underlying:
        name = self.spelling or self.underlying
        return Underlying(name, frozenset(self.names or [canonical(name)]))

    def missing_months(self) -> list[str]:
        """The months without a quote between the first and the last, such as '2005-04'."""
        months = np.arange(np.datetime64(self.first_date, "M"), np.datetime64(self.last_date, "M"))
        return [month for month in map(str, months) if month not in self.month_quotes]

    def left_out(self) -> list[str]:
        """Sentences on the quotes that could not be used."""
        sentences = []
        for reason, words in (_UNUSABLE | DOUBTED).items():
            if total := sum(c["rows"] for c in self.filter_counts if c["reason"] == reason):
                rows = [str(row + 1) for row in self.first_rows.get(reason, [])]
                which = f": quote {', '.join(rows)}{' and later ones' * (total > len(rows))}"
                sentences.append(f"Left out {total:,} with {words}{which * bool(rows)}.")
        return sentences + list(self.bad_days.values())[:LINES_SHOWN]

    def describe(self) -> str:
        origin = "SIMULATED " if self.simulated else ""
        gaps = self.gaps[:LINES_SHOWN] or ["none"]
        if len(self.gaps) > LINES_SHOWN:
            gaps.append(f"and {len(self.gaps) - LINES_SHOWN} more, listed in {SUMMARY}")
        return "\n".join(
            [
                f"Panel {self.hash}: {self.quotes:,} {origin}{SIDE_NAMES[self.side]} quotes, "
                f"{self.first_date} to {self.last_date}.",
                f"{self.next_day_share:.1%} have a next-day price.",
                "\nRows read, dropped by reason, and kept:",
                *self._count_lines(),
                "\nSet aside:",
                *(f"  {line}" for line in self._set_aside_lines()),
                "\nGaps in the calendar:",
                *(f"  {gap}" for gap in gaps),
                "\nUnderstood:",
                *(f"  {sentence}" for sentence in self.units),
            ]
        )

    def _set_aside_lines(self) -> list[str]:
        lines = ["{date}, {reason}: {what}".format(**one) for one in self.set_aside[:LINES_SHOWN]]
        if (more := self.set_aside_count - len(lines)) > 0:
            lines.append(f"and {more:,} more, listed in {SET_ASIDE}")
        return lines or ["nothing"]

    def _count_lines(self) -> list[str]:
        totals: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for count in self.filter_counts:
            for year in (str(count["year"]), "all"):
                totals[count["reason"]][year] += count["rows"]
        years = sorted(totals["read"])
        reasons = sorted(totals, key=lambda reason: (reason != "read", reason == "kept"))
        columns = [["year", *years]]
        columns += [[name, *(f"{totals[name][year]:,}" for year in years)] for name in reasons]
        padded = [[cell.rjust(max(map(len, column)) + 2) for cell in column] for column in columns]
        return ["".join(line) for line in zip(*padded, strict=True)]
