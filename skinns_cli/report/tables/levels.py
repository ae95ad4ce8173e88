"""Tables of mean errors: overall, by era and by bucket; and their confidence sets."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from skinns_cli.evaluation.results import Results
from skinns_cli.evaluation.sample import LEVEL_AND_SHAPE, TESTED_METRICS, WHOLE_SAMPLE
from skinns_cli.report import lineup, variants, wording
from skinns_cli.report.lineup import UNITS
from skinns_cli.report.lookup import keyed
from skinns_cli.report.table import DAGGER, Cell, Header, ReportTable, Subtable, table_of
from skinns_cli.report.tables.cells import change_cell, level_cell
from skinns_cli.study.windows.split import HORIZONS

NEEDS = "a finished fit"


def _by_information(
    results: Results, title: str, columns: Sequence[Header], cells: Callable[[str], list[Cell]]
) -> list[Subtable]:
    """A panel per information set, without the models that have nothing to show."""
    panels = []
    for heading, names in lineup.information_sets(results).items():
        rows = {name: cells(name) for name in names if any(pd.notna(c.value) for c in cells(name))}
        panels.append(Subtable(". ".join(filter(None, [title, heading])), columns, rows))
    return panels


def _units(results: Results) -> str:
    return f"Lower is better. {wording.definitions(results, *UNITS)}"


def _shared_note(results: Results, levels: pd.DataFrame) -> str:
    ranked = levels["rank"].notna()
    note = (
        f"Means over the {wording.span(levels.loc[ranked, 'windows'])} test months that all share."
    )
    if not ranked.all():
        unranked = ", ".join(levels.loc[~ranked, "model"].unique())
        note += f" {DAGGER} On its own months only, so not comparable: {unranked}."
    names = list(levels["model"])
    return note + variants.described(results, names) + wording.failures(results, names)


def _by_metric(
    results: Results, levels: pd.DataFrame, groups: Mapping[str, str], cell: Callable[[Any], Cell]
) -> list[Subtable]:
    """Panels with a column for each horizon of each metric, which `groups` gives a heading."""
    found = {(one.model, one.metric, one.horizon): cell(one) for one in levels.itertuples()}
    keys = list(product(groups, HORIZONS))
    columns = [Header(f"h = {horizon}", groups[metric]) for metric, horizon in keys]
    return _by_information(
        results, "", columns, lambda name: [found.get((name, *key), Cell()) for key in keys]
    )


def error_levels(results: Results) -> ReportTable:
    def cell(one: Any) -> Cell:
        return level_cell(one.metric, one.mean, DAGGER if pd.isna(one.rank) else "")

    levels = results.levels[results.levels["era"] == WHOLE_SAMPLE]
    panels = _by_metric(results, levels, {key: unit.name for key, unit in UNITS.items()}, cell)
    note = f"{_units(results)} h is the horizon. {_shared_note(results, levels)}"
    return table_of(panels, note, NEEDS)


def level_and_shape(results: Results) -> ReportTable:
    frame, baseline = results.level_shape, results.evaluation.baseline
    find = keyed(frame, "model", "horizon", "metric")
    names = ("IV RMSE", "Level", "Shape", "Level's share, %", f"Shape against {baseline}, %")
    columns = [Header(name, f"Horizon {horizon}") for horizon in HORIZONS for name in names]

    def cells(model: str, horizon: int) -> list[Cell]:
        parts = [find(model, horizon, metric) for metric in LEVEL_AND_SHAPE]
        if not (shape := parts[-1]):
            return [Cell()] * len(names)
        errors = [level_cell("rmse_volatility", part["mean"]) for part in parts]
        return [*errors, Cell(100 * shape["level_share"], "{:.0f}"), change_cell(results, shape)]

    panels = _by_information(
        results, "", columns, lambda model: [cell for h in HORIZONS for cell in cells(model, h)]
    )
    note = (
        "Level is the part of the error that one shift of the model's volatilities a day would "
        "remove, and shape is the rest. In each month their squares add up to that of IV RMSE, "
        "and the share is of that square. A frozen surface cannot follow the level. "
        f"Means over {wording.span(frame['windows'])} test months. Stars "
        f"are of Diebold-Mariano tests on the squared shape: {wording.star_rule(results)} "
        + wording.definitions(results, "rmse_volatility")
    )
    return table_of(panels, note, "fits whose scores hold this split: fit them in a new folder")


def confidence_sets(results: Results) -> ReportTable:
    def cell(one: Any) -> Cell:
        return Cell(one.confidence_p, "{:.3f}", "*" if one.in_confidence_set else "")

    settings, levels = results.evaluation, results.levels.dropna(subset="confidence_p")
    groups = {metric: UNITS[metric].name.partition(",")[0] for metric in TESTED_METRICS}
    panels = _by_metric(results, levels, groups, cell)
    note = (
        "P-values of Hansen, Lunde and Nason's model confidence set; * marks a member of the "
        f"{settings.confidence:.0%} set, which the data cannot tell from the best model with the "
        "same information. The losses are squared RMSE, squared IV RMSE, squared HE and MSHE on "
        f"{wording.span(levels['windows'])} shared test months; range statistic; "
        f"{settings.replications:,} stationary-bootstrap draws, with the square root of the "
        "months as mean block length. h is the horizon. " + wording.definitions(results, *groups)
    )
    return table_of(panels, note, f"{settings.verdict_windows} windows that the models share")


def _split(results: Results, frame: pd.DataFrame, part: str, value: str, by: str) -> list[Subtable]:
    """A panel per metric and information set, with a column per horizon and `part`."""
    panels = []
    for metric, rows in frame.groupby("metric", sort=False):
        found = rows.set_index(["model", "horizon", part])[value].to_dict()
        keys = list(dict.fromkeys(key[1:] for key in found))
        lines = {
            model: [level_cell(metric, found.get((model, *key), math.nan)) for key in keys]
            for model in results.models["model"]
        }
        columns = [Header(label, f"Horizon {horizon}") for horizon, label in keys]
        title = f"{UNITS[metric].name}, by {by}"
        panels += _by_information(results, title, columns, lines.__getitem__)
    return panels


def by_era(results: Results) -> ReportTable:
    levels = results.levels.dropna(subset="rank")
    sizes = levels.groupby("era", sort=False)["windows"].agg(wording.span)
    counts = "; ".join(f"{era}: {size}" for era, size in sizes.items())
    note = f"{_units(results)} Means over the test months that all models share ({counts})."
    panels = _split(results, levels, "era", "mean", "test month") if len(sizes) > 1 else []
    return table_of(panels, note, "windows in more than one era (evaluation.era_starts)")


def by_bucket(results: Results, dimension: str) -> ReportTable:
    levels = results.bucket_levels[results.bucket_levels["dimension"] == dimension]
    group = "strike over spot" if dimension == "moneyness" else dimension
    note = (
        f"{_units(results)} Pooled over all quotes of the {wording.span(levels['windows'])} "
        "test months that the models share, so busy months weigh more than in monthly means."
    )
    return table_of(_split(results, levels, "bucket", "value", group), note, NEEDS)
