"""Tables of either design that only some configs call for: variants, and several underlyings."""

import json
import math

from skinns_cli.evaluation.results import BaseResults
from skinns_cli.evaluation.underlyings import POOLED
from skinns_cli.report import lineup, variants, wording
from skinns_cli.report.lineup import UNITS
from skinns_cli.report.lookup import keyed
from skinns_cli.report.publish import Entries
from skinns_cli.report.table import Cell, Header, ReportTable, Subtable, table_of
from skinns_cli.report.tables.cells import change_cell, level_cell


def variant_list(results: BaseResults) -> ReportTable:
    meanings = dict(results.settings[["key", "description"]].to_numpy())
    rows = {
        model["model"]: [
            Cell(f"{variants.in_words(model)}."),
            Cell(" ".join(f"{key}: {meanings.get(key, '')}" for key in json.loads(changes))),
        ]
        for model in lineup.ordered(results).to_dict("records")
        if (changes := model["changes"])
    }
    columns = [Header("What it is", width=20), Header("The settings that it changes", width=24)]
    note = "All are scored on the same quotes, whichever they were fitted on."
    return table_of([Subtable("", columns, rows, "Variant")], note, "a variant")


def underlyings(results: BaseResults) -> ReportTable:
    frame, baseline = results.underlyings, results.evaluation.baseline
    models = list(lineup.ordered(results).index.intersection(frame["model"], sort=False))
    rivals = [model for model in models if model != baseline and baseline in models]
    panels = []
    for (metric, horizon), found in frame.groupby(["metric", "horizon"]):
        find, levels, changes = keyed(found, "underlying", "model"), {}, {}
        for name, windows in found.groupby("underlying")["windows"].max().items():
            label = "All, pooled" if name == POOLED else name
            means = [level_cell(metric, find(name, m).get("mean", math.nan)) for m in models]
            levels[label] = [Cell(windows, "{:.0f}"), *means]
            changes[label] = [change_cell(results, find(name, model)) for model in rivals]
        title = f"{UNITS[metric].name}, horizon {horizon}"
        panels += [
            Subtable(title, list(map(Header, ["Windows", *models])), levels, "Underlying"),
            Subtable(f"{title}: change from {baseline}, %", list(map(Header, rivals)), changes, ""),
        ]
    note = (
        "Each underlying is fitted apart, and counts on its own windows. The pooled row takes each "
        "date's mean over the underlyings first, so its tests allow for shocks that they share. "
        f"A negative change favours the model; {wording.star_rule(results)} RMSE is the root mean "
        "squared error in price, in basis points (bp) of spot, and IV RMSE that in implied "
        "volatility."
    )
    sample = f"{frame['underlying'].nunique() - 1} underlyings, each on its own dates"
    return table_of(panels, note, "a sweep of data.secid", sample)


OPTIONAL_TABLES: Entries[BaseResults, ReportTable] = {
    "underlyings": ("Errors on each underlying, and on all", underlyings),
    "variants": ("The variants", variant_list),
}
