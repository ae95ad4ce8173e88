"""The figures of `skinns surface`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.report.drawing import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    Drawing,
    date_axis,
    grid,
    legend,
    limit_height,
    line_style,
    log_axis,
    shades,
)
from skinns_cli.report.surface.days import MEASURES, SHORT, Days, Quoted
from skinns_cli.report.table import Unavailable
from skinns_cli.report.wording import counted

MOST_LINES = 4  # more underlyings are drawn as a distribution
_TERMS = (10, 30, 91, 365)
_EXPIRIES = 3  # of a worst day
_FEWEST_QUOTES, _MOST_QUOTES = 3, 80  # of one smile
_WITHIN_QUOTES = "A measure is left out where it lies beyond the day's quotes."


def through_time(days: Days) -> Drawing:
    fitted, names = days.fitted, days.underlyings
    if (dates := fitted["date"].nunique()) < 2:
        raise Unavailable("two days")
    figure, axes = grid(len(days.measures), 1, 0.85, left=0.45, below=0.2)
    entries: dict[str, Any] = {}
    for axis, measure in zip(axes, days.measures, strict=True):
        values = fitted.pivot(index="date", columns="underlying", values=measure)
        if len(names) <= MOST_LINES:
            for number, name in enumerate(names):
                (entries[name],) = axis.plot(values[name], **line_style(number, dates))
        else:
            low, middle, high = values.quantile([0.1, 0.5, 0.9], axis=1).to_numpy()
            (entries["Median"],) = axis.plot(values.index, middle, **line_style(0, dates))
            band = axis.fill_between(values.index, low, high, color=BLUE, alpha=0.25, lw=0)
            entries["The middle 80% of the underlyings"] = band
        axis.set_title(MEASURES[measure])
        date_axis(axis, fitted["date"])
    legend(figure, entries)
    return Drawing(figure, _WITHIN_QUOTES)


def across_underlyings(days: Days) -> Drawing:
    if len(days.underlyings) <= MOST_LINES:
        raise Unavailable("more underlyings")
    medians = days.fitted.groupby("underlying")[days.measures].median()
    figure, axes = grid(len(days.measures), 2, 0.95, left=0.45, below=0.24)
    for axis, measure in zip(axes, days.measures, strict=True):
        values = medians[measure].dropna()
        is_wide = measure == "error" and values.min() > 0
        bins = list(np.geomspace(values.min() / 1.1, values.max() * 1.1, 26)) if is_wide else 25
        axis.hist(values, bins, color=BLUE, edgecolor="white", linewidth=0.3)
        if is_wide:
            log_axis(axis, "x")
        axis.set(title=MEASURES[measure], ylabel="Underlyings")
        axis.locator_params(axis="y", integer=True)
    return Drawing(figure, f"Each underlying counts once, at its median day. {_WITHIN_QUOTES}")


def against_vix(both: pd.DataFrame, underlying: str) -> Drawing:
    """`both` has our `index` and Cboe's `vix`, by date."""
    if len(both) < 2:
        raise Unavailable("VIX on two days")
    figure, (levels, gaps) = grid(2, 1, 1.05, left=0.45, below=0.2)
    entries = {}
    columns = {f"Ours, of {underlying}": "index", "VIX": "vix"}
    for number, (label, name) in enumerate(columns.items()):
        (entries[label],) = levels.plot(both[name], **line_style(number, len(both)))
    gaps.axhline(0, color=GREY, lw=0.6)
    gaps.plot(both["index"] - both["vix"], **line_style(0, len(both)))
    for axis, title in ((levels, "Points"), (gaps, "Ours less VIX, points")):
        axis.set_title(title)
        date_axis(axis, both.index)
    legend(figure, entries)
    note = (
        f"Ours is the {SHORT}-day log contract of the fitted surface, tails included. Cboe's is "
        "its close, from the quoted strikes of S&P 500 options alone."
    )
    return Drawing(figure, note)


def latest(days: Days) -> Drawing:
    """The last surface of the most quoted underlyings."""
    names = days.underlyings[: MOST_LINES - 1]
    last = days.fitted.groupby("underlying")["date"].max()
    figure, axes = grid(2 * len(names), 2, 1.5, left=0.5)
    entries: dict[str, Any] = {}
    for name, smiles, terms in zip(names, axes[::2], axes[1::2], strict=True):
        points = days.surface(name, last[name])
        entries |= _draw_grid(smiles, points)
        smiles.set_title(f"{name} on {last[name]:%Y-%m-%d}: smiles")
        money = points[points["delta"] == 50].sort_values("days")
        _draw_line(terms, money["days"], money, BLACK)
        terms.set(title="At the money", xlabel="Days")
        log_axis(terms, "x")
    legend(figure, entries)
    return Drawing(figure, "Shades are 95% bands. A line is dotted beyond the day's quotes.")


def _draw_grid(axis: Axes, points: pd.DataFrame) -> dict[str, Any]:
    """Smiles out of the money, with strikes rising to the right."""
    points = points[points["delta"].between(-45, 50)]
    points = points.assign(place=np.where(points["delta"] < 0, 0, 100) - points["delta"])
    entries = {}
    for term, colour in zip(_TERMS, shades(len(_TERMS)), strict=True):
        smile = points[points["days"] == term].sort_values("place")
        entries[f"{term} days"] = _draw_line(axis, smile["place"], smile, colour)
    axis.set_xticks([10, 25, 50, 75, 90], ["10 put", "25 put", "50", "25 call", "10 call"])
    axis.set(xlabel="Delta", ylabel="Implied volatility, %")
    return entries


def _draw_line(axis: Axes, places: pd.Series, points: pd.DataFrame, colour: Any) -> Any:
    low, high = 100 * points["volatility_low"], 100 * points["volatility_high"]
    axis.fill_between(places, low, high, color=colour, alpha=0.18, lw=0)
    volatility = 100 * points["impl_volatility"]
    axis.plot(places, volatility, color=colour, linestyle=":")
    return axis.plot(places, volatility.mask(points["extrapolated"]), color=colour, lw=1.1)[0]


def worst_smiles(days: Days, quoted: Quoted) -> Drawing:
    worst = days.worst
    figure, axes = grid(_EXPIRIES * len(worst), _EXPIRIES, 1.0, left=0.5, below=0.24)
    entries: dict[str, Any] = {}
    for number, day in enumerate(worst.itertuples()):
        row = axes[number * _EXPIRIES : (number + 1) * _EXPIRIES]
        quotes = quoted(day.underlying, day.date).fillna({"bid": 0})
        fitted = quotes["fitted"]
        quotes["is_outside"] = (fitted < quotes["bid"]) | (fitted > quotes["ask"])
        misses = quotes.groupby("maturity")["is_outside"].agg(["sum", "size"])
        misses = misses[misses["size"] >= min(misses["size"].max(), _FEWEST_QUOTES)]
        expiries = sorted(misses.nlargest(_EXPIRIES, ["sum", "size"]).index)
        for axis, maturity in zip(row, expiries, strict=False):
            entries |= _draw_quotes(axis, quotes[quotes["maturity"] == maturity])
            term = counted(round(maturity * DAYS_A_YEAR), "day")
            axis.set_title(f"{day.underlying}, {day.date:%Y-%m-%d}: {term}")
        for axis in row[len(expiries) :]:
            axis.set_axis_off()
        row[0].set_ylabel("Volatility, %")
    legend(figure, entries)
    note = (
        "Each day's expiries with the most prices outside the spread, against strike over "
        "forward. A bar runs from the bid to the ask, and a quote with no bid shows its ask alone. "
        "Dense quotes are thinned."
    )
    return Drawing(figure, note)


def _draw_quotes(axis: Axes, quotes: pd.DataFrame) -> dict[str, Any]:
    quotes = quotes.assign(place=quotes["strike"] / quotes["forward"]).sort_values("place")
    entries = {
        "Surface": axis.plot(quotes["place"], 100 * quotes["fitted"], color=BLACK, lw=0.7)[0]
    }
    low, high = axis.get_ylim()
    quotes = quotes[:: len(quotes) // _MOST_QUOTES + 1]
    for label, is_outside, colour in (("Quotes", False, BLUE), ("Quotes missed", True, ORANGE)):
        own = quotes[quotes["is_outside"] == is_outside]
        bars = own[own["bid"] > 0]
        axis.vlines(bars["place"], 100 * bars["bid"], 100 * bars["ask"], colour, lw=0.8)
        ends = np.append(bars["place"], own["place"]), 100 * np.append(bars["bid"], own["ask"])
        (entries[label],) = axis.plot(*ends, "_", color=colour, ms=2.5, mew=0.7)
    limit_height(axis, 0.6 * low, 1.4 * high)
    return entries
