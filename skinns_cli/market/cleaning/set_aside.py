"""The record of the days, quotes and values that ingest did not believe."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.quotes import Days

SET_ASIDE = "_set_aside.csv"
NAMED_IN_SUMMARY = 200
_FIELDS = ("date", "reason", "what")
_DAYS, _QUOTES = "days set aside", "quotes set aside"

Entry = tuple[str, str, str]


class SetAside:
    """Days and quotes go in the ledger. The small tables' values are judged anew on each run."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._values: list[Entry] = []

    def add(self, date: np.datetime64, reason: str, what: str) -> None:
        """A value of a small table."""
        self._values.append((str(date), reason, what))

    def add_day(self, date: np.datetime64, reason: str, what: str) -> None:
        self._note(_DAYS, np.array([date]), reason, [what])

    def add_quotes(self, dates: Days, reason: str, what: Sequence[str]) -> None:
        if len(dates):
            self._note(_QUOTES, dates, reason, what)

    def entries(self) -> list[dict[str, str]]:
        """Whole days and their values come first, since single quotes may be many."""
        ordered = sorted(self._values + self._noted(_DAYS)) + sorted(self._noted(_QUOTES))
        return [dict(zip(_FIELDS, entry, strict=True)) for entry in ordered]

    def _note(self, table: str, dates: Days, reason: str, what: Sequence[str]) -> None:
        lines = np.array([f"{reason}\n{text}".encode() for text in what])
        self._ledger.add(table, date=dates, lines=lines)

    def _noted(self, table: str) -> list[Entry]:
        dates = self._ledger.dates(table).astype(str).tolist()
        lines = self._ledger[table]["lines"].tolist() if dates else []
        parts = (line.decode().partition("\n") for line in lines)
        return [(date, reason, what) for date, (reason, _, what) in zip(dates, parts, strict=True)]


def write_entries(entries: list[dict[str, str]], folder: Path) -> None:
    with (folder / SET_ASIDE).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, _FIELDS)
        writer.writeheader()
        writer.writerows(entries)
