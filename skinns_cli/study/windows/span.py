"""The days that `skinns fit` trains on, as a split that holds nothing back."""

import re
from datetime import date
from typing import NamedTuple

import numpy as np
from dateutil.relativedelta import relativedelta

from skinns_cli.common.errors import UserError
from skinns_cli.market.panel import Panel
from skinns_cli.study.windows.schedule import quotes_in
from skinns_cli.study.windows.split import Split


class Span(NamedTuple):
    """The first and last day in ISO form. An open end is filled in from the data."""

    first: str | None = None
    last: str | None = None

    @staticmethod
    def parse(first: str | None, last: str | None) -> "Span":
        """From `--from` and `--through`, where a month stands for all its days."""
        span = Span(first and _day(first, "--from", 1), last and _day(last, "--through", 31))
        if span.first and span.last and span.first > span.last:
            raise UserError(f"--from is {first}, which is after --through {last}. Swap them.")
        return span


def last_quoted(panel: Panel, through: str | None) -> np.datetime64 | None:
    """The last day with quotes that is no later than `through`."""
    dates = panel.dates[panel.dates <= np.datetime64(through or panel.summary.last_date)]
    return dates[-1] if len(dates) else None


def span_split(span: Span, panel: Panel, months: int) -> Split:
    """Without a first day it reaches `months` back. It has the number of its first month.

    So a span that covers a rolling window's training months has that window's random draws.
    """
    start, end = panel.dates[0], panel.dates[-1]
    last = min(np.datetime64(span.last or end), end)
    month_end = (last.astype("M8[M]") + 1).astype("M8[D]") - 1
    later = (panel.dates > last) & (panel.dates <= month_end)
    if not later.any() and (end > month_end or not np.busday_count(last + 1, month_end + 1)):
        last = month_end  # nothing is left of the month, so the span is of whole months
    usual = date.fromisoformat(str(last + 1)) - relativedelta(months=months)
    first = max(np.datetime64(span.first or usual), start.astype("M8[M]").astype("M8[D]"))
    split = _numbered(first, last, panel)
    if not quotes_in(panel, split.train):
        raise no_quotes(Span(span.first or str(usual), span.last or str(last)), start, end)
    return split


def last_day_split(span: Span, panel: Panel) -> Split:
    """The span's last day with quotes, alone."""
    day = last_quoted(panel, span.last)
    if day is None or day < np.datetime64(span.first or day):
        raise no_quotes(span, panel.dates[0], panel.dates[-1])
    return _numbered(day, day, panel)


def _numbered(first: np.datetime64, last: np.datetime64, panel: Panel) -> Split:
    months = first.astype("M8[M]") - panel.dates[0].astype("M8[M]")
    return Split.span(first, last, int(months.astype(int)) + 1)


def no_quotes(span: Span, start: object, end: object) -> UserError:
    """`start` and `end` are the data's first and last day."""
    return UserError(
        f"There are no quotes from {span.first or 'the start'} through {span.last or end}. The "
        f"data runs from {start} to {end}: choose --from and --through within it."
    )


def _day(text: str, option: str, day_of_month: int) -> str:
    try:
        if re.fullmatch(r"\d{4}-\d\d", text):
            return str(date.fromisoformat(f"{text}-01") + relativedelta(day=day_of_month))
        return str(date.fromisoformat(text))
    except ValueError:
        raise UserError(
            f"{option} is '{text}'. Give a date such as 2019-06-28, or a month."
        ) from None
