"""The VIX regressions: Tables 8-16 and 23, and equation 81 with current VIX as a control."""

from collections.abc import Container, Iterable, Sequence
from itertools import product

import pandas as pd

from skinns_cli.evaluation import paper
from skinns_cli.evaluation.results import Results
from skinns_cli.evaluation.sample import WHOLE_SAMPLE
from skinns_cli.report import lineup, wording
from skinns_cli.report.lookup import Lookup, Row, keyed, shown
from skinns_cli.report.table import Cell, Header, ReportTable, Subtable, table_of

COEFFICIENTS = {"slope": "β₁", "intercept": "β₀"}
GROUP_TITLES = {
    WHOLE_SAMPLE: "All",
    "low": "Low volatility",
    "medium": "Medium volatility",
    "high": "High volatility",
}
BENCHMARKS = (*paper.STRUCTURAL, "NN+Bnd")
CONVERGED = ", converged"
ENOUGH = "on enough windows for a regression"
WHICH_ERROR = (
    " On a coefficient they follow its ordinary error, as in the paper, and on a bracket that "
    "Newey-West error."
)


def _cell(results: Results, term: Row, name: str, p_value: str = "", pattern: str = "") -> Cell:
    """The value `name` of a coefficient's record. A % in `pattern` stands for fitting digits."""
    if not term:
        return Cell()
    size = max(abs(term["coefficient"]), term["std_error"])
    digits = "{:.6f}" if size < 1e-3 else "{:.4f}" if size < 100 else "{:.1f}"
    mark = wording.stars_of(results, term, p_value) if p_value else ""
    return Cell(term[name], (pattern or "%").replace("%", digits), mark, source=term)


def _rows(results: Results, find: Lookup, keys: Sequence[tuple]) -> dict[str, list[Cell]]:
    """The paper's block of coefficients, errors, size and fit, with a column for each key."""
    lines = {}
    for term, name in COEFFICIENTS.items():
        lines[name] = term, "coefficient", "p_value", "%"
        lines[f"{name} s.e."] = term, "std_error", "", "(%)"
        lines[f"{name} NW s.e."] = term, "std_error_newey_west", "p_value_newey_west", "[%]"
    lines["Obs"] = "slope", "windows", "", "{:.0f}"
    lines["Adj. R²"] = "slope", "adjusted_r2", "", "{:.4f}"
    return {
        label: [_cell(results, find(*key, term), *how) for key in keys]
        for label, (term, *how) in lines.items()
    }


def _method(results: Results, panels: Sequence[Subtable]) -> str:
    windows, lags = ([term[key] for term in shown(panels)] for key in ("windows", "lags"))
    few = min(windows, default=wording.SMALL_SAMPLE) < wording.SMALL_SAMPLE
    return (
        f"{wording.span(windows)} windows; Newey-West (NW) errors use {wording.span(lags)} lags"
        f"{', and are too small on so few windows' * few}. "
        + wording.star_rule(results, two_sided=True)
    )


def _gain_terms(results: Results, horizon: int) -> Lookup:
    chosen = results.regressions.query("equation == 80 and horizon == @horizon")
    return keyed(chosen, "group", "model", "term")


def _gain_note(
    results: Results, panels: Sequence[Subtable], horizon: int, expected: Sequence[str]
) -> str:
    lower, upper = results.evaluation.volatility_quantiles
    return (
        f"Equation 80 at horizon {horizon}: the model's RMSE less {results.evaluation.baseline}'s, "
        "as a share of spot, on the test month's average VIX/100. A negative β₁ means that the "
        f"model gains as volatility rises. Low and high volatility lie below the {lower:.0%} and "
        f"above the {upper:.0%} quantile of that average. {_method(results, panels)}"
        + WHICH_ERROR
        + wording.failures(results, [term["model"] for term in shown(panels)])
        + wording.absent(results, expected)
    )


def gains(results: Results, horizon: int, group: str) -> ReportTable:
    """Tables 8-12."""
    find, baseline = _gain_terms(results, horizon), results.evaluation.baseline
    pricing = set(results.models.loc[results.models["prices"], "model"]) - {baseline}
    blocks = {
        "Panel (A)": BENCHMARKS,
        "Panel (B)": paper.MAIN_SKINNS,
        "Panel (C): other models": lineup.appended(results),
    }
    panels = []
    for title, block in blocks.items():
        names = [name for name in block if name in pricing]
        rows = _rows(results, find, [(group, name) for name in names])
        panels.append(Subtable(title, [Header(name) for name in names], rows))
    note = _gain_note(results, panels, horizon, (*BENCHMARKS, *paper.MAIN_SKINNS))
    return table_of(panels, note, f"VIX, {baseline} and another model {ENOUGH}")


def appendix_gains(results: Results) -> ReportTable:
    """Table 23."""
    find, names = _gain_terms(results, 2), lineup.present(results, paper.APPENDIX_SKINNS)
    panels = []
    for letter, groups in {"A": (WHOLE_SAMPLE, "low"), "B": ("medium", "high")}.items():
        keys = list(product(groups, names))
        headers = [Header(name, GROUP_TITLES[group]) for group, name in keys]
        panels.append(Subtable(f"Panel ({letter})", headers, _rows(results, find, keys)))
    needs = f"VIX, {results.evaluation.baseline} and SKINN+SABR or SKINN+AE-MIX {ENOUGH}"
    return table_of(panels, _gain_note(results, panels, 2, paper.APPENDIX_SKINNS), needs)


def _parameter_terms(results: Results) -> tuple[Lookup, dict[str, Sequence[str]]]:
    """The lookup of equations 81 and 82, and the names of each model's regressors.

    Converged estimates appear as a model of their own, whose name ends in CONVERGED.
    """
    converged = results.converged_regressions
    converged = converged.assign(model=converged["model"] + CONVERGED)
    chosen = pd.concat([results.regressions.query("equation != 80"), converged])
    paths = pd.concat([results.parameter_paths, results.variances])
    names = paths.groupby("model")["parameter"].unique().to_dict()
    names |= {name: names[name.removesuffix(CONVERGED)] for name in converged["model"].unique()}
    return keyed(chosen, "model", "parameter", "controlled", "term"), names


def _with_converged(models: Iterable[str], names: Container[str]) -> list[str]:
    return [name for model in models for name in (model, model + CONVERGED) if name in names]


def _converged_note(panels: Sequence[Subtable]) -> str:
    return wording.CONVERGED * any(term["model"].endswith(CONVERGED) for term in shown(panels))


def _predictions(
    results: Results, models: Sequence[str], regressor: str, needs: str
) -> ReportTable:
    find, names = _parameter_terms(results)
    panels = []
    for model in _with_converged(models, names):
        rows = _rows(results, find, [(model, name, False) for name in names[model]])
        headers = [Header(name, symbol=lineup.symbol(name)) for name in names[model]]
        panels.append(Subtable(model, headers, rows, ""))
    note = (
        f"The next month's average VIX/100 on {regressor}. A positive β₁ means that a higher "
        f"value comes before higher volatility. {_method(results, panels)}{WHICH_ERROR} "
        "A dash is a parameter that never varies."
        + _converged_note(panels)
        + wording.failures(results, models)
    )
    return table_of(panels, note, f"VIX and {needs} {ENOUGH}")


def calibrated_parameters(results: Results) -> ReportTable:
    """Table 13."""
    names = list(lineup.ordered(results).query("family == 'structural'").index)
    regressor = "one calibrated parameter at a time (equation 81)"
    return _predictions(results, names, regressor, "a structural model")


def learned_parameters(results: Results, through_network: bool) -> ReportTable:
    """Tables 14 and 16."""
    listed = set(results.parameter_paths["model"])
    names = [name for name in lineup.skinns(results, through_network) if name in listed]
    needs = lineup.KNOWLEDGE[through_network]
    return _predictions(results, names, "one learned parameter at a time (equation 81)", needs)


def tenor_variances(results: Results) -> ReportTable:
    """Table 15."""
    names = list(results.variances["model"].unique())
    regressor = "the learned risk-neutral variance of one tenor at a time (equation 82)"
    return _predictions(results, names, regressor, "SKINN+MOPA")


def with_current_vix(results: Results) -> ReportTable:
    find, names = _parameter_terms(results)
    models = lineup.ordered(results).query("family in ['structural', 'skinn']").index
    coefficient, fit = ("coefficient", "p_value_newey_west"), ("adjusted_r2", "", "{:.3f}")
    columns = {
        Header("β₁", "Alone"): (False, "slope", coefficient),
        Header("Adj. R²", "Alone"): (False, "slope", fit),
        Header("β₁", "With current VIX"): (True, "slope", coefficient),
        Header("VIX", "With current VIX"): (True, "current_vix", coefficient),
        Header("Adj. R²", "With current VIX"): (True, "slope", fit),
    }
    rows = {
        f"{model}: {name}": [
            _cell(results, find(model, name, *key), *how) for *key, how in columns.values()
        ]
        for model in _with_converged(models, names)
        for name in names[model]
        if find(model, name, True, "slope")
    }
    panels = [Subtable("", list(columns), rows, "Parameter")]
    note = (
        "Regressions of the next month's average VIX/100 on one parameter at a time, whose slope "
        "is β₁: alone, and with the last VIX/100 of the training months added. A β₁ that "
        "loses its stars adds nothing detectable to what VIX already says. "
        f"{_method(results, panels)} They follow those errors.{_converged_note(panels)}"
    )
    return table_of(panels, note, f"VIX and a model with parameters {ENOUGH}")
