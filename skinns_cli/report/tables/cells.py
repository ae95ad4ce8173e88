"""The cells that several tables share: a mean error, and its change from the baseline's."""

from skinns_cli.evaluation.results import BaseResults
from skinns_cli.report import wording
from skinns_cli.report.lineup import UNITS
from skinns_cli.report.lookup import Row
from skinns_cli.report.table import Cell


def level_cell(metric: str, value: float, mark: str = "") -> Cell:
    return Cell(value * UNITS[metric].scale, UNITS[metric].pattern, mark)


def change_cell(results: BaseResults, summary: Row) -> Cell:
    """A model's change in mean loss from the baseline's, in percent."""
    if not summary or summary["model"] == results.evaluation.baseline:
        return Cell()
    return Cell(100 * summary["change"], "{:+.1f}", wording.stars_of(results, summary))
