"""Tables of a sweep: whether a gain survives each variation, and the errors behind that."""

from collections.abc import Sequence
from itertools import product

import pandas as pd

from skinns_cli.evaluation.results import Results
from skinns_cli.report import lineup, wording
from skinns_cli.report.lineup import UNITS
from skinns_cli.report.lookup import Row, keyed
from skinns_cli.report.table import DAGGER, Cell, Header, ReportTable, Subtable, table_of
from skinns_cli.report.tables.cells import change_cell, level_cell
from skinns_cli.study.windows.split import HORIZONS

NEEDS = "a config with a sweep, such as robustness.yaml"
KEYS = ("setting", "choice", "model", "metric", "horizon")


def _runs(results: Results) -> dict[tuple[str, str], str]:
    """Row labels by setting and choice."""
    runs = results.sweep.groupby(["setting", "choice"], sort=False)["shared_months"].all()
    labels: dict[tuple[str, str], str] = {}
    for run, is_shared in runs.items():
        label = wording.variation(*run) + DAGGER * (not is_shared)
        labels[run] = f"{label} ({run[0]})" if label in labels.values() else label
    return labels


def _models(results: Results) -> pd.DataFrame:
    models = lineup.ordered(results)
    return models[models.index.isin(results.sweep.loc[results.sweep["setting"] != "", "model"])]


def _table(
    results: Results, panels: list[Subtable], metrics: Sequence[str], more: str, needs: str
) -> ReportTable:
    sweep, configured = results.sweep, dict(results.settings[["key", "choice"]].to_numpy())
    configured["data.side"] = results.panel["side"]  # the setting may be unset
    changed = [key for key in sweep["setting"].unique() if key in configured]
    usual = "; ".join(wording.variation(key, configured[key]).lower() for key in changed)
    sentences = [f"Each row makes one change to the configured study{usual and f' ({usual})'}."]
    if len(common := sweep[sweep["shared_months"]]):
        months = wording.span(common["windows"])
        sentences.append(f"All rows are means over the same test months: {months} at each horizon.")
    if len(common) < len(sweep):
        sentences.append(f"{DAGGER} On its own test months, as it has none of the others'.")
    sentences.append(
        f"A negative change favours the model over {results.evaluation.baseline}, fitted and "
        "scored in the same way."
    )
    if len(lags := sweep.loc[sweep["statistic"].notna(), "lags"]):
        sentences.append(
            f"Diebold-Mariano tests on squared errors, with {wording.span(lags)} Bartlett lags and "
            f"fixed-b p-values: {wording.star_rule(results)}"
        )
    note = " ".join([*sentences, wording.definitions(results, *metrics), more])
    sample = wording.caption(results, pd.concat([sweep["first_month"], sweep["last_month"]]))
    return table_of(panels, note, needs, f"{sample}, except as a row says")


def survives(results: Results, runs: Sequence[Row]) -> str:
    """The verdict on one model's pricing gain in one run, from its row at each horizon."""
    settings = results.evaluation
    if not all(runs) or any(pd.isna(run["change"]) for run in runs):
        return "not tested"
    lower = [run["change"] < 0 for run in runs]
    if not all(lower):
        return "at one horizon" if any(lower) else "no"
    if min(run["windows"] for run in runs) < settings.verdict_windows:
        return "too few months"
    p_values = [run[wording.starred(results)] for run in runs if run["favours"] == "column"]
    return "yes" if min(p_values, default=1) < settings.significance else "not significant"


def robustness(results: Results) -> ReportTable:
    """A panel for each SKINN, with its change in error from the baseline under each variation."""
    find, settings, models = keyed(results.sweep, *KEYS), results.evaluation, _models(results)
    rivals = models[models["prices"] & (models.index != settings.baseline)]
    skinns = rivals[rivals["base"].str.startswith("SKINN")]
    metrics = {"rmse": "Change in RMSE, %", "rmse_volatility": "Change in IV RMSE, %"}
    groups = [f"{settings.baseline}'s RMSE, bp", *metrics.values()]
    headers = [Header(f"h = {horizon}", group) for group, horizon in product(groups, HORIZONS)]

    def row(run: tuple[str, str], model: str) -> list[Cell]:
        levels = [find(*run, settings.baseline, "rmse", horizon) for horizon in HORIZONS]
        changes = [find(*run, model, *key) for key in product(metrics, HORIZONS)]
        return [
            *(level_cell("rmse", level["mean"]) if level else Cell() for level in levels),
            *(change_cell(results, change) for change in changes),
            Cell(survives(results, changes[: len(HORIZONS)])),
        ]

    panels = [
        Subtable(
            f"{model} against {settings.baseline}",
            [*headers, Header("Gain survives?")],
            {label: row(run, model) for run, label in _runs(results).items()},
            "Variation",
        )
        for model in (skinns if len(skinns) else rivals).index
        if settings.baseline in models.index
    ]
    note = (
        "h is the horizon. The gain survives (yes) if RMSE is lower at "
        f"both horizons and significantly so, at {100 * settings.significance:g}%, at one or both. "
        "Otherwise it is lower at both but not significant, lower at one horizon, or at neither "
        f"(no). A verdict on significance needs {settings.verdict_windows} months."
    )
    needs = f"{NEEDS}, and {settings.baseline} with a rival"
    return _table(results, panels, list(metrics), note, needs)


def sensitivity(results: Results) -> ReportTable:
    """Every model's mean errors in each run of the sweep."""
    find, baseline = keyed(results.sweep, *KEYS), results.evaluation.baseline
    models = list(_models(results).index)

    def panel(title: str, metric: str, names: Sequence[str], relative: bool = False) -> Subtable:
        def cell(found: Row) -> Cell:
            if relative or not found:
                return change_cell(results, found)
            return level_cell(metric, found["mean"])

        keys = list(product(HORIZONS, names))
        rows = {
            label: [cell(find(*run, name, metric, horizon)) for horizon, name in keys]
            for run, label in _runs(results).items()
        }
        return Subtable(
            title, [Header(name, f"Horizon {h}") for h, name in keys], rows, "Variation"
        )

    rivals = [name for name in models if name != baseline]
    others = ("rmse_volatility", "hedge_error", "mshe")
    panels = [
        panel(UNITS["rmse"].name, "rmse", models),
        panel(f"Change in RMSE from {baseline}, %", "rmse", rivals, relative=True),
        *(panel(UNITS[metric].name, metric, models) for metric in others),
    ]
    note = "Lower is better. A row that changes the sample's options is scored on those options."
    return _table(results, panels, ["rmse", *others], note, NEEDS)
