"""The figures of a daily report. A model keeps one colour and one marker in all of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from skinns_cli.report.daily.findings import Case, Findings
from skinns_cli.report.daily.tables import DEFINITIONS, intervals
from skinns_cli.report.drawing import (
    GREY,
    Drawing,
    grid,
    legend,
    limit_height,
    line_style,
    log_axis,
)
from skinns_cli.report.table import Unavailable
from skinns_cli.study.scoring.buckets import DELTA_LABELS, TENOR_LABELS

_ERROR = "IV RMSE, volatility points"
_SMILE_COLUMNS = 3
_LEAST_SHARE = 0.02  # of the fullest group; a hold-out leaves strays in the groups beside it


def _styles(findings: Findings) -> dict[str, dict[str, Any]]:
    if not findings.featured or not findings.plain_cases:
        raise Unavailable("a finished fit")
    return {name: line_style(n, points=1) | {"ms": 3.5} for n, name in enumerate(findings.featured)}


def _levels(findings: Findings, cases: Sequence[Case], model: str) -> np.ndarray:
    """[3, cases]: the mean error and the ends of its interval, in points."""
    found = [findings.level(case, model) for case in cases]
    return 100 * np.array([[one.get(k, np.nan) for one in found] for k in ("mean", "low", "high")])


def _one_of_each(findings: Findings) -> list[Case]:
    """A case of each hold-out: the soonest days ahead, and the middle number of few quotes."""
    cases, chosen = findings.plain_cases, []
    for holdout in dict.fromkeys(case.holdout for case in cases):
        alike = [case for case in cases if case.holdout == holdout]
        chosen.append(alike[(len(alike) - 1) // 2 if holdout == "few" else 0])
    return chosen


def errors(findings: Findings) -> Drawing:
    styles, cases = _styles(findings), findings.plain_cases
    figure, (axis,) = grid(1, 1, max(0.3 * len(cases), 0.9), left=1.25)
    rows, entries = np.arange(len(cases)), {}
    offsets = 0.18 * (np.arange(len(styles)) - (len(styles) - 1) / 2)
    for (model, style), offset in zip(styles.items(), offsets, strict=True):
        mean, low, high = _levels(findings, cases, model)
        axis.hlines(rows + offset, low, high, style["color"], lw=0.9)
        (entries[model],) = axis.plot(mean, rows + offset, **style)
        entries[model].set_linestyle("")
    for row in rows[::2]:
        axis.axhspan(row - 0.5, row + 0.5, color=GREY, alpha=0.1, lw=0)
    axis.set_yticks(rows, [case.label for case in cases])
    axis.tick_params("y", length=0, labelsize=7.5)
    axis.set(ylim=(len(cases) - 0.5, -0.5), xlabel=_ERROR)
    log_axis(axis, "x")
    axis.margins(x=0.04)
    legend(figure, entries)
    note = f"Means over days, with {intervals(findings)}. Further left is better. Models share "
    note += "their hard days, so two may differ surely although their intervals overlap. "
    return Drawing(figure, note + DEFINITIONS["rmse_volatility"])


def learning_curves(findings: Findings) -> Drawing:
    styles = _styles(findings)
    cases = [case for case in findings.plain_cases if case.holdout == "few"]
    if len(cases) < 2:
        raise Unavailable("the hold-out `few` with a sweep of schedule.quotes")
    quotes, trios = [case.few_quotes for case in cases], findings.trios[:1]
    figure, axes = grid(1 + len(trios), 2, 2.1)
    entries = {}
    for model in findings.models:
        mean = _levels(findings, cases, model)[0]
        if model in styles:
            (entries[model],) = axes[0].plot(quotes, mean, **styles[model])
        else:
            (entries["Other models"],) = axes[0].plot(quotes, mean, c=GREY, lw=0.4, zorder=0)
    axes[0].set(ylabel=_ERROR, title="Error on the other quotes")
    log_axis(axes[0], "y")
    for axis, trio in zip(axes[1:], trios, strict=True):
        axis.axhline(0, color=GREY, lw=0.6)
        for model in (name for name in styles if name != trio.network):
            found = [findings.change(case, model, trio.network) for case in cases]
            change, low, high = (
                [100 * one.get(name, np.nan) for one in found] for name in ("change", "low", "high")
            )
            if model == trio.combination:
                axis.fill_between(quotes, low, high, color=styles[model]["color"], alpha=0.2, lw=0)
            axis.plot(quotes, change, **styles[model])
        axis.set(ylabel="Change, %", title=f"Against {trio.network}")
    for axis in axes:
        axis.set(xscale="log", xlabel="Quotes fitted")
        axis.set_xticks(quotes, map(str, quotes))
        axis.minorticks_off()
    legend(figure, {name: entries[name] for name in [*styles, "Other models"] if name in entries})
    band = f"The band holds the combination's {intervals(findings)}. "
    return Drawing(figure, band * bool(trios) + DEFINITIONS["rmse_volatility"])


def error_profiles(findings: Findings) -> Drawing:
    styles, cases = _styles(findings), _one_of_each(findings)
    frame = findings.results.bucket_levels
    if frame.empty:
        raise Unavailable("a finished fit")
    dimensions = {
        "delta": ("call delta", DELTA_LABELS),
        "maturity": ("days to expiry", TENOR_LABELS),
    }
    figure, axes = grid(2 * len(cases), 2, 0.95, left=0.5, below=0.22)
    panels, entries = ((case, dimension) for case in cases for dimension in dimensions), {}
    for axis, (case, dimension) in zip(axes, panels, strict=True):
        words, labels = dimensions[dimension]
        groups = [label for label in labels if label in set(frame["bucket"])]
        rows = frame[(frame["case"] == case.name) & (frame["dimension"] == dimension)]
        rows = rows[rows["quotes"] >= _LEAST_SHARE * rows["quotes"].max()]
        values = rows.pivot(index="bucket", columns="model", values="value")
        values = 100 * values.reindex(index=groups, columns=list(styles))
        for model, style in styles.items():
            (entries[model],) = axis.plot(values[model].to_numpy(), **style)
        axis.set_xticks(range(len(groups)), groups, size=6)
        axis.set(xlim=(-0.4, len(groups) - 0.6), title=f"{case.label}, by {words}")
        axis.set_ylabel("IV RMSE" if dimension == "delta" else "")
        log_axis(axis, "y")
    legend(figure, entries)
    note = (
        "Errors in volatility points, pooled over the hidden quotes of all "
        "days. Strikes rise to the right, so out-of-the-money puts are on the left."
    )
    return Drawing(figure, note)


def smiles(findings: Findings) -> Drawing:
    styles, frame = _styles(findings), findings.results.smiles
    cases = [case for case in _one_of_each(findings) if case.name in set(frame["case"])]
    if not cases:
        raise Unavailable("a window whose smiles are stored: the first, and every eighth after it")
    columns = min(frame.groupby("case")["days"].nunique().max(), _SMILE_COLUMNS)
    figure, axes = grid(columns * len(cases), columns, 1.0, left=0.46, below=0.24)
    entries: dict[str, Any] = {}
    for number, case in enumerate(cases):
        row = axes[number * columns : (number + 1) * columns]
        expiries = list(frame[frame["case"] == case.name].groupby("days"))
        for axis, (days, quotes) in zip(row, expiries, strict=False):
            entries |= _draw_smile(axis, quotes.sort_values("moneyness"), styles)
            axis.set_title(f"{case.label}: {days} days")
        for axis in row[len(expiries) :]:
            axis.set_axis_off()
        row[0].set_ylabel("Volatility, %")
    legend(figure, entries)
    note = (
        f"Implied volatility against strike over spot, fitted on {frame['date'].min():%Y-%m-%d}. "
        "Of the days whose smiles are stored, its errors are nearest the usual. Dense quotes are "
        "thinned, and a fit also saw those of other expiries."
    )
    return Drawing(figure, note)


def _draw_smile(axis: Axes, quotes: Any, styles: dict[str, dict[str, Any]]) -> dict[str, Any]:
    market, entries = quotes.drop_duplicates("moneyness"), {}
    for label, is_hidden, face in (("Fitted quotes", False, "k"), ("Hidden quotes", True, "white")):
        own = market[market["hidden"] == is_hidden]
        points = own["moneyness"], 100 * own["market_volatility"]
        (entries[label],) = axis.plot(*points, "ko", ms=2.6, mfc=face, mew=0.5, zorder=3)
    for model, style in styles.items():
        fitted = quotes[(quotes["model"] == model) & (quotes["model_volatility"] > 0)]
        line = fitted["moneyness"], 100 * fitted["model_volatility"]
        (entries[model],) = axis.plot(*line, color=style["color"], linestyle=style["linestyle"])
    limit_height(axis, 0, 160 * market["market_volatility"].max())
    return entries
