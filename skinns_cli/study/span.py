"""The days that `skinns fit` trains on, as a window with no test months."""

import re
from datetime import date
from typing import NamedTuple

import numpy as np
from dateutil.relativedelta import relativedelta

from skinns_cli.common.errors import UserError
from skinns_cli.market.panel import Panel
from skinns_cli.study.schedule import Window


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


def span_window(span: Span, panel: Panel, months: int) -> Window:
    """Without a first day it reaches `months` back. It has the number of its first month.

    So a span that covers a rolling window's training months has that window's random draws.
    """
    start, end = (np.datetime64(day) for day in (panel.summary.first_date, panel.summary.last_date))
    last = min(np.datetime64(span.last or end), end)
    month_end = (last.astype("M8[M]") + 1).astype("M8[D]") - 1
    later = panel.month(last.astype("M8[M]")).date > last
    if not later.any() and (end > month_end or not np.busday_count(last + 1, month_end + 1)):
        last = month_end  # nothing is left of the month, so the span is of whole months
    usual = date.fromisoformat(str(last + 1)) - relativedelta(months=months)
    first = max(np.datetime64(span.first or usual), start.astype("M8[M]").astype("M8[D]"))
    first_month, last_month = first.astype("M8[M]"), last.astype("M8[M]")
    dates = (panel.month(month).date for month in np.arange(first_month, last_month + 1))
    if not (quotes := sum(int(((first <= days) & (days <= last)).sum()) for days in dates)):
        raise UserError(
            f"There are no quotes from {span.first or usual} through {span.last or last}. The data "
            f"runs from {start} to {end}: choose --from and --through within it."
        )
    number = int((first_month - start.astype("M8[M]")).astype(int)) + 1
    return Window(number, first_month, last_month, quotes, (first, last))


def _day(text: str, option: str, day_of_month: int) -> str:
    try:
        if re.fullmatch(r"\d{4}-\d\d", text):
            return str(date.fromisoformat(f"{text}-01") + relativedelta(day=day_of_month))
        return str(date.fromisoformat(text))
    except ValueError:
        raise UserError(
            f"{option} is '{text}'. Give a date such as 2019-06-28, or a month."
        ) from None
