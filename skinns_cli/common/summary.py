"""A fit's table of parameters, printed as a regression table in a terminal or a notebook."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd
from scipy.special import stdtr

_MOST_ROWS = 60
_LEAST_WIDTH = 60


class Summary(pd.DataFrame):
    """A DataFrame with a row for each parameter, which prints under a title and some facts.

    It has the column `value` and, if the fit has standard errors, those of `Inference.columns`.
    Any selection or calculation gives a plain DataFrame.
    """

    _metadata = ["_title", "_facts", "_level", "_errors", "_warnings"]  # noqa: RUF012

    def __init__(
        self,
        table: pd.DataFrame,
        title: str,
        facts: Mapping[str, object],
        level: float = 0.95,
        errors: pd.DataFrame | None = None,
        warnings: Sequence[str] = (),
    ) -> None:
        """`table` is indexed by the parameters' names, and `level` is that of its intervals.

        `errors` is a further table of text, printed after the facts. `warnings` come last.
        """
        super().__init__(table.copy())
        self._title, self._level, self._warnings = title, level, list(warnings)
        self._errors = errors
        self._facts = {name: _shown(fact) for name, fact in facts.items()}
        if "degrees_of_freedom" in self:
            self["t"] = self["estimate"] / self["estimate_std_error"]
            self["p_value"] = 2 * stdtr(self["degrees_of_freedom"], -self["t"].abs())

    def __repr__(self) -> str:
        table = "" if self.empty else self._printed().to_string(max_rows=_MOST_ROWS)
        facts = [f"{name}: {fact}" for name, fact in self._facts.items()]
        width = max(_LEAST_WIDTH, *map(len, [self._title, *table.splitlines()]))
        column = max(map(len, facts), default=0) + 4
        across = 2 if 2 * column <= width + 4 else 1
        lines = [
            "".join(fact.ljust(max(column, width // 2)) for fact in facts[first : first + across])
            for first in range(0, len(facts), across)
        ]
        parts = [self._title.center(width), "=" * width, *lines]
        for text in filter(None, ["" if self._errors is None else self._errors.to_string(), table]):
            parts += ["-" * width, *text.splitlines()]
        parts += ["=" * width]
        parts += [line for note in self._notes() for line in textwrap.wrap(note, width)]
        return "\n".join(line.rstrip() for line in parts)

    def _repr_html_(self) -> str:
        facts = pd.Series(self._facts, dtype=str).to_frame().to_html(header=False, border=0)
        table = "" if self.empty else self._printed().to_html(max_rows=_MOST_ROWS, border=0)
        errors = "" if self._errors is None else self._errors.to_html(border=0)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        return f"<div><b>{escape(self._title)}</b>{facts}{errors}{table}{notes}</div>"

    def _printed(self) -> pd.DataFrame:
        """The columns that have numbers, as text under the headings that statsmodels uses."""
        headings = {
            "value": "value",
            "estimate": "estimate",
            "estimate_std_error": "std err",
            "t": "t",
            "p_value": "P>|t|",
            "interval_lower": f"[{(1 - self._level) / 2:g}",
            "interval_upper": f"{(1 + self._level) / 2:g}]",
        }
        numbers = self.filter(list(headings)).dropna(axis=1, how="all")
        formats = {"t": "{:.2f}", "p_value": "{:.3f}"}
        text = numbers.apply(lambda c: c.dropna().map(formats.get(c.name, "{:#.4g}").format))
        text = text.reindex(self.index).fillna("").rename(columns=headings).rename_axis(None)
        if "inference" in self and (self["inference"] != "ok").any():
            text["inference"] = self["inference"]
        return text

    def _notes(self) -> list[str]:
        if "estimate" not in self or self["estimate"].isna().all():
            return self._warnings
        return ["Errors, tests and intervals are those of the estimate.", *self._warnings]


def _shown(fact: object) -> str:
    if isinstance(fact, float):
        return f"{fact:.4g}"
    return f"{fact:,}" if isinstance(fact, int) and not isinstance(fact, bool) else str(fact)
