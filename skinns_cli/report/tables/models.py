"""Tables about the models and not their errors: Tables 1 and 6, bounds, arbitrage, verdicts."""

import math

import pandas as pd

from skinns_cli.evaluation import paper
from skinns_cli.evaluation.parameters import ALL_PARAMETERS, MOST_LISTED
from skinns_cli.evaluation.results import Results
from skinns_cli.report import lineup, variants, wording
from skinns_cli.report.table import Cell, Header, ReportTable, Subtable, table_of

BLOCKS = {
    "Benchmark NNs": (*paper.NETWORKS, *paper.TRANSFER),
    "(PSKR) SKINNs": (*paper.PARAMETRIC, "SKINN+SABR"),
    "(SPSKR) SKINNs": paper.SEMI_PARAMETRIC,
    "(NPSKR) SKINNs": (*paper.NON_PARAMETRIC, "SKINN+AE-MIX"),
}
ARBITRAGE_PANELS = (
    "Networks without constraints",
    "Networks constrained to be free of arbitrage",
    "Other models",
)
CONSTRAINTS = {"NN+Bnd": "Bnd", "NN+Shape": "Shape"}


def _given_parameters(results: Results, model: pd.Series) -> int:
    """A transfer model learns no parameters; it is fed those of its knowledge."""
    alike = results.models[results.models["knowledge"] == model["knowledge"]]
    return int(alike["parameters"].max())


def model_list(results: Results) -> ReportTable:
    """Table 1."""
    models = lineup.ordered(results)

    def row(name: str) -> list[Cell]:
        model = models.loc[name]
        if model["family"] == "benchmark" and not model["activation"]:
            return [Cell(math.nan)] * 3  # a user's rival, of whose insides we know nothing
        transfer = model["family"] == "transfer"
        total = _given_parameters(results, model) if transfer else model["parameters"]
        unknown = model["knowledge"] and not total and model["family"] != "frontier"
        cells = [
            model["knowledge"] or CONSTRAINTS.get(model["base"], "No"),
            math.nan if unknown else f"{0 if transfer else total:,} of {total:,}",
            model["activation"].title().replace("lu", "LU") or math.nan,
        ]
        return [Cell(cell) for cell in cells]

    blocks = {title: lineup.present(results, names) for title, names in BLOCKS.items()}
    blocks["Other models"] = [name for name in models.index if name not in paper.ALL_MODELS]
    columns = [Header(name) for name in ("Structured knowledge", "dim(φ) learnable", "Activation")]
    panels = [
        Subtable(title, columns, {n: row(n) for n in names}) for title, names in blocks.items()
    ]
    expected = [name for names in BLOCKS.values() for name in names]
    note = "As run; dim(φ) is counted from the stored fits." + wording.absent(results, expected)
    return table_of(panels, note, "a neural network")


def transfer_configurations(results: Results) -> ReportTable:
    """Table 6."""
    models = lineup.ordered(results)
    numbers = ["frozen_layers", "layers", "learning_rate", "steps"]
    rows = {}
    for name in lineup.transfer_models(results):
        frozen, layers, rate, steps = models.loc[name].reindex(numbers).astype(float)
        transfer = models.at[name, "family"] == "transfer"
        cells = [Cell(frozen, "{:.0f}"), Cell(layers - frozen, "{:.0f}"), Cell(rate, "{:g}")]
        cells += [Cell(steps, "{:.0f}"), Cell("X, φ" if transfer else "X")]
        rows[name] = [*cells, Cell("SKINN-learned" if transfer else math.nan)]
    names = ("Frozen layers", "Trainable layers", "Learning rate", "Steps", "Inputs", "φ")
    note = (
        "Training on each window's quotes, as run; a step stands for one of the paper's epochs. "
        "DSNN+HSV is trained on simulated prices alone." + wording.absent(results, paper.TRANSFER)
    )
    panel = Subtable("", [Header(name) for name in names], rows)
    return table_of([panel], note, "a transfer-learning model")


def parameter_movement(results: Results) -> ReportTable:
    summary = results.parameter_summary
    headings = {
        "lower": "Lower bound",
        "upper": "Upper bound",
        "start": "Start",
        "value": "Median value",
        "moved": "Median distance from start",
    }
    if has_converged := summary["converged_value"].notna().any():
        headings["converged_value"] = "Converged: median value"
        headings["converged_moved"] = "Converged: distance from start"
    rows = {
        f"{model}: {one['parameter']}": [
            *(Cell(one[name], "{:.3g}") for name in headings),
            Cell(100 * one["share_at_bound"], "{:.1f}"),
        ]
        for model in lineup.ordered(results).index
        for one in summary[summary["model"] == model].to_dict("records")
    }
    columns = [Header(name) for name in (*headings.values(), "At a bound, %")]
    note = (
        f"Over {wording.span(summary['windows'])} windows. A parameter that stays near its start, "
        "or at a bound, looks steady without having been estimated. Models with more than "
        f"{MOST_LISTED} parameters have one row, {ALL_PARAMETERS}."
    )
    note += wording.CONVERGED if has_converged else ""
    return table_of([Subtable("", columns, rows, "Parameter")], note, "a model with parameters")


def training(results: Results) -> ReportTable:
    """Each model's error in sample, and how its optimiser ended."""
    fits, models = results.training, lineup.ordered(results)
    judged = (fits["iterations"] > 0) & ~fits["fixed_steps"]
    fits = fits.assign(converged=fits["converged"].astype(float).where(judged))
    means = fits.groupby("model")[["rmse", "iterations", "converged"]].mean()
    rows = {
        name: [
            Cell(models.at[name, "recipe"] or math.nan),
            Cell(1e4 * means.at[name, "rmse"], "{:.1f}"),
            Cell(means.at[name, "iterations"] or math.nan, "{:.0f}"),
            Cell(100 * means.at[name, "converged"], "{:.1f}"),
        ]
        for name in models.index.intersection(means.index, sort=False)
    }
    headers = [Header(name) for name in ("Recipe", "RMSE, bp", "Iterations", "Converged, %")]
    note = (
        f"Means over {wording.span(fits['model'].value_counts())} windows. RMSE is the root mean "
        "squared pricing error on the training months, in basis points (bp) of spot. A model "
        "that takes a set number of steps has no test of convergence, and shows a dash."
    )
    # An error in sample is of a model's own training quotes, so only like ones share a panel.
    samples = models.loc[list(rows)].groupby("fitted_on", sort=False).groups
    panels = [
        Subtable(
            f"Fitted on {variants.fitted_on(filters)}" if any(samples) else "",
            headers,
            {name: rows[name] for name in names},
        )
        for filters, names in samples.items()
    ]
    note += " Errors in different panels are of different quotes." * (len(panels) > 1)
    return table_of(panels, note, "fits with stored errors in sample")


def arbitrage(results: Results) -> ReportTable:
    counts = results.arbitrage
    checks = list(counts["check"].unique())
    found = {(one.model, one.check): one for one in counts.itertuples()}
    rows = {}
    for model in lineup.ordered(results).index.intersection(counts["model"], sort=False):
        tested = [found.get((model, check)) for check in checks]
        points = [100 * one.share if one else math.nan for one in tested]
        windows = [100 * one.windows_violated / one.windows if one else math.nan for one in tested]
        rows[model] = [Cell(share, "{:.1f}") for share in points + windows]
    groups = ("Grid points in violation, %", "Windows with any, %")
    columns = [Header(check.capitalize(), group) for group in groups for check in checks]
    models = results.models.set_index("model").loc[list(rows)]
    kind = models["constrained"].astype(int).where(models["activation"] != "", 2)
    panels = [
        Subtable(title, columns, {name: rows[name] for name in kind.index[kind == number]})
        for number, title in enumerate(ARBITRAGE_PANELS)
    ]
    note = (
        "Each fitted surface is checked on a grid over its training range: the price's bounds, "
        "its slope and convexity in strike, and calendar spreads. Lower is better, within a "
        "panel: a constrained network owes its count to the constraints, and not to its theory. "
        f"{wording.span(counts['windows'])} windows."
    )
    return table_of(panels, note, "a model with a frozen price surface")


def scorecard(results: Results) -> ReportTable:
    widths = {"claim": 9, "published": 11, "ours": 15, "verdict": 4, "rule": 17}
    claims = enumerate(results.scorecard.to_dict("records"), start=1)
    rows = {str(number): [Cell(claim[name]) for name in widths] for number, claim in claims}
    columns = [Header(name.capitalize(), width=width) for name, width in widths.items()]
    note = (
        f"{len(results.windows)} windows. Only the paper's own models count: those of its eight "
        "main SKINNs that this study has."
    )
    return ReportTable([Subtable("", columns, rows, "")], note)
