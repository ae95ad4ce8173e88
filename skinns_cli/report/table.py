"""A table as data, from which its CSV, LaTeX and HTML forms are all made."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from skinns_cli.evaluation.spreadsheet import as_spreadsheet_text

DASH, DAGGER = "\N{EN DASH}", "\N{DAGGER}"
STAR_LEVELS = (0.1, 0.05, 0.01)
STAR_RULE = "*, ** and *** mark p-values below 10%, 5% and 1%"


class Unavailable(Exception):
    """The study lacks what a table or figure needs. The message says what that is."""


def stars(p_value: float) -> str:
    return "*" * sum(bool(p_value < level) for level in STAR_LEVELS)


@dataclass(frozen=True)
class Cell:
    """A number or text; NaN shows as a dash. `details` go to the CSV file and the tooltip.

    `source` is the row of results behind the value, from which a note can describe its sample.
    """

    value: float | str = math.nan
    pattern: str = "{:.2f}"
    mark: str = ""
    mark_on_left: bool = False
    details: Mapping[str, float | str] = field(default_factory=dict)
    source: Mapping[str, Any] = field(default_factory=dict)
    interval: tuple[float, float] = (math.nan, math.nan)
    is_best: bool = False  # shown in bold

    @property
    def is_text(self) -> bool:
        return isinstance(self.value, str)

    @property
    def text(self) -> str:
        if isinstance(self.value, str):
            return self.value
        return self.pattern.format(self.value) if math.isfinite(self.value) else DASH

    @property
    def interval_text(self) -> str:
        low, high = map(self.pattern.format, self.interval)
        return f"[{low}, {high}]" if all(map(math.isfinite, self.interval)) else ""

    @property
    def extras(self) -> dict[str, float | str]:
        """All but the value, as the CSV file has it."""
        marks = {"stars": self.mark, "best": "yes" * self.is_best}
        ends = zip(("low", "high"), self.interval, strict=True) if self.interval_text else ()
        return {name: mark for name, mark in marks.items() if mark} | dict(ends) | {**self.details}


@dataclass(frozen=True)
class Header:
    """A column's header. Neighbours of one `group` share a heading; a `width` in ems wraps text.

    A `symbol` stands for the name everywhere but in the CSV file.
    """

    name: str
    group: str = ""
    width: int = 0
    symbol: str = ""

    @property
    def heading(self) -> str:
        return self.symbol or self.name

    @property
    def full_name(self) -> str:
        return f"{self.group}: {self.name}" if self.group else self.name


@dataclass(frozen=True)
class Subtable:
    """One panel of a table. `corner` is the heading of the row labels."""

    title: str
    columns: Sequence[Header]
    rows: Mapping[str, Sequence[Cell]]
    corner: str = "Model"

    @property
    def cells(self) -> list[Cell]:
        return [cell for row in self.rows.values() for cell in row]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each heading and the number of columns under it; empty if there are no headings."""
        names = [column.group for column in self.columns]
        return [(name, len(list(run))) for name, run in groupby(names)] if any(names) else []


@dataclass(frozen=True)
class ReportTable:
    """`sample` ends the caption, if the table's sample is not the whole report's."""

    panels: Sequence[Subtable]
    note: str
    sample: str = ""


def table_of(panels: Sequence[Subtable], note: str, needs: str, sample: str = "") -> ReportTable:
    """The panels that hold anything. If none does, raises Unavailable to say what it `needs`."""
    filled = [panel for panel in panels if any(cell.text != DASH for cell in panel.cells)]
    if not filled:
        raise Unavailable(needs)
    return ReportTable(filled, note, sample)


def to_csv(table: ReportTable, caption: str, data: str) -> str:
    """One rectangle: values unrounded, then stars and details, the caption, the note and `data`."""
    records = []
    values: dict[tuple[str, str], None] = {}
    extras: dict[tuple[str, str], None] = {}
    for panel in table.panels:
        repeated = len({column.name for column in panel.columns}) < len(panel.columns)
        names = [column.full_name if repeated else column.name for column in panel.columns]
        # Keyed by kind too, so that a model named "row" or "note" overwrites nothing.
        values |= dict.fromkeys(("value", name) for name in names)
        for label, cells in panel.rows.items():
            record: dict[tuple[str, str], float | str] = {}
            for name, cell in zip(names, cells, strict=True):
                more = {("extra", f"{name} {key}"): value for key, value in cell.extras.items()}
                extras |= dict.fromkeys(more)
                record |= {("value", name): cell.value, **more}
            records.append((panel.title, label, record))

    keys = [*values, *extras]
    names = ["panel", "row", *(name for _, name in keys), "caption", "note", "data"]
    lines: list[Sequence[float | str]] = [names]
    for title, label, record in records:
        words = [caption, table.note] if len(lines) == 1 else ["", ""]
        lines.append([title, label, *(record.get(key, "") for key in keys), *words, data])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_field, line) for line in lines)
    return text.getvalue()


def _csv_field(value: float | str) -> str:
    if isinstance(value, str):
        return as_spreadsheet_text(value)
    return f"{value:.12g}" if math.isfinite(value) else ""
