"""The tables of a daily report. Each has a row for each hold-out, or a panel."""

import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from skinns_cli.evaluation.daily import HALVES, MAIN_METRIC
from skinns_cli.evaluation.sample import WHOLE_SAMPLE
from skinns_cli.report import variants, wording
from skinns_cli.report.daily.findings import HELPS, HURTS, Case, Findings, Trio
from skinns_cli.report.lineup import UNITS, MetricFormat
from skinns_cli.report.lookup import Row, keyed, shown
from skinns_cli.report.table import DAGGER, Cell, Header, ReportTable, Subtable, table_of

FORMATS = UNITS | {"inside": MetricFormat("Inside the spread, %", 100, "{:.1f}")}
DEFINITIONS = {
    "rmse_volatility": "IV RMSE is a day's root mean squared error in Black-Scholes implied "
    "volatility, in percentage points, on the hidden quotes with a bid and a call delta of 0.02 "
    "to 0.98.",
    "rmse": "RMSE is a day's root mean squared pricing error on the hidden quotes, in basis "
    "points (bp) of spot.",
    "mshe": "MSHE is a day's mean squared delta-hedging error on the hidden quotes, with spot "
    "scaled to 100.",
    "inside": "The share of a day's hidden quotes whose bid and ask enclose the model's price.",
}
HOLDOUTS = {
    "wings": "The wings are call deltas outside 0.25 to 0.75.",
    "long": "Long maturities are over 91 days.",
    "short": "Short maturities are under 60 days.",
    "few": "The few quotes are drawn at random, the same for every model.",
    "none": "Days ahead are trading days, and those fits see the whole of their own day.",
}
NEEDS_TRIO = "a plain network, such as NN, and a SKINN"
_CORNER = "Hidden"


def intervals(findings: Findings) -> str:
    settings = findings.results.evaluation
    return (
        f"{1 - settings.significance:.0%} intervals, which allow for errors that persist from day "
        f"to day and need {settings.verdict_days} days"
    )


def _note(findings: Findings, panels: Sequence[Subtable], metric: str, *sentences: str) -> str:
    rows = shown(panels)
    models = [row["model"] for row in rows if "model" in row]
    ranked = [row for row in rows if pd.notna(row.get("rank"))]
    days = (
        f"Means over the days that the models share: {wording.span(r['windows'] for r in ranked)}."
    )
    if any("rank" in row and pd.isna(row["rank"]) for row in rows):
        days += f" {DAGGER} On its own days only, so not comparable."
    holdouts = dict.fromkeys(HOLDOUTS.get(case.holdout, "") for case in findings.cases)
    text = " ".join(filter(None, [DEFINITIONS[metric], days, *sentences, *holdouts]))
    results = findings.results
    return text + variants.described(results, models) + wording.failures(results, models)


def _level(level: Row, is_best: bool = False) -> Cell:
    if not level:
        return Cell()
    unit, mark = FORMATS[level["metric"]], DAGGER if pd.isna(level["rank"]) else ""
    value = unit.scale * level["mean"]
    pattern = "{:.3f}" if level["metric"] == MAIN_METRIC and value < 0.1 else unit.pattern
    return Cell(value, pattern, mark, source=level, is_best=is_best)


def _with_interval(level: Row) -> Cell:
    ends = (100 * level.get("low", math.nan), 100 * level.get("high", math.nan))
    return replace(_level(level), interval=ends)


def _change(change: Row) -> Cell:
    if not change:
        return Cell()
    ends, p_value = (100 * change["low"], 100 * change["high"]), change["p_two_sided"]
    details = {"p_two_sided": p_value} if pd.notna(p_value) else {}
    pattern = "{:+z.1f}" if abs(change["change"]) < 0.1 else "{:+z.0f}"
    return Cell(100 * change["change"], pattern, details=details, interval=ends)


def _verdict(findings: Findings, changes: Sequence[Row]) -> Cell:
    """From the combination's change against the network, and then against the theory."""
    on_network, *on_theory = map(findings.effect, changes)
    if on_network == HELPS and on_theory == [HELPS]:
        return Cell("helps, and beats both")
    return Cell(f"{on_network}; better alone" if on_theory == [HURTS] else on_network)


def _trio_panel(findings: Findings, trio: Trio, era: str, title: str) -> Subtable:
    parents = trio.names[:-1]

    def row(case: Case) -> list[Cell]:
        changes = [findings.change(case, trio.combination, parent, era) for parent in parents]
        levels = [_with_interval(findings.level(case, name, era)) for name in trio.names]
        return [*levels, *map(_change, changes), _verdict(findings, changes)]

    columns = [Header(name, UNITS[MAIN_METRIC].name) for name in trio.names]
    columns += [Header(f"from {name}", f"{trio.combination}'s change, %") for name in parents]
    rows = {
        case.label: row(case)
        for case in findings.cases
        if findings.level(case, trio.combination, era)
    }
    return Subtable(title, [*columns, Header("Theory", width=11)], rows, _CORNER)


def _trio_table(findings: Findings, panels: Sequence[Subtable], needs: str) -> ReportTable:
    reading = (
        f"Brackets hold {intervals(findings)}. Theory helps if the whole interval of the change "
        "from the network is negative, and hurts if it is positive. It is better alone if the "
        "calibrated model significantly beats the combination."
    )
    return table_of(panels, _note(findings, panels, MAIN_METRIC, reading), needs)


def theory(findings: Findings) -> ReportTable:
    panels = [_trio_panel(findings, trio, WHOLE_SAMPLE, "") for trio in findings.trios[:1]]
    return _trio_table(findings, panels, NEEDS_TRIO)


def other_theories(findings: Findings) -> ReportTable:
    others = findings.trios[1:]
    panels = [_trio_panel(findings, trio, WHOLE_SAMPLE, trio.combination) for trio in others]
    return _trio_table(findings, panels, "a second SKINN")


def _halves(findings: Findings) -> dict[str, str]:
    """The title of each half, the second first."""
    eras = findings.results.eras[findings.results.eras["era"].isin(HALVES)]
    return {
        half.era: f"{half.era.capitalize()}: {half.first_day:%Y-%m-%d} to {half.last_day:%Y-%m-%d}"
        for half in eras[::-1].itertuples()
    }


def theory_by_half(findings: Findings) -> ReportTable:
    panels = [
        _trio_panel(findings, trio, era, title)
        for trio in findings.trios[:1]
        for era, title in _halves(findings).items()
    ]
    return _trio_table(findings, panels, f"two days, {NEEDS_TRIO}")


def every_model(findings: Findings, metric: str, by_half: bool = False) -> ReportTable:
    def row(case: Case, era: str) -> list[Cell]:
        best = findings.leaders(case, era, metric)
        return [_level(findings.level(case, name, era, metric), name in best) for name in models]

    levels = findings.results.levels
    scored = set(levels.loc[levels["metric"] == metric, "model"])
    models = [name for name in findings.models if name in scored]
    columns = [Header(name, FORMATS[metric].name) for name in models]
    panels = [
        Subtable(title, columns, {case.label: row(case, era) for case in findings.cases}, _CORNER)
        for era, title in (_halves(findings) if by_half else {WHOLE_SAMPLE: ""}).items()
    ]
    level = findings.results.evaluation.significance
    bold = "Bold marks the highest share."
    if metric != "inside":
        bold = (
            "Bold marks the least error, and those that do not differ from it in a two-sided test "
            f"at {100 * level:g}% that allows for persistence."
        )
    needs = {"inside": "quotes with a bid and an ask", "mshe": "deltas, and next-day prices"}
    note = _note(findings, panels, metric, bold)
    return table_of(panels, note, needs.get(metric, "two days" if by_half else "a finished fit"))


def by_bucket(findings: Findings, dimension: str) -> ReportTable:
    frame = findings.results.bucket_levels.query("dimension == @dimension")
    find = keyed(frame, "case", "model", "bucket")
    heading = "Call delta" if dimension == "delta" else "Days to expiry"
    panels = []
    for case in findings.cases:
        groups = frame.loc[frame["case"] == case.name, "bucket"].unique()
        rows = {
            model: [Cell(100 * find(case.name, model, g).get("value", math.nan)) for g in groups]
            for model in findings.ranked(case)
        }
        panels.append(Subtable(case.label, [Header(group, heading) for group in groups], rows))
    note = (
        "Root mean squared errors in implied volatility, in percentage points, pooled over the "
        "hidden quotes of the days that the models share. Each panel lists the best model first."
    )
    return table_of(panels, note, "a finished fit")
