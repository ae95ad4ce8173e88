"""The record of the days, quotes and values that ingest did not believe."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

SET_ASIDE = "_set_aside.csv"
NAMED_IN_SUMMARY = 200
_FIELDS = ("date", "reason", "what")


@dataclass
class SetAside:
    _days: list[tuple[str, str, str]] = field(default_factory=list)
    _quotes: list[tuple[str, str, str]] = field(default_factory=list)

    def add(self, date: np.datetime64, reason: str, what: str, *, is_quote: bool = False) -> None:
        (self._quotes if is_quote else self._days).append((str(date), reason, what))

    def __len__(self) -> int:
        return len(self._days) + len(self._quotes)

    def __iter__(self) -> Iterator[dict[str, str]]:
        """Whole days and their values come first, since single quotes may be many."""
        for entry in [*sorted(self._days), *sorted(self._quotes)]:
            yield dict(zip(_FIELDS, entry, strict=True))

    def write(self, folder: Path) -> None:
        with (folder / SET_ASIDE).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, _FIELDS)
            writer.writeheader()
            writer.writerows(self)
