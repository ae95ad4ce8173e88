"""Tables of pairwise tests: the paper's 2-5, 7 and 18-22, and robustness checks on them."""

from collections.abc import Callable, Sequence
from itertools import product

import pandas as pd

from skinns_cli.evaluation import paper
from skinns_cli.evaluation.results import Results
from skinns_cli.evaluation.sample import FEWEST_WINDOWS, TESTED_METRICS
from skinns_cli.report import lineup
from skinns_cli.report.lookup import Lookup, Record, keyed, shown
from skinns_cli.report.table import STAR_RULE, Cell, Header, ReportTable, Subtable, stars, table_of
from skinns_cli.study.schedule import HORIZONS

LOSSES = {"rmse": "squared RMSE", "hedge_error": "squared HE (equation 77)", "mshe": "MSHE"}
GROUPS = {
    **dict.fromkeys(paper.STRUCTURAL, "Structural models"),
    **dict.fromkeys(paper.NETWORKS, "Benchmark NNs"),
    **dict.fromkeys(paper.PARAMETRIC, "PSKR"),
    **dict.fromkeys(paper.SEMI_PARAMETRIC, "SPSKR"),
    **dict.fromkeys(paper.NON_PARAMETRIC, "NPSKR"),
}
BENCHMARKS = (*paper.STRUCTURAL, *paper.NETWORKS)
ONE_SIDED = (
    f"{STAR_RULE}, one-sided in the direction of the data as in the paper; "
    "two-sided p-values are twice as large."
)
SAME_WINDOWS = f"whose losses differ on at least {FEWEST_WINDOWS} of the same windows"


def _cell(test: Record) -> Cell:
    if pd.isna(test.get("statistic")):
        return Cell()
    details = {name: test[name] for name in ("p_two_sided", "p_holm") if name in test}
    mark = stars(test["p_value"])
    if test.get("test") != "wilcoxon":
        return Cell(test["statistic"], mark=mark, details=details, source=test)
    pattern = "{:.2f}" if test["windows"] > 150 else "{:.3f}"
    details["favours"] = test["favours"]
    return Cell(test["statistic"] / 1000, pattern, mark, test["favours"] == "row", details, test)


def _method(panels: Sequence[Subtable]) -> str:
    windows = [test["windows"] for test in shown(panels)]
    text = f"Each test uses the windows that both models have: {lineup.span(windows)}."
    if lags := [test["lags"] for test in shown(panels) if pd.notna(test["lags"])]:
        text += f" Bartlett kernel, {lineup.span(lags)} lags.{lineup.caution(windows)}"
    return f"{text} {ONE_SIDED}"


def _tests(results: Results, test: str, metric: str) -> Lookup:
    chosen = results.comparisons.query("test == @test and metric == @metric")
    return keyed(chosen, "horizon", "row", "column")


def _matrix(
    title: str, find: Lookup, horizon: int, rows: Sequence[str], columns: Sequence[str]
) -> Subtable:
    """Where models are both rows and columns, only the upper triangle is filled."""

    def cell(row: str, column: str) -> Cell:
        below = row in columns and columns.index(row) > columns.index(column)
        return Cell() if below else _cell(find(horizon, row, column))

    grouped = all(name in GROUPS for name in columns)
    headers = [Header(name, GROUPS[name] if grouped else "") for name in columns]
    return Subtable(title, headers, {row: [cell(row, name) for name in columns] for row in rows})


def _note(
    results: Results, panels: Sequence[Subtable], test: str, losses: str, expected: Sequence[str]
) -> str:
    meaning = {
        "dm": f"Diebold-Mariano statistics on each window's {losses}. A negative number favours "
        "the column model.",
        "wilcoxon": f"Wilcoxon W+/1000 on each window's {losses}, column less row, with no lags. "
        "Stars on the right favour the column model and stars on the left the row model.",
    }
    models = [one[side] for one in shown(panels) for side in ("row", "column")]
    return (
        f"{meaning[test]} {_method(panels)} The CSV file has those and Holm's. A dash is "
        "a pair shown elsewhere or a test that is undefined."
        + lineup.failures(results, [*expected, *models])
        + lineup.absent(results, expected)
    )


def main_matrix(results: Results, test: str, metric: str, horizon: int) -> ReportTable:
    """Tables 2-5 and 18-21."""
    find = _tests(results, test, metric)
    benchmarks = lineup.present(results, BENCHMARKS)
    skinns = lineup.present(results, paper.MAIN_SKINNS)
    others = lineup.appended(results)
    panels = [
        _matrix("Panel (A)", find, horizon, benchmarks, benchmarks),
        _matrix("Panel (B)", find, horizon, benchmarks or skinns, skinns),
        _matrix("Panel (C): other models", find, horizon, [*benchmarks, *skinns, *others], others),
    ]
    losses = f"{LOSSES[metric]} at horizon {horizon}"
    note = _note(results, panels, test, losses, (*BENCHMARKS, *paper.MAIN_SKINNS))
    return table_of(panels, note, f"two of the main models {SAME_WINDOWS}")


def transfer_matrix(results: Results) -> ReportTable:
    """Table 7."""
    models, expected = lineup.transfer_models(results), (*paper.TRANSFER, paper.TRANSFER_RIVAL)
    panels = [_matrix("", _tests(results, "dm", "rmse"), 2, models, models)]
    note = _note(results, panels, "dm", "squared RMSE at horizon 2", expected)
    return table_of(panels, note, f"a transfer-learning model and SKINN+HSV {SAME_WINDOWS}")


def appendix_matrix(results: Results) -> ReportTable:
    """Table 22."""
    find = _tests(results, "dm", "rmse")
    keys = list(product(HORIZONS, lineup.present(results, paper.APPENDIX_SKINNS)))
    rows = {
        row: [_cell(find(horizon, row, name)) for horizon, name in keys]
        for row in lineup.present(results, BENCHMARKS)
    }
    panels = [Subtable("", [Header(name, f"Horizon {horizon}") for horizon, name in keys], rows)]
    note = _note(results, panels, "dm", "squared RMSE", (*BENCHMARKS, *paper.APPENDIX_SKINNS))
    return table_of(panels, note, f"SKINN+SABR or SKINN+AE-MIX and a benchmark {SAME_WINDOWS}")


def _against_baseline(
    results: Results, headers: Sequence[Header], cells: Callable[..., list[Cell]], more: str = ""
) -> ReportTable:
    """A panel for each loss and horizon, and a row of `cells` for each of the baseline's peers."""
    baseline = results.evaluation.baseline
    sets = lineup.information_sets(results).values()
    peers = [name for names in sets if baseline in names for name in names if name != baseline]
    panels = [
        Subtable(
            f"Horizon {horizon}, {LOSSES[metric]}",
            headers,
            {name: cells(metric, horizon, baseline, name) for name in peers},
        )
        for metric, horizon in product(TESTED_METRICS, HORIZONS)
    ]
    note = f"A negative Diebold-Mariano statistic favours the model over {baseline}. "
    note += _method(panels) + more
    return table_of(panels, note, f"{baseline} and another model {SAME_WINDOWS}")


def p_values(results: Results) -> ReportTable:
    find = keyed(results.comparisons, "test", "metric", "horizon", "row", "column")
    measures = {"p_value": "One-sided", "p_two_sided": "Two-sided", "p_holm": "Holm"}
    headers = [
        Header(name, group)
        for group, statistic in (("Diebold-Mariano", "Statistic"), ("Wilcoxon", "W+/1000"))
        for name in (statistic, *measures.values())
    ]

    def cells(test: Record) -> list[Cell]:
        return [_cell(test), *(Cell(test[p], "{:.3f}") if test else Cell() for p in measures)]

    more = (
        " Wilcoxon stars on the right favour the model. Holm adjusts the two-sided p-value for "
        "all pairs of models under the same test, loss and horizon."
    )
    return _against_baseline(
        results, headers, lambda *key: cells(find("dm", *key)) + cells(find("wilcoxon", *key)), more
    )


def lag_sensitivity(results: Results) -> ReportTable:
    find = keyed(results.comparisons_by_lag, "lags", "metric", "horizon", "row", "column")
    lags = sorted(set(results.comparisons_by_lag["lags"]))
    headers = [Header(str(lag), "Lags") for lag in lags]
    return _against_baseline(results, headers, lambda *key: [_cell(find(n, *key)) for n in lags])


def frontier_tests(results: Results) -> ReportTable:
    frame, models = results.comparisons_by_era, lineup.ordered(results)
    find = keyed(frame, "metric", "column", "row", "horizon", "era")
    panels = []
    for (column, metric), rows in frame.groupby(["column", "metric"], sort=False):
        keys = list(dict.fromkeys(zip(rows["horizon"], rows["era"], strict=True)))
        known = models.at[column, "information"]
        relevant = (
            (models["information"] == known)
            | (models["family"] == "baseline")
            | (models.index == results.evaluation.baseline)
        )
        rivals = models[relevant & models.index.isin(rows["row"])]
        rivals = rivals.iloc[(rivals["information"] != known).argsort(kind="stable")]
        lines = {}
        for row, other in rivals["information"].items():
            label = row if other == known else f"{row} (unlike: {lineup.INFORMATION[other]})"
            lines[label] = [_cell(find(metric, column, row, *key)) for key in keys]
        title = f"{column} ({lineup.INFORMATION[known]}), {LOSSES[metric]}"
        headers = [Header(era, f"Horizon {horizon}") for horizon, era in keys]
        panels.append(Subtable(title, headers, lines, "Against"))
    note = (
        "Diebold-Mariano statistics by era of the test month. A negative number favours the "
        "panel's model. A rival marked unlike had other information, so that test is not a "
        f"like-for-like comparison. {_method(panels)}"
    )
    return table_of(panels, note, f"a frontier model and a rival {SAME_WINDOWS}")
