"""Writes tables, figures and a self-contained page, which lists any that could not be made."""

import base64
import io
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined

from skinns_cli.evaluation.results import data_label
from skinns_cli.report.drawing import GREY, STYLE, Drawing
from skinns_cli.report.latex import document, to_latex
from skinns_cli.report.table import ReportTable, Unavailable, to_csv
from skinns_cli.report.wording import counted

PAGE = "index.html"

_T = TypeVar("_T")
_Made = TypeVar("_Made")
Entry = tuple[str, Callable[[_T], _Made]]  # a title, and what builds its exhibit from the results
Entries = Mapping[str, Entry[_T, _Made]]  # by file name


@dataclass(frozen=True)
class Exhibit:
    """A table or a figure as the page shows it. If it could not be made, `needs` says why."""

    name: str
    title: str
    sample: str = ""  # if it is not the page's
    note: str = ""
    table: ReportTable | None = None
    png: str = ""
    needs: str = ""
    is_expected: bool = True

    @property
    def number(self) -> str:
        """The paper's number, for a name such as table_02; otherwise empty."""
        match = re.fullmatch(r"(?:table|figure)_0*(\d+)", self.name)
        return match[1] if match else ""

    @property
    def heading(self) -> str:
        kind = self.name.partition("_")[0].capitalize()
        return f"{kind} {self.number}. {self.title}" if self.number else self.title


class Publisher:
    """Writes exhibits to the report folder. Each `build` returns one, or raises Unavailable.

    `sample` says what was studied, and ends every caption.
    """

    def __init__(self, folder: Path, simulated: bool, sample: str) -> None:
        for part in ("tables", "figures"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.simulated = simulated
        self.sample = sample
        self.exhibits: dict[str, Exhibit] = {}

    def table(
        self, name: str, title: str, build: Callable[[], ReportTable], is_expected: bool = True
    ) -> None:
        """Writes tables/NAME.csv and .tex. The page lists a missing one if it `is_expected`."""
        if (table := self._attempt(name, title, build, is_expected)) is not None:
            sample = self._marked(table.sample or self.sample)
            caption = f"{title}. {sample}"
            self._write(f"tables/{name}.csv", to_csv(table, caption, data_label(self.simulated)))
            self._write(f"tables/{name}.tex", to_latex(table, name, caption))
            self.exhibits[name] = Exhibit(
                name, title, table.sample and sample, table.note, table=table
            )

    def figure(self, name: str, title: str, build: Callable[[], Drawing]) -> None:
        """Writes figures/NAME.pdf and figures/NAME.png, whatever the user's matplotlibrc says."""
        with matplotlib.style.context(["default", STYLE]):
            if (drawing := self._attempt(name, title, build)) is None:
                return
            if self.simulated:
                drawing.figure.text(0.99, 0.003, "Simulated data", c=GREY, ha="right", va="bottom")
            pdf, png = io.BytesIO(), io.BytesIO()
            drawing.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            drawing.figure.savefig(png, format="png")
        (self.folder / f"figures/{name}.pdf").write_bytes(pdf.getvalue())
        (self.folder / f"figures/{name}.png").write_bytes(png.getvalue())
        encoded = base64.b64encode(png.getvalue()).decode()
        self.exhibits[name] = Exhibit(name, title, note=drawing.note, png=encoded)

    def tables(self, entries: Entries[_T, ReportTable], of: _T, is_expected: bool = True) -> None:
        for name, (title, build) in entries.items():
            self.table(name, title, partial(build, of), is_expected)

    def figures(self, entries: Entries[_T, Drawing], of: _T) -> None:
        for name, (title, build) in entries.items():
            self.figure(name, title, partial(build, of))

    def page(self, template: str, **context: Any) -> Path:
        """Writes the page from a template that extends base.html, and tables/all_tables.tex."""
        tables = [exhibit for exhibit in self.exhibits.values() if exhibit.table]
        numbers = {exhibit.name: exhibit.number for exhibit in tables if exhibit.number}
        others = [exhibit.name for exhibit in tables if not exhibit.number]
        numbers |= {name: f"S{number}" for number, name in enumerate(others, start=1)}
        self._write("tables/all_tables.tex", document(numbers))
        templates = Environment(
            loader=PackageLoader("skinns_cli.report"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.globals["count"] = counted
        text = templates.get_template(template).render(
            simulated=self.simulated,
            sample=self._marked(self.sample),
            exhibits=self.exhibits,
            **context,
        )
        self._write(PAGE, text)
        return self.folder / PAGE

    def _marked(self, sample: str) -> str:
        return f"{sample} (simulated data)." if self.simulated else f"{sample}."

    def _write(self, name: str, text: str) -> None:
        (self.folder / name).write_bytes(text.encode())

    def _attempt(
        self, name: str, title: str, build: Callable[[], Any], is_expected: bool = True
    ) -> Any:
        try:
            return build()
        except Unavailable as missing:
            self.exhibits[name] = Exhibit(name, title, needs=str(missing), is_expected=is_expected)
            return None
