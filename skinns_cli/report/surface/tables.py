"""The tables of `skinns surface`."""

from skinns_cli.report.surface.days import LONG, SHORT, Days
from skinns_cli.report.table import Cell, Header, ReportTable, Subtable, Unavailable, table_of

_QUALITY = {
    "quotes": ("Quotes", "{:,.0f}"),
    "inside": ("Inside, %", "{:.1f}"),
    "error": ("Error, points", "{:.3f}"),
}
_SHAPE = {
    "level": ("Level, %", "{:.1f}"),
    "skew": ("Skew", "{:.1f}"),
    "slope": ("Term structure", "{:.1f}"),
    "index": ("Index", "{:.1f}"),
}
_FIT_NOTE = (
    "Inside is the share of the fitted quotes whose bid and ask enclose the surface's price. The "
    "error is their root mean squared error in implied volatility."
)


def underlyings(days: Days) -> ReportTable:
    if days.quality["underlying"].nunique() < 2:
        raise Unavailable("two underlyings")
    shown, fitted = _QUALITY | _SHAPE, days.fitted.groupby("underlying")
    medians = fitted[list(shown)].median().assign(days=fitted.size(), lowest=fitted["inside"].min())
    medians = medians.reindex(sorted(days.quality["underlying"].unique()))
    medians["left_out"] = days.left_out["underlying"].value_counts()
    counts = {"days": ("Fitted", "{:.0f}"), "left_out": ("Left out", "{:.0f}")}
    columns = [Header(name, "Days") for name, _ in counts.values()]
    columns += [Header(name, "Median day") for name, _ in shown.values()]
    columns.append(Header("Lowest inside, %"))
    formats = counts | shown | {"lowest": _QUALITY["inside"]}
    rows = {
        str(name): [Cell(row[key], pattern) for key, (_, pattern) in formats.items()]
        for name, row in medians.fillna({"days": 0, "left_out": 0}).iterrows()
    }
    note = (
        f"{_FIT_NOTE} The level is the volatility at the money at {SHORT} days, the skew a "
        f"25-delta put's less a 25-delta call's, and the term structure that at {LONG} days less "
        f"the level. The index is the {SHORT}-day log contract, as in VIX."
    )
    return table_of([Subtable("", columns, rows, "Underlying")], note, "a fitted day")


def worst_days(days: Days) -> ReportTable:
    rows = {
        f"{day['underlying']}, {day['date']:%Y-%m-%d}": [
            *(Cell(day[key], pattern) for key, (_, pattern) in _QUALITY.items()),
            Cell(day["arbitrage"], "{:.0f}"),
            Cell(day["status"]),
        ]
        for day in days.worst.to_dict("records")
    }
    columns = [Header(name) for name, _ in _QUALITY.values()]
    columns += [Header("Arbitrage"), Header("Status", width=20)]
    return table_of([Subtable("", columns, rows, "Surface")], _FIT_NOTE, "a fitted day")
