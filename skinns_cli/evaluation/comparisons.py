"""Pairwise tests: over the whole sample, by era, and at other lags."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skinns_cli.evaluation.sample import LossMatrix, by_era, eras, stack
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.evaluation.significance import Outcome, diebold_mariano, holm, wilcoxon

TEST_COLUMNS = "metric horizon row column statistic p_value lags p_two_sided"


def _differences(losses: LossMatrix, rows: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    tested = losses.tested
    return tested[list(columns)] - tested[list(rows)].to_numpy()


def _frame(
    outcome: Outcome, losses: LossMatrix, rows: Sequence[str], columns: Sequence[str]
) -> pd.DataFrame:
    sides = [outcome.direction < 0, outcome.direction > 0]
    return pd.DataFrame(
        {
            **losses.labels,
            "row": rows,
            "column": columns,
            "statistic": outcome.statistic,
            "p_value": outcome.p_value,
            "lags": pd.array(outcome.lags, dtype="Int64"),
            "p_two_sided": outcome.p_two_sided,
            "favours": np.select(sides, ["column", "row"], ""),
            "windows": outcome.windows,
        }
    )


def _pairs(rows: Sequence[str], columns: Sequence[str]) -> tuple[list[str], list[str]]:
    pairs = [(row, column) for row in rows for column in columns if row != column]
    return [row for row, _ in pairs], [column for _, column in pairs]


def _with_information(tests: pd.DataFrame, models: pd.DataFrame) -> pd.DataFrame:
    known = models.set_index("model")["information"].to_dict()
    pairs = zip(tests["row"], tests["column"], strict=True)
    return tests.assign(same_information=[known[row] == known[column] for row, column in pairs])


def compare_all(
    matrices: Sequence[LossMatrix], models: pd.DataFrame, lags: int | None
) -> pd.DataFrame:
    """Both tests for every ordered pair. Holm's family is one test, metric and horizon."""
    parts = []
    for losses in matrices:
        names = list(losses.values.columns)
        rows, columns = _pairs(names, names)
        differences = _differences(losses, rows, columns).to_numpy(dtype=float)
        outcomes = {"dm": diebold_mariano(differences, lags), "wilcoxon": wilcoxon(differences)}
        for test, outcome in outcomes.items():
            adjusted = _holm_over_unordered_pairs(outcome.p_two_sided, len(names))
            parts.append(_frame(outcome, losses, rows, columns).assign(test=test, p_holm=adjusted))
    return _with_information(stack(parts, f"test {TEST_COLUMNS} p_holm favours windows"), models)


def _holm_over_unordered_pairs(p_values: np.ndarray, models: int) -> np.ndarray:
    """A against B and B against A are one hypothesis, and must count once."""
    off_diagonal = ~np.eye(models, dtype=bool)
    upper = np.triu(off_diagonal)
    square = np.zeros((models, models))
    square[off_diagonal] = p_values
    square[upper] = square.T[upper] = holm(square[upper])
    return square[off_diagonal]


def compare_at_lags(matrices: Sequence[LossMatrix], settings: EvaluationSettings) -> pd.DataFrame:
    """Each model against the baseline, at each alternative lag that the sample allows."""
    parts = []
    for losses in matrices:
        if settings.baseline not in losses.values:
            continue
        rows, columns = _pairs([settings.baseline], list(losses.values.columns))
        differences = _differences(losses, rows, columns).to_numpy(dtype=float)
        for lags in sorted(set(settings.alternative_lags)):
            tests = _frame(diebold_mariano(differences, lags), losses, rows, columns)
            parts.append(tests[tests["lags"] == lags])
    return stack(parts, f"{TEST_COLUMNS} favours windows")


def compare_by_era(
    matrices: Sequence[LossMatrix],
    models: pd.DataFrame,
    windows: pd.DataFrame,
    settings: EvaluationSettings,
) -> pd.DataFrame:
    """Each frontier model against every other model, era by era."""
    frontier = set(models.loc[models["family"] == "frontier", "model"])
    parts = []
    for losses in matrices:
        names = list(losses.values.columns)
        rows, columns = _pairs(names, [name for name in names if name in frontier])
        if not rows:
            continue
        era = eras(windows, losses.horizon, settings.era_starts)
        for label, differences in by_era(_differences(losses, rows, columns), era):
            outcome = diebold_mariano(differences.to_numpy(dtype=float), settings.lags)
            parts.append(_frame(outcome, losses, rows, columns).assign(era=label))
    return _with_information(stack(parts, f"era {TEST_COLUMNS} favours windows"), models)
