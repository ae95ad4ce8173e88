"""Which tables and figures the page of `skinns surface` has, and what it says first."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from skinns_cli.market.underlying import UNNAMED
from skinns_cli.report.drawing import Drawing
from skinns_cli.report.publish import Entries, Publisher
from skinns_cli.report.surface import figures, tables
from skinns_cli.report.surface.days import Days, Quoted
from skinns_cli.report.table import ReportTable
from skinns_cli.report.wording import MOST_NAMED, counted, joined, period

# The S&P 500 and its fund, by ticker and by OptionMetrics' id.
_BEHIND_VIX = ("SPX", "108105", "SPY", "109820")
_MOST_LISTED = 100
TABLES: Entries[Days, ReportTable] = {
    "underlyings": ("Each underlying", tables.underlyings),
    "worst_days": ("The worst fits", tables.worst_days),
}
FIGURES: Entries[Days, Drawing] = {
    "through_time": ("The surface through time", figures.through_time),
    "across_underlyings": ("The underlyings", figures.across_underlyings),
    "latest": ("The latest surface", figures.latest),
}


def build_surface_report(
    results: Path,
    folder: Path,
    simulated: bool = False,
    vix: pd.Series | None = None,
    quoted: Quoted | None = None,
    styles: Mapping[str, str] | None = None,
) -> Path:
    """Writes the page on the four files in `results`.

    `vix` has Cboe's closes by date. `styles` says of each underlying how its options are exercised.
    """
    days = Days(results)
    publisher = Publisher(folder, simulated, _sample(days))
    gap = ""
    if not days.fitted.empty:
        publisher.tables(TABLES, days)
        publisher.figures(FIGURES, days)
        if quoted:
            publisher.figure("smiles", "Their smiles", partial(figures.worst_smiles, days, quoted))
        if vix is not None:
            gap = _against_vix(days, vix, publisher)
    return publisher.page(
        "surface.html",
        headline=_headline(days),
        gap=gap,
        styles=styles or {},
        with_arbitrage=(days.fitted["arbitrage"] > 0).sum(),
        fitted=len(days.fitted),
        left_out=len(days.left_out),
        reasons=days.left_out.head(_MOST_LISTED).to_dict("records"),
    )


def _sample(days: Days) -> str:
    names, dates = list(days.quality["underlying"].unique()), days.quality["date"]
    who = joined(names) if len(names) <= MOST_NAMED else counted(len(names), "underlying")
    return f"{who}, " * (names != [UNNAMED]) + period(dates.agg(["min", "max"]).dropna())


def _headline(days: Days) -> str:
    fitted = days.fitted
    if fitted.empty:
        return "No day could be fitted."
    inside, error = fitted["inside"].dropna(), fitted["error"].median()
    subject = "The surface" if len(fitted) == 1 else f"Of {len(fitted):,} surfaces, the median one"
    share = (
        f"has {inside.median():.1f}% of its prices inside the spread, and " if len(inside) else ""
    )
    return f"{subject} {share}errs by {error:.{3 if error < 0.1 else 2}f} volatility points."


def _against_vix(days: Days, vix: pd.Series, publisher: Publisher) -> str:
    """Draws the figure, and says how far the two lie apart."""
    names = days.underlyings
    name = names[0] if len(names) == 1 else next((n for n in _BEHIND_VIX if n in names), None)
    if name is None:
        return ""
    ours = days.fitted[days.fitted["underlying"] == name].set_index("date")[["index"]]
    both = ours.assign(vix=vix.set_axis(pd.to_datetime(vix.index))).dropna()
    publisher.figure("vix", "Our index against VIX", partial(figures.against_vix, both, name))
    if both.empty:
        return ""
    distance = (both["index"] - both["vix"]).abs().median()
    subject = "Our index" if name == UNNAMED else f"The index of {name}"
    return f"{subject} lies a median of {distance:.2f} points from VIX."
