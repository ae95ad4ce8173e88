"""From the results folder to the report: which tables and figures there are, and the page."""

from functools import partial
from pathlib import Path

from skinns_cli.evaluation.results import DailyResults, Results, read_results
from skinns_cli.evaluation.sample import WHOLE_SAMPLE
from skinns_cli.report import wording
from skinns_cli.report.answer import answers
from skinns_cli.report.appendix import appendix
from skinns_cli.report.daily.page import build_daily_report
from skinns_cli.report.drawing import Drawing
from skinns_cli.report.figures import design, errors, parameters
from skinns_cli.report.publish import Entries, Entry, Publisher
from skinns_cli.report.table import ReportTable
from skinns_cli.report.tables import levels, models, pairwise, regressions, sweep
from skinns_cli.report.tables.optional import OPTIONAL_TABLES

SUBJECTS = {
    "rmse": "Pricing",
    "rmse_volatility": "Pricing in implied volatility",
    "hedge_error": "Hedging",
    "mshe": "Hedging by MSHE",
}


def _matrix(test: str, metric: str, horizon: int) -> Entry[Results, ReportTable]:
    tests = {"dm": "Diebold-Mariano", "wilcoxon": "Wilcoxon"}[test]
    build = partial(pairwise.main_matrix, test=test, metric=metric, horizon=horizon)
    return f"{SUBJECTS[metric]} at horizon {horizon}: {tests} tests", build


def _gains(horizon: int, group: str = WHOLE_SAMPLE) -> Entry[Results, ReportTable]:
    months = "" if group == WHOLE_SAMPLE else f", {group} volatility"
    build = partial(regressions.gains, horizon=horizon, group=group)
    return f"Pricing gains and VIX at horizon {horizon}{months}", build


PAPER_TABLES: Entries[Results, ReportTable] = {
    "table_01": ("The neural-network models", models.model_list),
    "table_02": _matrix("dm", "rmse", 1),
    "table_03": _matrix("dm", "rmse", 2),
    "table_04": _matrix("dm", "hedge_error", 1),
    "table_05": _matrix("dm", "hedge_error", 2),
    "table_06": ("Configurations of transfer learning", models.transfer_configurations),
    "table_07": ("SKINN+HSV against transfer learning", pairwise.transfer_matrix),
    "table_08": _gains(1),
    "table_09": _gains(2),
    "table_10": _gains(2, "low"),
    "table_11": _gains(2, "medium"),
    "table_12": _gains(2, "high"),
    "table_13": ("Calibrated parameters and next month's VIX", regressions.calibrated_parameters),
    "table_14": (
        "Learned parameters and next month's VIX",
        partial(regressions.learned_parameters, through_network=False),
    ),
    "table_15": ("MOPA's variances and next month's VIX", regressions.tenor_variances),
    "table_16": (
        "Parameters learned through DSNNs and autoencoders, and next month's VIX",
        partial(regressions.learned_parameters, through_network=True),
    ),
    "table_18": _matrix("wilcoxon", "rmse", 1),
    "table_19": _matrix("wilcoxon", "rmse", 2),
    "table_20": _matrix("wilcoxon", "hedge_error", 1),
    "table_21": _matrix("wilcoxon", "hedge_error", 2),
    "table_22": ("High-dimensional SKINNs: Diebold-Mariano tests", pairwise.appendix_matrix),
    "table_23": ("High-dimensional SKINNs: pricing gains and VIX", regressions.appendix_gains),
}
LEADING_TABLES: Entries[Results, ReportTable] = {
    "scorecard": ("The paper's claims in this study", models.scorecard),
    "error_levels": ("Mean out-of-sample errors", levels.error_levels),
    "level_and_shape": ("Level against shape", levels.level_and_shape),
    "robustness": ("Robustness of the pricing gain", sweep.robustness),
    "sensitivity": ("Sensitivity to the settings", sweep.sensitivity),
}
REFEREE_TABLES: Entries[Results, ReportTable] = {
    "frontier_tests": ("Frontier models against their rivals, by era", pairwise.frontier_tests),
    "confidence_sets": ("Model confidence sets", levels.confidence_sets),
    "errors_by_era": ("Errors by era", levels.by_era),
    "tests_by_era": ("Tests against the baseline, by era", pairwise.tests_by_era),
    "errors_by_moneyness": (
        "Errors by moneyness",
        partial(levels.by_bucket, dimension="moneyness"),
    ),
    "errors_by_maturity": ("Errors by maturity", partial(levels.by_bucket, dimension="maturity")),
    "volatility_horizon_1": _matrix("dm", "rmse_volatility", 1),
    "volatility_horizon_2": _matrix("dm", "rmse_volatility", 2),
    "mshe_horizon_1": _matrix("dm", "mshe", 1),
    "mshe_horizon_2": _matrix("dm", "mshe", 2),
    "p_values": ("One-sided, two-sided and Holm-adjusted p-values", pairwise.p_values),
    "lag_sensitivity": ("Sensitivity to the lag", pairwise.lag_sensitivity),
    "training": ("Errors in sample, and convergence", models.training),
    "arbitrage": ("Static-arbitrage violations", models.arbitrage),
    "parameter_movement": ("Parameters: bounds and distance moved", models.parameter_movement),
    "current_vix": ("Parameters and next month's VIX, given VIX", regressions.with_current_vix),
}
FIGURES: Entries[Results, Drawing] = {
    "errors_through_time": ("Pricing errors through time", errors.errors_through_time),
    "smiles": ("Fitted smiles against quotes", errors.smiles),
    "figure_06": ("Loss gradients of a PINN", partial(design.gradients, model="PINN")),
    "figure_07": ("Loss gradients of a SKINN", partial(design.gradients, model="SKINN")),
    "figure_08": ("The rolling schedule", design.schedule),
    "figure_09": ("Transfer learning and SKINN+HSV through time", errors.transfer_errors),
    "figure_10": ("MOPA's risk-neutral variances", parameters.variances),
    "figure_11": (
        "Learned and calibrated parameters",
        partial(parameters.paths, through_network=False),
    ),
    "figure_12": ("MOPA's risk-neutral probabilities", parameters.densities),
    "figure_13": ("Changes in the parameters between windows", parameters.stability),
    "figure_14": (
        "Parameters learned through DSNNs and autoencoders",
        partial(parameters.paths, through_network=True),
    ),
}


def build_report(results: Path, folder: Path) -> Path:
    """Writes the report to `folder` from the `results` folder alone, and returns its page."""
    study = read_results(results)
    if isinstance(study, DailyResults):
        return build_daily_report(study, folder)
    publisher = Publisher(folder, study.simulated, wording.caption(study))
    publisher.tables({**PAPER_TABLES, **LEADING_TABLES, **REFEREE_TABLES}, study)
    publisher.tables(OPTIONAL_TABLES, study, is_expected=False)
    publisher.figures(FIGURES, study)
    return publisher.page(
        "study.html",
        definitions=wording.definitions(study, "rmse", "rmse_volatility", "mshe"),
        model_count=len(study.models),
        window_count=len(study.windows),
        answers=answers(study),
        scorecard=study.scorecard.to_dict("records"),
        paper_tables=list(PAPER_TABLES),
        paper_figures=[name for name in FIGURES if name.startswith("figure_")],
        referee_tables=list(REFEREE_TABLES),
        **appendix(study),
    )
