"""Tables of pairwise tests: the paper's 2-5, 7 and 18-22, and robustness checks on them."""

from collections.abc import Callable, Sequence
from itertools import product

import pandas as pd

from skinns_cli.evaluation import paper
from skinns_cli.evaluation.results import Results
from skinns_cli.evaluation.sample import FEWEST_WINDOWS, TESTED_METRICS
from skinns_cli.models.information import INFORMATION
from skinns_cli.report import lineup, variants, wording
from skinns_cli.report.lookup import Row, keyed, shown
from skinns_cli.report.table import Cell, Header, ReportTable, Subtable, table_of
from skinns_cli.study.windows.split import HORIZONS

LOSSES = {
    "rmse": "squared RMSE",
    "rmse_volatility": "squared IV RMSE",
    "hedge_error": "squared HE",
    "mshe": "MSHE",
}
GROUPS = {
    **dict.fromkeys(paper.STRUCTURAL, "Structural models"),
    **dict.fromkeys(paper.NETWORKS, "Benchmark NNs"),
    **dict.fromkeys(paper.PARAMETRIC, "PSKR"),
    **dict.fromkeys(paper.SEMI_PARAMETRIC, "SPSKR"),
    **dict.fromkeys(paper.NON_PARAMETRIC, "NPSKR"),
}
BENCHMARKS = (*paper.STRUCTURAL, *paper.NETWORKS)
KINDS_OF_KNOWLEDGE = (
    " PSKR, SPSKR and NPSKR are SKINNs with parametric, semi-parametric and non-parametric "
    "structured knowledge."
)
UNLIKE = " A model marked unlike had other information, so that test is not like for like."
SAME_WINDOWS = f"whose losses differ on at least {FEWEST_WINDOWS} of the same windows"


def _cell(results: Results, test: Row) -> Cell:
    if pd.isna(test.get("statistic")):
        return Cell()
    details = {name: test[name] for name in ("p_two_sided", "p_holm") if name in test}
    mark = wording.stars_of(results, test)
    if test.get("test") != "wilcoxon":
        return Cell(test["statistic"], mark=mark, details=details, source=test)
    pattern = "{:.2f}" if test["windows"] > 150 else "{:.3f}"
    details["favours"] = test["favours"]
    return Cell(test["statistic"] / 1000, pattern, mark, test["favours"] == "row", details, test)


def _method(results: Results, panels: Sequence[Subtable]) -> str:
    tests = shown(panels)
    windows = wording.span(test["windows"] for test in tests)
    text = f"Each test uses the test months that both models have: {windows}."
    if lags := [test["lags"] for test in tests if pd.notna(test["lags"])]:
        text += f" Bartlett kernel with {wording.span(lags)} lags, and fixed-b p-values."
    metrics = [metric for metric in LOSSES if any(test["metric"] == metric for test in tests)]
    return f"{text} {wording.star_rule(results)} {wording.definitions(results, *metrics)}"


def _cells(results: Results, test: str, metric: str) -> Callable[..., Cell]:
    """A function from a horizon, a row model and a column model to the cell of their test."""
    chosen = results.comparisons.query("test == @test and metric == @metric")
    find = keyed(chosen, "horizon", "row", "column")
    return lambda *key: _cell(results, find(*key))


def _matrix(
    title: str, find: Callable[..., Cell], horizon: int, rows: Sequence[str], columns: Sequence[str]
) -> Subtable:
    """Where models are both rows and columns, only the upper triangle is filled."""

    def cell(row: str, column: str) -> Cell:
        below = row in columns and columns.index(row) > columns.index(column)
        return Cell() if below else find(horizon, row, column)

    grouped = all(name in GROUPS for name in columns)
    headers = [Header(name, GROUPS[name] if grouped else "") for name in columns]
    return Subtable(title, headers, {row: [cell(row, name) for name in columns] for row in rows})


def _note(
    results: Results, panels: Sequence[Subtable], test: str, losses: str, expected: Sequence[str]
) -> str:
    meaning = {
        "dm": f"Diebold-Mariano statistics on each test month's {losses}. A negative number "
        "favours the column model.",
        "wilcoxon": f"Wilcoxon W+/1000 on each test month's {losses}, column less row, with no "
        "lags. Stars on the right favour the column model and stars on the left the row model.",
    }
    models = [one[side] for one in shown(panels) for side in ("row", "column")]
    known = results.models.set_index("model")["information"][list(dict.fromkeys(models))]
    informed = [f"{name} ({INFORMATION[own]})" for name, own in known.items() if own != "training"]
    return (
        f"{meaning[test]} {_method(results, panels)} A dash is a pair shown elsewhere or a "
        "test that is undefined."
        + KINDS_OF_KNOWLEDGE * any("SKR" in h.group for panel in panels for h in panel.columns)
        + (f" Models with more information: {'; '.join(informed)}." if informed else "")
        + variants.described(results, models)
        + wording.failures(results, [*expected, *models])
        + wording.absent(results, expected)
    )


def main_matrix(results: Results, test: str, metric: str, horizon: int) -> ReportTable:
    """Tables 2-5 and 18-21, and their like for the losses that the paper does not test."""
    find = _cells(results, test, metric)
    benchmarks = lineup.present(results, BENCHMARKS)
    skinns = lineup.present(results, paper.MAIN_SKINNS)
    others = lineup.appended(results)
    panels = [
        _matrix("Panel (A)", find, horizon, benchmarks, benchmarks),
        _matrix("Panel (B)", find, horizon, benchmarks or skinns, skinns),
        _matrix("Panel (C): other models", find, horizon, [*benchmarks, *skinns, *others], others),
    ]
    losses = f"{LOSSES[metric]} at horizon {horizon}"
    expected = (*BENCHMARKS, *paper.MAIN_SKINNS) if metric in paper.METRICS else ()
    note = _note(results, panels, test, losses, expected)
    return table_of(panels, note, f"two of the main models {SAME_WINDOWS}")


def transfer_matrix(results: Results) -> ReportTable:
    """Table 7."""
    models, expected = lineup.transfer_models(results), (*paper.TRANSFER, paper.TRANSFER_RIVAL)
    panels = [_matrix("", _cells(results, "dm", "rmse"), 2, models, models)]
    note = _note(results, panels, "dm", "squared RMSE at horizon 2", expected)
    return table_of(panels, note, f"a transfer-learning model and SKINN+HSV {SAME_WINDOWS}")


def appendix_matrix(results: Results) -> ReportTable:
    """Table 22."""
    find = _cells(results, "dm", "rmse")
    keys = list(product(HORIZONS, lineup.present(results, paper.APPENDIX_SKINNS)))
    rows = {
        row: [find(horizon, row, name) for horizon, name in keys]
        for row in lineup.present(results, BENCHMARKS)
    }
    panels = [Subtable("", [Header(name, f"Horizon {horizon}") for horizon, name in keys], rows)]
    note = _note(results, panels, "dm", "squared RMSE", (*BENCHMARKS, *paper.APPENDIX_SKINNS))
    return table_of(panels, note, f"SKINN+SABR or SKINN+AE-MIX and a benchmark {SAME_WINDOWS}")


def _against_baseline(
    results: Results,
    headers: Callable[[int], Sequence[Header]],
    cells: Callable[..., list[Cell]],
    more: str = "",
    needs: str = "",
) -> ReportTable:
    """A panel for each loss and horizon, and a row of `cells` for each model but the baseline."""
    baseline, known = results.evaluation.baseline, lineup.ordered(results)["information"]
    labels = _labels(known.drop(baseline, errors="ignore"), known.get(baseline, "training"))
    panels = []
    for metric, horizon in product(TESTED_METRICS, HORIZONS):
        rows = {label: cells(metric, horizon, baseline, name) for name, label in labels.items()}
        rows = {label: row for label, row in rows.items() if any(cell.source for cell in row)}
        panels.append(Subtable(f"Horizon {horizon}, {LOSSES[metric]}", headers(horizon), rows))
    note = f"A negative Diebold-Mariano statistic favours the model over {baseline}. "
    note += _method(results, panels) + more + UNLIKE * (known.nunique() > 1)
    note += variants.described(results, labels)
    return table_of(panels, note, needs or f"{baseline} and another model {SAME_WINDOWS}")


def _labels(information: pd.Series, rival: str) -> dict[str, str]:
    """Row labels by model, which mark those whose information is not the `rival` set."""
    return {
        name: name if known == rival else f"{name} (unlike: {INFORMATION[known]})"
        for name, known in information.items()
    }


def p_values(results: Results) -> ReportTable:
    find = keyed(results.comparisons, "test", "metric", "horizon", "row", "column")
    measures = {"p_value": "One-sided", "p_two_sided": "Two-sided", "p_holm": "Holm"}
    headers = [
        Header(name, group)
        for group, statistic in (("Diebold-Mariano", "Statistic"), ("Wilcoxon", "W+/1000"))
        for name in (statistic, *measures.values())
    ]

    def cells(test: Row) -> list[Cell]:
        return [
            _cell(results, test),
            *(Cell(test[p], "{:.3f}") if test else Cell() for p in measures),
        ]

    more = (
        " Wilcoxon stars on the right favour the model. Holm adjusts the two-sided p-value for "
        "all pairs of models under the same test, loss and horizon."
    )

    def both(*key: object) -> list[Cell]:
        return cells(find("dm", *key)) + cells(find("wilcoxon", *key))

    return _against_baseline(results, lambda _: headers, both, more)


def lag_sensitivity(results: Results) -> ReportTable:
    find = keyed(results.comparisons_by_lag, "lags", "metric", "horizon", "row", "column")
    lags = sorted(set(results.comparisons_by_lag["lags"]))
    headers = [Header(f"{lag:g}", "Lags") for lag in lags]
    return _against_baseline(
        results, lambda _: headers, lambda *key: [_cell(results, find(lag, *key)) for lag in lags]
    )


def tests_by_era(results: Results) -> ReportTable:
    frame = results.comparisons_by_era
    frame = frame if frame["era"].nunique() > 1 else frame.head(0)
    find = keyed(frame, "era", "metric", "horizon", "row", "column")
    eras = {horizon: frame.loc[frame["horizon"] == horizon, "era"].unique() for horizon in HORIZONS}
    return _against_baseline(
        results,
        lambda horizon: [Header(era, "Test months") for era in eras[horizon]],
        lambda *key: [_cell(results, find(era, *key)) for era in eras[key[1]]],
        needs=f"{results.evaluation.baseline} and another model in more than one era "
        "(evaluation.era_starts)",
    )


def frontier_tests(results: Results) -> ReportTable:
    frame, models = results.comparisons_by_era, lineup.ordered(results)
    frame = frame[frame["column"].map(models["family"]) == "frontier"]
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
        lines = {
            label: [_cell(results, find(metric, column, row, *key)) for key in keys]
            for row, label in _labels(rivals["information"], known).items()
        }
        title = f"{column} ({INFORMATION[known]}), {LOSSES[metric]}"
        headers = [Header(era, f"Horizon {horizon}") for horizon, era in keys]
        panels.append(Subtable(title, headers, lines, "Against"))
    note = (
        "Diebold-Mariano statistics by era of the test month. A negative number favours the "
        f"panel's model.{UNLIKE} {_method(results, panels)}"
    )
    return table_of(panels, note, f"a frontier model and a rival {SAME_WINDOWS}")
