"""What ends the page of either design: the sample, the fits that failed, and the settings."""

from typing import Any

import pandas as pd

from skinns_cli.evaluation.results import BaseResults
from skinns_cli.execution.status import as_ranges
from skinns_cli.report import wording


def appendix(results: BaseResults) -> dict[str, Any]:
    """The values of appendix.html and warnings.html."""
    return {
        "panel": results.panel,
        "sides": wording.SIDES[results.panel["side"]],
        "filters": _filter_counts(results),
        "fit_counts": results.fits["status"].value_counts().to_dict(),
        "unfinished": _unfinished(results),
        "unconverged": _unconverged(results),
        "settings": results.settings.to_dict("records"),
    }


def _filter_counts(results: BaseResults) -> pd.DataFrame:
    counts = pd.DataFrame(results.panel["filter_counts"], columns=["year", "reason", "rows"])
    by_year = counts.groupby(["year", "reason"])["rows"].sum().unstack(fill_value=0)
    return by_year[sorted(by_year, key=lambda reason: (reason != "read", reason == "kept"))]


def _unconverged(results: BaseResults) -> list[dict[str, Any]]:
    """By model, the fits whose optimiser stopped before it met its test of convergence."""
    fits = results.training.query("iterations > 0 and not fixed_steps and not converged")
    return [
        {"model": model, "count": len(windows), "windows": as_ranges(windows, ", ")}
        for model, windows in fits.groupby("model", sort=False)["window"]
    ]


def _unfinished(results: BaseResults) -> list[dict[str, Any]]:
    fits = results.fits[results.fits["status"] != "done"].sort_values("status", kind="stable")
    return [
        {
            "model": model,
            "status": status,
            "reason": reason,
            "windows": as_ranges(rows["window"], ", "),
        }
        for (status, model, reason), rows in fits.groupby(["status", "model", "reason"], sort=False)
    ]
