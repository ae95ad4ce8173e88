"""What cleaning has learned of each day, kept so that a later run can resume from any day."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from skinns_cli.market.curves import Curves
from skinns_cli.market.rows import Rows, joined, take

_SENTENCES = "sentences"


class Ledger:
    """Named tables, each with a column `date`: the day whose quotes the row was learned from."""

    def __init__(self) -> None:
        self._tables: dict[str, list[Rows]] = defaultdict(list)

    def add(self, name: str, /, **columns: np.ndarray) -> None:
        self._tables[name].append(columns)

    def __contains__(self, name: str) -> bool:
        return name in self._tables

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._tables))

    def __getitem__(self, name: str) -> Rows:
        """The table's rows in the order added."""
        self._tables[name][:] = [joined(self._tables[name])]
        return self._tables[name][0]

    def pop(self, name: str) -> Rows:
        return joined(self._tables.pop(name))

    def dates(self, name: str) -> np.ndarray:
        """The table's column `date`, which is empty if nothing was added."""
        return self[name]["date"] if name in self else np.empty(0, "M8[D]")

    def curves(self, name: str, max_age: int = 0) -> Curves:
        """A table of `date`, `value` and perhaps `days`, less the unknown values."""
        if name not in self:
            return Curves.empty(max_age)
        rows = take(self[name], ~np.isnan(self[name]["value"]))
        days = rows.get("days", np.zeros(len(rows["date"])))
        return Curves(rows["date"], days.astype(float), rows["value"], max_age)

    def say(self, date: np.datetime64, *sentences: str) -> None:
        """Notes, for the summary, how the quotes of this day and perhaps later ones were read."""
        said = take(self[_SENTENCES], self.dates(_SENTENCES) <= date) if _SENTENCES in self else {}
        if new := sorted(set(sentences).difference(said.get("text", ()))):
            self.add(_SENTENCES, date=np.full(len(new), date), text=np.array(new))

    def sentences(self) -> set[str]:
        return set(self[_SENTENCES]["text"].tolist()) if _SENTENCES in self else set()

    def copy(self) -> "Ledger":
        copied = Ledger()
        copied._tables |= {name: list(parts) for name, parts in self._tables.items()}
        return copied

    def before(self, date: np.datetime64) -> "Ledger":
        earlier = Ledger()
        for name in self._tables:
            if (is_earlier := self[name]["date"] < date).any():
                earlier.add(name, **take(self[name], is_earlier))
        return earlier

    def write(self, path: Path) -> None:
        arrays: dict[str, Any] = {
            f"{name}/{key}": column
            for name in sorted(self._tables)
            for key, column in self[name].items()
        }
        np.savez(path, **arrays)

    @staticmethod
    def read(path: Path) -> "Ledger":
        tables: dict[str, Rows] = defaultdict(dict)
        with np.load(path) as stored:
            for label, column in stored.items():
                name, _, key = label.rpartition("/")
                tables[name][key] = column
        ledger = Ledger()
        for name, columns in tables.items():
            ledger.add(name, **columns)
        return ledger
