"""Tables of mean errors: overall, by era, by bucket, and across a sweep of settings."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from skinns_cli.evaluation.results import Results
from skinns_cli.evaluation.sample import TESTED_METRICS, WHOLE_SAMPLE
from skinns_cli.report import lineup
from skinns_cli.report.lineup import UNITS
from skinns_cli.report.lookup import keyed
from skinns_cli.report.table import Cell, Header, ReportTable, Subtable, stars, table_of
from skinns_cli.report.tables.pairwise import ONE_SIDED
from skinns_cli.study.schedule import HORIZONS

UNITS_NOTE = (
    "Lower is better. RMSE is in basis points of spot, index points, or percentage points of "
    "implied volatility. HE is equation 77, in which errors cancel across options; MSHE is the "
    "mean squared one-day hedging error with spot at 100."
)
DAGGER = "\N{DAGGER}"
NEEDS = "a finished fit"


def _level(metric: str, value: float, mark: str = "") -> Cell:
    return Cell(value * UNITS[metric].scale, UNITS[metric].pattern, mark)


def _by_information(
    results: Results, title: str, columns: Sequence[Header], cells: Callable[[str], list[Cell]]
) -> list[Subtable]:
    """A panel per information set, without the models that have nothing to show."""
    panels = []
    for heading, names in lineup.information_sets(results).items():
        rows = {name: cells(name) for name in names if any(pd.notna(c.value) for c in cells(name))}
        panels.append(Subtable(". ".join(filter(None, [title, heading])), columns, rows))
    return panels


def _shared_note(results: Results, levels: pd.DataFrame) -> str:
    ranked = levels["rank"].notna()
    note = f"Means over the {lineup.span(levels.loc[ranked, 'windows'])} windows that all share."
    if not ranked.all():
        names = ", ".join(levels.loc[~ranked, "model"].unique())
        note += f" {DAGGER} On its own windows only, so not comparable: {names}."
    return note + lineup.failures(results, list(levels["model"]))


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
        return _level(one.metric, one.mean, DAGGER if pd.isna(one.rank) else "")

    levels = results.levels[results.levels["era"] == WHOLE_SAMPLE]
    panels = _by_metric(results, levels, {key: unit.name for key, unit in UNITS.items()}, cell)
    note = f"{UNITS_NOTE} h is the horizon. {_shared_note(results, levels)}"
    return table_of(panels, note, NEEDS)


def confidence_sets(results: Results) -> ReportTable:
    def cell(one: Any) -> Cell:
        return Cell(one.confidence_p, "{:.3f}", "*" if one.in_confidence_set else "")

    settings, levels = results.evaluation, results.levels.dropna(subset="confidence_p")
    groups = {metric: UNITS[metric].name.partition(",")[0] for metric in TESTED_METRICS}
    panels = _by_metric(results, levels, groups, cell)
    note = (
        f"P-values of the model confidence set; * marks a member of the {settings.confidence:.0%} "
        "set, which the data cannot tell from the best of its information set. Squared RMSE, "
        f"squared HE and MSHE on {lineup.span(levels['windows'])} shared windows; range statistic; "
        f"{settings.replications:,} stationary-bootstrap draws, with the square root of the "
        "windows as mean block length. h is the horizon."
    )
    return table_of(panels, note, f"{settings.verdict_windows} windows that the models share")


def _split(results: Results, frame: pd.DataFrame, part: str, value: str, by: str) -> list[Subtable]:
    """A panel per metric and information set, with a column per horizon and `part`."""
    panels = []
    for metric, rows in frame.groupby("metric", sort=False):
        found = rows.set_index(["model", "horizon", part])[value].to_dict()
        keys = list(dict.fromkeys(key[1:] for key in found))
        lines = {
            model: [_level(metric, found.get((model, *key), math.nan)) for key in keys]
            for model in results.models["model"]
        }
        columns = [Header(label, f"Horizon {horizon}") for horizon, label in keys]
        title = f"{UNITS[metric].name}, by {by}"
        panels += _by_information(results, title, columns, lines.__getitem__)
    return panels


def by_era(results: Results) -> ReportTable:
    levels = results.levels.dropna(subset="rank")
    sizes = levels.groupby("era", sort=False)["windows"].agg(lineup.span)
    counts = "; ".join(f"{era}: {size}" for era, size in sizes.items())
    note = f"{UNITS_NOTE} Means over the windows that all models share ({counts})."
    panels = _split(results, levels, "era", "mean", "test month") if len(sizes) > 1 else []
    return table_of(panels, note, "windows in more than one era (evaluation.era_starts)")


def by_bucket(results: Results, dimension: str) -> ReportTable:
    levels = results.bucket_levels[results.bucket_levels["dimension"] == dimension]
    group = "K/S" if dimension == "moneyness" else dimension
    note = (
        f"{UNITS_NOTE} Pooled over all quotes of the {lineup.span(levels['windows'])} windows "
        "that the models share, so busy months weigh more than in the means over windows."
    )
    return table_of(_split(results, levels, "bucket", "value", group), note, NEEDS)


def sensitivity(results: Results) -> ReportTable:
    sweep, baseline = results.sweep, results.evaluation.baseline
    used = results.settings.set_index("key")["choice"]
    find = keyed(sweep, "setting", "choice", "model", "metric", "horizon")
    runs = {
        (setting, choice): f"{setting} = {choice}" if setting else "As configured"
        for setting, choice in zip(sweep["setting"], sweep["choice"], strict=True)
    }
    swept = set(sweep.loc[sweep["setting"] != "", "model"])
    models = [name for name in lineup.ordered(results).index if name in swept]

    def panel(title: str, metric: str, names: Sequence[str], relative: bool) -> Subtable:
        def cell(setting: str, choice: str, model: str, horizon: int) -> Cell:
            if not (one := find(setting, choice, model, metric, horizon)):
                return Cell()
            if relative:
                return Cell(100 * one["change"], "{:+.1f}", stars(one["p_value"]))
            return _level(metric, one["mean"])

        keys = [(horizon, name) for horizon in HORIZONS for name in names]
        rows = {runs[run]: [cell(*run, name, h) for h, name in keys] for run in runs}
        return Subtable(title, [Header(name, f"Horizon {h}") for h, name in keys], rows, "Setting")

    rivals = [name for name in models if name != baseline]
    panels = [
        panel(UNITS["rmse"].name, "rmse", models, False),
        panel(f"RMSE against {baseline} under the same setting, %", "rmse", rivals, True),
        panel(UNITS["hedge_error"].name, "hedge_error", models, False),
        panel(UNITS["mshe"].name, "mshe", models, False),
    ]
    settings = [key for key in sweep["setting"].unique() if key in used]
    configured = "; ".join(f"{key} = {used[key]}" for key in settings)
    note = (
        f"Each row changes one setting. As configured: {configured or 'see the settings'}. Lower "
        f"is better, and a negative change favours the column over {baseline}. Means over the "
        f"{lineup.span(sweep['windows'])} windows that all runs share. Diebold-Mariano tests on "
        f"squared RMSE with {lineup.span(sweep['lags'].dropna())} lags: {ONE_SIDED}"
        + lineup.caution(sweep["windows"])
    )
    return table_of(panels, note, "a config with a sweep, such as sensitivity.yaml")
