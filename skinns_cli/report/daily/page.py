"""Which tables and figures a daily report has, and its page."""

from functools import partial
from pathlib import Path

from skinns_cli.evaluation.daily import MAIN_METRIC
from skinns_cli.evaluation.results import DailyResults
from skinns_cli.report import wording
from skinns_cli.report.appendix import appendix
from skinns_cli.report.daily import figures, tables
from skinns_cli.report.daily.argument import argument
from skinns_cli.report.daily.findings import Findings
from skinns_cli.report.drawing import Drawing
from skinns_cli.report.publish import Entries, Publisher
from skinns_cli.report.table import ReportTable
from skinns_cli.report.tables.optional import OPTIONAL_TABLES

_EVERY_MODEL = partial(tables.every_model, metric=MAIN_METRIC)
TABLES: Entries[Findings, ReportTable] = {
    "theory": ("The network, the theory and their combination", tables.theory),
    "errors": ("Every model's error", _EVERY_MODEL),
    "errors_by_delta": ("Errors by delta", partial(tables.by_bucket, dimension="delta")),
    "errors_by_maturity": ("Errors by maturity", partial(tables.by_bucket, dimension="maturity")),
    "inside": ("The share inside the spread", partial(tables.every_model, metric="inside")),
    "theory_by_half": ("Theory in each half of the sample", tables.theory_by_half),
    "errors_by_half": ("Every model's error in each half", partial(_EVERY_MODEL, by_half=True)),
    "price_errors": ("Errors in price", partial(tables.every_model, metric="rmse")),
}
_IF_ANY: Entries[Findings, ReportTable] = {
    "other_theories": ("The other theories", tables.other_theories),
    "hedging_errors": ("Hedging errors", partial(tables.every_model, metric="mshe")),
}
FIGURES: Entries[Findings, Drawing] = {
    "holdouts": ("Errors in each hold-out", figures.errors),
    "learning_curves": ("Learning curves", figures.learning_curves),
    "error_profiles": ("Errors by delta and maturity", figures.error_profiles),
    "smiles": ("A typical day's smiles", figures.smiles),
}


def build_daily_report(results: DailyResults, folder: Path) -> Path:
    findings, days = Findings(results), results.eras.iloc[0]
    period = wording.period([days["first_day"], days["last_day"]])
    dates = f"{wording.counted(days['days'], 'day')} ({period})"
    publisher = Publisher(folder, results.simulated, wording.sample(results, dates))
    publisher.tables(TABLES, findings)
    publisher.tables(_IF_ANY, findings, is_expected=False)
    publisher.tables(OPTIONAL_TABLES, results, is_expected=False)
    publisher.figures(FIGURES, findings)
    return publisher.page(
        "daily.html",
        argument=argument(findings),
        model_count=len(findings.models),
        looks_ahead=any(case.horizon for case in findings.cases),
        **appendix(results),
    )
