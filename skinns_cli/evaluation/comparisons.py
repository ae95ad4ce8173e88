"""Pairwise tests: over the whole sample, by era, and at other lags."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import permutations, product

import numpy as np
import pandas as pd

from skinns_cli.evaluation.sample import LossMatrix, by_era, stack
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.evaluation.significance import Tests, diebold_mariano, holm, wilcoxon

TEST_COLUMNS = "metric horizon row column statistic p_value lags p_two_sided"
MORE_COLUMNS = "favours windows p_normal"
SUMMARY_COLUMNS = (
    "model metric horizon mean windows change statistic p_value lags p_two_sided favours"
)


def compare(
    losses: LossMatrix, pairs: Iterable[tuple[str, ...]], test: Callable[[np.ndarray], Tests]
) -> pd.DataFrame:
    """One `test` for each (row, column) of `pairs` that names two different models."""
    loss = dict(zip(losses.values, losses.tested.to_numpy().T, strict=True))
    pairs = [(row, column) for row, column in pairs if row != column]
    differences = np.reshape(
        [loss[b] - loss[a] for a, b in pairs], (len(pairs), len(losses.values))
    )
    names = {"row": [row for row, _ in pairs], "column": [column for _, column in pairs]}
    return pd.DataFrame(losses.labels | names | test(differences.T))


def _with_information(tests: pd.DataFrame, models: pd.DataFrame) -> pd.DataFrame:
    known = models.set_index("model")["information"]
    return tests.assign(same_information=tests["row"].map(known) == tests["column"].map(known))


def compare_all(
    matrices: Sequence[LossMatrix], models: pd.DataFrame, lags: int | None
) -> pd.DataFrame:
    """Both tests for every ordered pair. Holm's family is one test, metric and horizon."""
    methods: dict[str, Callable[[np.ndarray], Tests]]
    methods = {"dm": partial(diebold_mariano, lags=lags), "wilcoxon": wilcoxon}
    parts = []
    for losses, (name, test) in product(matrices, methods.items()):
        tests = compare(losses, permutations(losses.values.columns, 2), test)
        # A against B and B against A are one hypothesis, and must count once.
        pair = [frozenset(names) for names in zip(tests["row"], tests["column"], strict=True)]
        hypothesis = pd.factorize(pd.Series(pair))[0]
        adjusted = holm(tests["p_two_sided"].groupby(hypothesis).first())
        parts.append(tests.assign(test=name, p_holm=adjusted.to_numpy()[hypothesis]))
    return _with_information(stack(parts, f"test {TEST_COLUMNS} p_holm {MORE_COLUMNS}"), models)


def against_baseline(losses: LossMatrix, settings: EvaluationSettings) -> pd.DataFrame:
    """Each model's mean loss, with its change from the baseline's and the test of that."""
    means = losses.values.mean()
    pairs = product(means.index.intersection([settings.baseline]), means.index)
    tests = compare(losses, pairs, partial(diebold_mariano, lags=settings.lags))
    summary = {
        "model": means.index,
        "mean": means,
        "windows": len(losses.values),
        "change": means / means.get(settings.baseline, np.nan) - 1,
    }
    return tests.set_index("column").reindex(means.index).assign(**losses.labels, **summary)


def compare_at_lags(matrices: Sequence[LossMatrix], settings: EvaluationSettings) -> pd.DataFrame:
    """Each model against the baseline, at each alternative lag that the sample allows."""
    parts = []
    for losses, lags in product(matrices, sorted(set(settings.alternative_lags))):
        pairs = product(losses.values.columns.intersection([settings.baseline]), losses.values)
        tests = compare(losses, pairs, partial(diebold_mariano, lags=lags))
        parts.append(tests[tests["lags"] == lags])
    return stack(parts, f"{TEST_COLUMNS} {MORE_COLUMNS}")


def compare_by_era(
    matrices: Sequence[LossMatrix], models: pd.DataFrame, settings: EvaluationSettings
) -> pd.DataFrame:
    """Era by era: each model against the baseline, and each frontier model against every other."""
    frontier = set(models.loc[models["family"] == "frontier", "model"])
    parts = []
    for losses in matrices:
        pairs = [
            (row, column)
            for row, column in permutations(losses.values.columns, 2)
            if row == settings.baseline or column in frontier
        ]
        for era, part in by_era(losses):
            tests = compare(part, pairs, partial(diebold_mariano, lags=settings.lags))
            parts.append(tests.assign(era=era))
    return _with_information(stack(parts, f"era {TEST_COLUMNS} {MORE_COLUMNS}"), models)
