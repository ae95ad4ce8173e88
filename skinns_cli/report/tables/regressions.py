"""The VIX regressions: Tables 8-16 and 23, and equation 81 with current VIX as a control."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from skinns_cli.evaluation import paper
from skinns_cli.evaluation.results import Results
from skinns_cli.evaluation.sample import WHOLE_SAMPLE
from skinns_cli.report import lineup
from skinns_cli.report.table import STAR_RULE, Cell, Column, Panel, Row, Table, stars, table_of

COEFFICIENTS = {"slope": "β₁", "intercept": "β₀"}
GROUP_TITLES = {
    WHOLE_SAMPLE: "All",
    "low": "Low volatility",
    "medium": "Medium volatility",
    "high": "High volatility",
}
BENCHMARKS = (*paper.STRUCTURAL, "NN+Bnd")
ENOUGH = "on enough windows for a regression"

Fit = dict[str, dict[str, Any]]


class Fits:
    """Looks regressions up by the values of `keys`, and describes the ones that it has shown."""

    def __init__(self, frame: pd.DataFrame, *keys: str) -> None:
        self.fits: dict[tuple[object, ...], Fit] = {}
        for term in frame.to_dict("records"):
            self.fits.setdefault(tuple(term[key] for key in keys), {})[term["term"]] = term
        self.shown: list[dict[str, Any]] = []

    def find(self, *key: object) -> Fit:
        if fit := self.fits.get(key, {}):
            self.shown.append(fit["slope"])
        return fit

    def rows(self, keys: Sequence[tuple[object, ...]]) -> list[Row]:
        """The paper's block of coefficients, errors, size and fit, with a column per key."""
        labels = [
            label
            for name in COEFFICIENTS.values()
            for label in (name, f"{name} s.e.", f"{name} NW s.e.")
        ] + ["Obs", "Adj. R²"]
        columns = [_cells(fit) if (fit := self.find(*key)) else None for key in keys]
        return [
            Row(label, [column[line] if column else Cell() for column in columns])
            for line, label in enumerate(labels)
        ]

    def sample(self) -> str:
        windows, lags = (lineup.span(fit[key] for fit in self.shown) for key in ("windows", "lags"))
        return (
            f"{windows} windows; Newey-West (NW) errors use {lags} lags."
            f"{lineup.caution(fit['windows'] for fit in self.shown)} {STAR_RULE}, two-sided"
        )


def _digits(term: dict[str, Any]) -> str:
    size = max(abs(term["coefficient"]), term["std_error"])
    return "{:.6f}" if size < 1e-3 else "{:.4f}" if size < 100 else "{:.1f}"


def _cells(fit: Fit) -> list[Cell]:
    cells = []
    for term in (fit[name] for name in COEFFICIENTS):
        digits = _digits(term)
        cells += [
            Cell(term["coefficient"], digits, stars(term["p_value"])),
            Cell(term["std_error"], f"({digits})"),
            Cell(term["std_error_newey_west"], f"[{digits}]", stars(term["p_value_newey_west"])),
        ]
    slope = fit["slope"]
    return [*cells, Cell(slope["windows"], "{:.0f}"), Cell(slope["adjusted_r2"], "{:.4f}")]


def _errors_note(fits: Fits) -> str:
    return (
        f"{fits.sample()}: on a coefficient by its ordinary error, as in the paper, and on a "
        "bracket by that Newey-West error."
    )


def _gain_fits(results: Results, horizon: int) -> Fits:
    frame = results.regressions
    return Fits(frame[(frame["equation"] == 80) & (frame["horizon"] == horizon)], "group", "model")


def _gain_note(results: Results, fits: Fits, horizon: int, expected: Sequence[str]) -> str:
    lower, upper = results.evaluation.volatility_quantiles
    return (
        f"Equation 80 at horizon {horizon}: the model's RMSE less {results.evaluation.baseline}'s, "
        "as a share of spot, on the test month's average VIX/100. A negative β₁ means that the "
        f"model gains as volatility rises. Low and high volatility lie below the {lower:.0%} and "
        f"above the {upper:.0%} quantile of that average. {_errors_note(fits)}"
        + lineup.failures(results, [fit["model"] for fit in fits.shown])
        + lineup.absent(results, expected)
    )


def gains(results: Results, horizon: int, group: str) -> Table:
    """Tables 8-12."""
    fits, baseline = _gain_fits(results, horizon), results.evaluation.baseline
    pricing = set(results.models.loc[results.models["prices"], "model"]) - {baseline}
    blocks = {
        "Panel (A)": BENCHMARKS,
        "Panel (B)": paper.MAIN_SKINNS,
        "Panel (C): other models": lineup.appended(results),
    }
    panels = []
    for title, block in blocks.items():
        names = [name for name in block if name in pricing]
        rows = fits.rows([(group, name) for name in names])
        panels.append(Panel(title, [Column(name) for name in names], rows))
    note = _gain_note(results, fits, horizon, (*BENCHMARKS, *paper.MAIN_SKINNS))
    return table_of(panels, note, f"VIX, {baseline} and another model {ENOUGH}")


def appendix_gains(results: Results) -> Table:
    """Table 23."""
    fits, names = _gain_fits(results, 2), lineup.present(results, paper.APPENDIX_SKINNS)
    groups = list(GROUP_TITLES)
    panels = []
    for letter, pair in zip("AB", (groups[:2], groups[2:]), strict=True):
        keys = [(group, name) for group in pair for name in names]
        columns = [Column(name, GROUP_TITLES[group]) for group, name in keys]
        panels.append(Panel(f"Panel ({letter})", columns, fits.rows(keys)))
    needs = f"VIX, {results.evaluation.baseline} and SKINN+SABR or SKINN+AE-MIX {ENOUGH}"
    return table_of(panels, _gain_note(results, fits, 2, paper.APPENDIX_SKINNS), needs)


def _parameter_fits(results: Results) -> Fits:
    frame = results.regressions
    return Fits(frame[frame["equation"] != 80], "model", "parameter", "controlled")


def _parameter_names(paths: pd.DataFrame, model: str) -> list[str]:
    return list(paths.loc[paths["model"] == model, "parameter"].unique())


def _predictions(
    results: Results, paths: pd.DataFrame, models: Sequence[str], regressor: str, needs: str
) -> Table:
    fits, panels = _parameter_fits(results), []
    for model in models:
        names = _parameter_names(paths, model)
        rows = fits.rows([(model, name, False) for name in names])
        columns = [Column(name, symbol=lineup.symbol(name)) for name in names]
        panels.append(Panel(model, columns, rows, ""))
    note = (
        f"The next month's average VIX/100 on {regressor}. A positive β₁ means that a higher "
        f"value comes before higher volatility. {_errors_note(fits)} A dash is a parameter that "
        "never varies." + lineup.failures(results, models)
    )
    return table_of(panels, note, f"VIX and {needs} {ENOUGH}")


def calibrated_parameters(results: Results) -> Table:
    """Table 13."""
    models = lineup.ordered(results)
    names = list(models.index[models["family"] == "structural"])
    regressor = "one calibrated parameter at a time (equation 81)"
    return _predictions(results, results.parameter_paths, names, regressor, "a structural model")


def learned_parameters(results: Results, through_network: bool) -> Table:
    """Tables 14 and 16."""
    names = lineup.learners(results, through_network)
    regressor = "one learned parameter at a time (equation 81)"
    needs = "a SKINN with " + ("DSNN or AE" if through_network else "parametric") + " knowledge"
    return _predictions(results, results.parameter_paths, names, regressor, needs)


def tenor_variances(results: Results) -> Table:
    """Table 15."""
    names = list(results.variances["model"].unique())
    regressor = "the learned risk-neutral variance of one tenor at a time (equation 82)"
    return _predictions(results, results.variances, names, regressor, "SKINN+MOPA")


def with_current_vix(results: Results) -> Table:
    fits = _parameter_fits(results)
    paths = pd.concat([results.parameter_paths, results.variances])
    models = lineup.ordered(results)

    def coefficient(term: dict[str, Any]) -> Cell:
        return Cell(term["coefficient"], _digits(term), stars(term["p_value_newey_west"]))

    rows = []
    for model in models.index[models["family"].isin(["structural", "skinn"])]:
        for name in _parameter_names(paths, model):
            alone, both = fits.find(model, name, False), fits.find(model, name, True)
            if alone and both:
                cells = [coefficient(alone["slope"]), Cell(alone["slope"]["adjusted_r2"], "{:.3f}")]
                cells += [coefficient(both["slope"]), coefficient(both["current_vix"])]
                cells += [Cell(both["slope"]["adjusted_r2"], "{:.3f}")]
                rows.append(Row(f"{model}: {name}", cells))
    columns = [Column(name, "Alone") for name in ("β₁", "Adj. R²")]
    columns += [Column(name, "With current VIX") for name in ("β₁", "VIX", "Adj. R²")]
    note = (
        "Equations 81 and 82, then the same with the last VIX/100 of the training months added. "
        "A β₁ that loses its stars adds nothing detectable to what VIX already says. "
        f"{fits.sample()}, by those errors."
    )
    panel = Panel("", columns, rows, "Parameter")
    return table_of([panel], note, f"VIX and a model with parameters {ENOUGH}")
