"""Tables of pairwise tests: the paper's 2-5, 7 and 18-22, and the referee's checks on them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from skinns_cli.evaluation import paper
from skinns_cli.evaluation.results import Results
from skinns_cli.evaluation.sample import TESTED_METRICS
from skinns_cli.evaluation.significance import FEWEST_WINDOWS
from skinns_cli.report import lineup
from skinns_cli.report.table import STAR_RULE, Cell, Column, Panel, Row, Table, stars, table_of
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


class Tests:
    """Looks tests up by the values of `keys`, and describes the ones that it has shown."""

    def __init__(self, frame: pd.DataFrame, *keys: str) -> None:
        defined = frame.dropna(subset="statistic").to_dict("records")
        self.tests = {tuple(test[key] for key in keys): test for test in defined}
        self.shown: list[dict[str, Any]] = []

    def find(self, *key: object) -> dict[str, Any]:
        if test := self.tests.get(key, {}):
            self.shown.append(test)
        return test

    def cell(self, *key: object) -> Cell:
        if not (test := self.find(*key)):
            return Cell()
        details: dict[str, Any] = {
            name: value for name, value in test.items() if name in ("p_two_sided", "p_holm")
        }
        mark = stars(test["p_value"])
        if test.get("test") != "wilcoxon":
            return Cell(test["statistic"], mark=mark, details=details)
        pattern = "{:.2f}" if test["windows"] > 150 else "{:.3f}"
        on_left = test["favours"] == "row"
        details["favours"] = test["favours"]
        return Cell(test["statistic"] / 1000, pattern, mark, on_left, details)

    def sample(self) -> str:
        windows = [test["windows"] for test in self.shown]
        lags = [test["lags"] for test in self.shown if pd.notna(test["lags"])]
        text = f"Each test uses the windows that both models have: {lineup.span(windows)}."
        if lags:
            text += f" Bartlett kernel, {lineup.span(lags)} lags.{lineup.caution(windows)}"
        return text


def _selected(results: Results, test: str, metric: str) -> Tests:
    frame = results.comparisons
    frame = frame[(frame["test"] == test) & (frame["metric"] == metric)]
    return Tests(frame, "horizon", "row", "column")


def _matrix(
    title: str, tests: Tests, horizon: int, rows: Sequence[str], columns: Sequence[str]
) -> Panel:
    """Where models are both rows and columns, only the upper triangle is filled."""

    def cell(row: str, column: str) -> Cell:
        below = row in columns and columns.index(row) > columns.index(column)
        return Cell() if below else tests.cell(horizon, row, column)

    grouped = all(name in GROUPS for name in columns)
    return Panel(
        title,
        [Column(name, GROUPS[name] if grouped else "") for name in columns],
        [Row(row, [cell(row, column) for column in columns]) for row in rows],
    )


def _note(results: Results, tests: Tests, test: str, losses: str, expected: Sequence[str]) -> str:
    if test == "dm":
        meaning = (
            f"Diebold-Mariano statistics on {losses}. A negative number favours the column model."
        )
    else:
        meaning = (
            f"Wilcoxon W+/1000 on {losses}, column less row, with no lags. Stars on the right "
            "favour the column model and stars on the left the row model."
        )
    shown = [one[side] for one in tests.shown for side in ("row", "column")]
    return (
        f"{meaning} {tests.sample()} {ONE_SIDED} The CSV file has those and Holm's. A dash is "
        "a pair shown elsewhere or a test that is undefined."
        + lineup.failures(results, [*expected, *shown])
        + lineup.absent(results, expected)
    )


def main_matrix(results: Results, test: str, metric: str, horizon: int) -> Table:
    """Tables 2-5 and 18-21."""
    tests = _selected(results, test, metric)
    benchmarks = lineup.present(results, BENCHMARKS)
    skinns = lineup.present(results, paper.MAIN_SKINNS)
    others = lineup.appended(results)
    panels = [
        _matrix("Panel (A)", tests, horizon, benchmarks, benchmarks),
        _matrix("Panel (B)", tests, horizon, benchmarks or skinns, skinns),
        _matrix("Panel (C): other models", tests, horizon, [*benchmarks, *skinns, *others], others),
    ]
    losses = f"each window's {LOSSES[metric]} at horizon {horizon}"
    note = _note(results, tests, test, losses, (*BENCHMARKS, *paper.MAIN_SKINNS))
    return table_of(panels, note, f"two of the main models {SAME_WINDOWS}")


def transfer_models(results: Results) -> list[str]:
    models = lineup.ordered(results)
    transfer = list(models.index[models["family"] == "transfer"])
    return transfer and [*transfer, *lineup.present(results, [paper.TRANSFER_RIVAL])]


def transfer_matrix(results: Results) -> Table:
    """Table 7."""
    tests, models = _selected(results, "dm", "rmse"), transfer_models(results)
    panel = _matrix("", tests, 2, models, models)
    losses = "each window's squared RMSE at horizon 2"
    note = _note(results, tests, "dm", losses, (*paper.TRANSFER, paper.TRANSFER_RIVAL))
    return table_of([panel], note, f"a transfer-learning model and SKINN+HSV {SAME_WINDOWS}")


def appendix_matrix(results: Results) -> Table:
    """Table 22."""
    tests = _selected(results, "dm", "rmse")
    keys = [(h, name) for h in HORIZONS for name in lineup.present(results, paper.APPENDIX_SKINNS)]
    rows = [
        Row(row, [tests.cell(horizon, row, name) for horizon, name in keys])
        for row in lineup.present(results, BENCHMARKS)
    ]
    panel = Panel("", [Column(name, f"Horizon {horizon}") for horizon, name in keys], rows)
    expected = (*BENCHMARKS, *paper.APPENDIX_SKINNS)
    note = _note(results, tests, "dm", "each window's squared RMSE", expected)
    return table_of([panel], note, f"SKINN+SABR or SKINN+AE-MIX and a benchmark {SAME_WINDOWS}")


def _peers_of_baseline(results: Results) -> list[str]:
    baseline = results.evaluation.baseline
    sets = lineup.information_sets(results).values()
    return [name for names in sets if baseline in names for name in names if name != baseline]


def p_values(results: Results) -> Table:
    baseline = results.evaluation.baseline
    against = results.comparisons[results.comparisons["row"] == baseline]
    tests = Tests(against, "test", "metric", "horizon", "column")
    measures = {"p_value": "One-sided", "p_two_sided": "Two-sided", "p_holm": "Holm"}
    columns = [
        Column(name, group)
        for group, statistic in (("Diebold-Mariano", "Statistic"), ("Wilcoxon", "W+/1000"))
        for name in (statistic, *measures.values())
    ]

    def cells(*key: object) -> list[Cell]:
        test = tests.find(*key)
        return [tests.cell(*key), *(Cell(test[p], "{:.3f}") if test else Cell() for p in measures)]

    panels = [
        Panel(
            f"Horizon {horizon}, {LOSSES[metric]}",
            columns,
            [
                Row(
                    name,
                    [c for test in ("dm", "wilcoxon") for c in cells(test, metric, horizon, name)],
                )
                for name in _peers_of_baseline(results)
            ],
        )
        for metric in TESTED_METRICS
        for horizon in HORIZONS
    ]
    note = (
        f"A negative statistic, or Wilcoxon stars on the right, favours the model over {baseline}. "
        f"{tests.sample()} {ONE_SIDED} Holm adjusts the two-sided p-value for all pairs of "
        "models under the same test, loss and horizon."
    )
    return table_of(panels, note, f"{baseline} and another model {SAME_WINDOWS}")


def lag_sensitivity(results: Results) -> Table:
    baseline, frame = results.evaluation.baseline, results.comparisons_by_lag
    tests = Tests(frame, "metric", "horizon", "column", "lags")
    lags = sorted(set(frame["lags"]))
    panels = [
        Panel(
            f"Horizon {horizon}, {LOSSES[metric]}",
            [Column(str(lag), "Lags") for lag in lags],
            [
                Row(name, [tests.cell(metric, horizon, name, lag) for lag in lags])
                for name in _peers_of_baseline(results)
            ],
        )
        for metric in TESTED_METRICS
        for horizon in HORIZONS
    ]
    note = (
        f"Diebold-Mariano statistics. A negative number favours the model over {baseline}. "
        f"{tests.sample()} {ONE_SIDED}"
    )
    return table_of(panels, note, f"{baseline} and another model {SAME_WINDOWS}")


def frontier_tests(results: Results) -> Table:
    frame, models = results.comparisons_by_era, lineup.ordered(results)
    tests = Tests(frame, "metric", "column", "row", "horizon", "era")
    panels = []
    for (column, metric), rows in frame.groupby(["column", "metric"], sort=False):
        keys = list(dict.fromkeys(zip(rows["horizon"], rows["era"], strict=True)))
        known = models.at[column, "information"]
        telling = (
            (models["information"] == known)
            | (models["family"] == "baseline")
            | (models.index == results.evaluation.baseline)
        )
        rivals = models[telling & models.index.isin(rows["row"])]
        rivals = rivals.iloc[(rivals["information"] != known).argsort(kind="stable")]
        lines = [
            Row(
                row if other == known else f"{row} (unlike: {lineup.INFORMATION[other]})",
                [tests.cell(metric, column, row, *key) for key in keys],
            )
            for row, other in rivals["information"].items()
        ]
        title = f"{column} ({lineup.INFORMATION[known]}), {LOSSES[metric]}"
        columns = [Column(era, f"Horizon {horizon}") for horizon, era in keys]
        panels.append(Panel(title, columns, lines, "Against"))
    note = (
        "Diebold-Mariano statistics by era of the test month. A negative number favours the "
        "panel's model. A rival marked unlike had other information, so that test is not a "
        f"like-for-like comparison. {tests.sample()} {ONE_SIDED}"
    )
    return table_of(panels, note, f"a frontier model and a rival {SAME_WINDOWS}")
