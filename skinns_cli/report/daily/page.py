"""Which tables and figures a daily report has, and its page."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from skinns_cli.evaluation.daily import MAIN_METRIC
from skinns_cli.evaluation.results import DailyResults
from skinns_cli.report import wording
from skinns_cli.report.appendix import appendix
from skinns_cli.report.daily import figures, tables
from skinns_cli.report.daily.argument import argument
from skinns_cli.report.daily.findings import Findings
from skinns_cli.report.publish import Publisher
from skinns_cli.report.table import ReportTable
from skinns_cli.report.tables.optional import OPTIONAL_TABLES

TableEntry = tuple[str, Callable[[Findings], ReportTable]]
_EVERY_MODEL = partial(tables.every_model, metric=MAIN_METRIC)
TABLES: dict[str, TableEntry] = {
    "theory": ("The network, the theory and their combination", tables.theory),
    "errors": ("Every model's error", _EVERY_MODEL),
    "errors_by_delta": ("Errors by delta", partial(tables.by_bucket, dimension="delta")),
    "errors_by_maturity": ("Errors by maturity", partial(tables.by_bucket, dimension="maturity")),
    "inside": ("The share inside the spread", partial(tables.every_model, metric="inside")),
    "theory_by_half": ("Theory in each half of the sample", tables.theory_by_half),
    "errors_by_half": ("Every model's error in each half", partial(_EVERY_MODEL, by_half=True)),
    "price_errors": ("Errors in price", partial(tables.every_model, metric="rmse")),
}
_IF_ANY: dict[str, TableEntry] = {
    "other_theories": ("The other theories", tables.other_theories),
    "hedging_errors": ("Hedging errors", partial(tables.every_model, metric="mshe")),
}
FIGURES = {
    "holdouts": ("Errors in each hold-out", figures.errors),
    "learning_curves": ("Learning curves", figures.learning_curves),
    "error_profiles": ("Errors by delta and maturity", figures.error_profiles),
    "smiles": ("A typical day's smiles", figures.smiles),
}


def build_daily_report(results: DailyResults, folder: Path) -> Path:
    findings, days = Findings(results), results.eras.iloc[0]
    ends = dict.fromkeys(f"{days[end]:%Y-%m-%d}" for end in ("first_day", "last_day"))
    dates = f"{wording.counted(days['days'], 'day')} ({' to '.join(ends)})"
    publisher = Publisher(folder, results.simulated, wording.sample(results, dates))
    for name, (title, table) in (TABLES | _IF_ANY).items():
        publisher.table(name, title, partial(table, findings), is_expected=name in TABLES)
    for name, (title, optional) in OPTIONAL_TABLES.items():
        publisher.table(name, title, partial(optional, results), is_expected=False)
    for name, (title, figure) in FIGURES.items():
        publisher.figure(name, title, partial(figure, findings))
    return publisher.page(
        "daily.html",
        argument=argument(findings),
        model_count=len(findings.models),
        looks_ahead=any(case.horizon for case in findings.cases),
        **appendix(results),
    )
