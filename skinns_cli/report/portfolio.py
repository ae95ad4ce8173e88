"""The portfolio study's report: Table 17, what it leaves out, and cumulative returns."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, NullFormatter

from skinns_cli.report.drawing import GREY, Drawing, grid, legend, line_style, time_axis, years
from skinns_cli.report.publish import Publisher
from skinns_cli.report.table import STAR_RULE, Cell, Header, ReportTable, Subtable, stars, table_of

_GROUPS = {"H": "top group", "L": "bottom group", "H-L": "long-short", "EW": "equal weight"}
_PERCENT = {"mean", "sd", "turnover", "mean_net"}
_HEADLINE = {"Avg %": "mean", "SD %": "sd", "SR": "sharpe"}
_COSTS = {"Turnover %": "turnover", "Net avg %": "mean_net", "Net SR": "sharpe_net"}
_SEEDS = {"SD": "sharpe_seed_sd", "Lowest": "sharpe_lowest", "Highest": "sharpe_highest"}
_TESTS = {
    ("H", "NN"): "Top group, against NN's",
    ("H-L", "NN"): "Long-short, against NN's",
    ("H", "EW"): "Top group, against equal weights",
    ("H-L", "zero"): "Long-short, against zero",
}
_PORTFOLIOS = (
    "H and L are the stocks with the highest and lowest predictions, equally weighted and chosen "
    "again every day. H-L buys H and sells L; EW holds every stock."
)
_LEVEL = 0.05


def build_portfolio_report(results: Path, folder: Path) -> Path:
    """Writes the report to `folder` from the `results` folder alone, and returns its page."""
    summary = json.loads((results / "summary.json").read_bytes())
    overall, tests = (pd.read_csv(results / f"portfolio{part}.csv") for part in ("", "_tests"))
    daily = pd.read_parquet(
        results / "returns.parquet", columns=["model", "layers", "date", *_GROUPS]
    )
    daily = daily.groupby(["layers", "model", "date"], sort=False).mean()
    width, seeds = summary["width"], int(overall["seeds"].max())
    performance = partial(_performance, overall, width)
    method = (
        "Out of sample, annualised, and averaged over "
        f"{'one seed' if seeds == 1 else f'{seeds} seeds'}. SR is Avg over SD, with no risk-free "
        f"rate. {_PORTFOLIOS}"
    )
    costs = (
        "Turnover is half of a day's purchases and sales, over the portfolio's value; H-L adds "
        f"both legs'. Net figures pay {summary['cost_bps']:g} basis points on each purchase and "
        f"sale, and nothing for borrowing shares. SR is the Sharpe ratio. {_PORTFOLIOS}"
    )
    tables = {
        "table_17": ("SKINN and plain asset-pricing networks", _HEADLINE, ["H", "L"], method),
        "long_short": ("Long-short and equal weights", _HEADLINE, ["H-L", "EW"], method),
        "costs": ("Turnover, and returns after costs", _COSTS, list(_GROUPS), costs),
        "seeds": (
            "The Sharpe ratio across seeds",
            _SEEDS,
            ["H", "L", "H-L"],
            f"The standard deviation and the range of the seeds' own Sharpe ratios. {_PORTFOLIOS}",
        ),
    }
    sample = f"{summary['stocks']} stocks, {summary['first_date']} to {summary['last_date']}"
    publisher = Publisher(folder, summary["simulated"], sample)
    for name, (title, columns, groups, note) in tables.items():
        publisher.table(name, title, partial(performance, columns, groups, note))
    publisher.table("sharpe_tests", "Differences in Sharpe ratios", partial(_tests, tests, width))
    for group, name in (("H", "top"), ("L", "bottom"), ("H-L", "long_short")):
        title = f"Cumulative returns: {_GROUPS[group]}"
        publisher.figure(f"cumulative_{name}", title, partial(_cumulative, daily, width, group))
    return publisher.page(
        "portfolio.html",
        summary=summary,
        seeds=seeds,
        headline=_headline(tests),
        averages=overall.groupby(["group", "model"], sort=False).mean(numeric_only=True),
        models=overall["model"].unique(),
    )


def _headline(tests: pd.DataFrame) -> str:
    rows = tests[(tests["group"] == "H") & (tests["against"] == "NN")]
    if rows.empty:
        return "The study holds no SKINN and NN to compare."
    higher, sure = rows["difference"] > 0, rows["p_holm"] < _LEVEL
    verdict = "No difference is significant."
    if sure.any():
        better, worse = (sure & higher).sum(), (sure & ~higher).sum()
        verdict = f"It is significantly higher in {better} and lower in {worse}."
    return (
        f"SKINN's top group has a higher Sharpe ratio than NN's in {higher.sum()} of {len(rows)} "
        f"comparisons. {verdict}"
    )


def _performance(
    overall: pd.DataFrame, width: int, columns: Mapping[str, str], groups: list[str], note: str
) -> ReportTable:
    models, depths = overall["model"].unique(), overall["layers"].unique()
    indexed = overall.set_index(["layers", "group", "model"])

    def row(layers: int, group: str) -> list[Cell]:
        found = indexed.reindex([(layers, group, model) for model in models])
        return [
            Cell(values[name] * (100 if name in _PERCENT else 1))
            for _, values in found.iterrows()
            for name in columns.values()
        ]

    sorted_groups = [group for group in groups if group != "EW"]
    rows = {f"{n}-{width} {group}": row(n, group) for n in depths for group in sorted_groups}
    if "EW" in groups:
        rows["EW"] = row(depths[0], "EW")
    headers = [Header(name, model) for model in models for name in columns]
    return table_of(
        [Subtable("", headers, rows, "Layers-width, group")], note, "a finished network"
    )


def _tests(tests: pd.DataFrame, width: int) -> ReportTable:
    panels = []
    for (group, against), title in _TESTS.items():
        chosen = tests[(tests["group"] == group) & (tests["against"] == against)]
        models, rows = chosen["model"].unique(), {}
        for layers, of_depth in chosen.groupby("layers"):
            cells = []
            for test in of_depth.set_index("model").reindex(models).itertuples():
                marked = Cell(test.difference, mark=stars(test.p_holm), details={"p": test.p_value})
                cells += [marked, Cell(test.std_error), Cell(test.p_holm, "{:.3f}")]
            rows[f"{layers}-{width}"] = cells
        columns = [Header(name, model) for model in models for name in ("SR gain", "SE", "Holm p")]
        panels.append(Subtable(title, columns, rows, "Layers-width"))
    note = (
        "Differences in annualised Sharpe ratios (SR), before costs. Standard errors (SE) are by "
        "the delta method with a Newey-West "
        "variance of the daily returns. P-values are two-sided, and adjusted by Holm's method for "
        f"all the tests of a panel; {STAR_RULE}."
    )
    return table_of(panels, note, "at least two test days")


def _cumulative(daily: pd.DataFrame, width: int, group: str) -> Drawing:
    depths, models = daily.index.unique("layers"), list(daily.index.unique("model"))
    figure, axes = grid(len(depths), 3, 1.5, left=0.48, below=0.26)
    lines = {}
    for axis, (layers, of_depth) in zip(axes, daily.groupby("layers"), strict=True):
        for model, days in of_depth.reset_index().groupby("model", sort=False):
            when, style = years(pd.to_datetime(days["date"])), line_style(models.index(model))
            (lines[model],) = axis.plot(when, np.cumprod(1 + days[group]), **style)
        if group != "H-L":
            (lines["Equal weight"],) = axis.plot(when, np.cumprod(1 + days["EW"]), c=GREY, zorder=1)
        axis.set(yscale="log", title=f"{layers}-{width}")
        time_axis(axis, 4)
    low, high = min(a.get_ylim()[0] for a in axes), max(a.get_ylim()[1] for a in axes)
    digits = (1,) if high > 100 * low else (1, 2, 5) if high > 5 * low else (1, 1.5, 2, 3, 5, 7)
    for axis in axes:
        axis.set_ylim(low, high)
        axis.yaxis.set_major_locator(LogLocator(subs=digits))
        axis.yaxis.set_major_formatter("{x:g}")
        axis.yaxis.set_minor_formatter(NullFormatter())
    legend(figure, lines)
    note = (
        "The value of 1 invested, before costs, on a logarithmic scale. Each day's return is "
        "the mean over the seeds. Panels are named by hidden layers and width."
    )
    return Drawing(figure, note)
