"""The results folder: one CSV file per frame, written by `evaluate` and read by `report`."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import pyarrow.csv

from skinns_cli.common.errors import UserError
from skinns_cli.evaluation.illustrations import tenor_variances
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.evaluation.spreadsheet import as_spreadsheet_text, from_spreadsheet_text

ABOUT = "about.json"
# Columns are typed by name, so that a model called "1" or "NA" comes back as written.
TEXT = {
    *("model", "base", "family", "information", "knowledge", "activation", "status", "reason"),
    *("recipe", "changes", "fitted_on", "case", "holdout", "underlying", "name"),
    *("test", "metric", "row", "column", "favours", "era", "dimension", "bucket", "check"),
    *("group", "parameter", "term", "method", "inference", "setting", "choice", "loss", "kind"),
    *("layer", "key", "source", "description", "claim", "published", "ours", "verdict", "rule"),
}
FLAGS = {
    *("custom", "prices", "hedges", "same_information", "in_confidence_set", "controlled"),
    *("default", "shared_months", "converged", "fixed_steps", "constrained", "hidden"),
}
DATES = {"date", "expiry", "first_month", "last_month", "first_day", "last_day"} | {
    f"{span}_{end}" for span in ("train", "test1", "test2") for end in ("start", "end")
}


@dataclass(frozen=True)
class BaseResults:
    """What a study of either design has. `panel` is the panel's summary as plain values."""

    panel: dict[str, Any]
    evaluation: EvaluationSettings
    models: pd.DataFrame
    fits: pd.DataFrame
    settings: pd.DataFrame
    training: pd.DataFrame
    levels: pd.DataFrame
    bucket_levels: pd.DataFrame
    comparisons: pd.DataFrame
    underlyings: pd.DataFrame
    smiles: pd.DataFrame

    design: ClassVar[str]

    @property
    def simulated(self) -> bool:
        return bool(self.panel["simulated"])

    @property
    def fewest_windows(self) -> int:
        """For stars or a verdict."""
        return self.evaluation.verdict_windows

    @classmethod
    def frames(cls) -> list[str]:
        return [field.name for field in fields(cls) if field.type is pd.DataFrame]


@dataclass(frozen=True)
class Results(BaseResults):
    """A monthly study's. docs/report.md describes the frames."""

    windows: pd.DataFrame
    losses: pd.DataFrame
    level_shape: pd.DataFrame
    comparisons_by_lag: pd.DataFrame
    comparisons_by_era: pd.DataFrame
    regressions: pd.DataFrame
    converged_regressions: pd.DataFrame
    scorecard: pd.DataFrame
    sweep: pd.DataFrame
    arbitrage: pd.DataFrame
    parameter_paths: pd.DataFrame
    parameter_summary: pd.DataFrame
    parameter_steps: pd.DataFrame
    statistics: pd.DataFrame
    densities: pd.DataFrame
    gradients: pd.DataFrame

    design = "monthly"

    @property
    def variances(self) -> pd.DataFrame:
        return tenor_variances(self.statistics)


@dataclass(frozen=True)
class DailyResults(BaseResults):
    """A daily study's. docs/daily.md describes the frames."""

    cases: pd.DataFrame
    eras: pd.DataFrame

    design = "daily"

    @property
    def fewest_windows(self) -> int:
        return self.evaluation.verdict_days


_DESIGNS: dict[str, type[Results | DailyResults]] = {"monthly": Results, "daily": DailyResults}


def data_label(simulated: bool) -> str:
    """The value of the `data` column, which every CSV file ends with."""
    return "simulated" if simulated else "market"


def write_results(results: BaseResults, folder: Path, **more: pd.DataFrame) -> None:
    """Writes each frame as CSV. `more` are for the user alone: the report never reads them."""
    frames = {name: getattr(results, name) for name in results.frames()} | more
    settings = results.evaluation.model_dump(mode="json")
    about = {"design": results.design, "panel": results.panel, "evaluation": settings}
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in frames.items():
        _write_frame(frame.assign(data=data_label(results.simulated)), folder / f"{name}.csv")
    (folder / ABOUT).write_text(json.dumps(about, indent=2), "utf-8")


def _write_frame(frame: pd.DataFrame, path: Path) -> None:
    columns, quoting = dict(frame.items()), "none"
    for name in TEXT.intersection(frame):
        codes, texts = pd.factorize(frame[name])
        safe = pd.array([as_spreadsheet_text(str(text)) or None for text in texts], dtype="string")
        columns[name] = safe.take(codes, allow_fill=True)
        # Arrow writes many times faster than pandas, but quotes either all text or none.
        quoting = "needed" if pd.Series(safe).str.contains('[",\r\n]').any() else quoting
    for name in DATES.intersection(frame):
        columns[name] = pd.to_datetime(frame[name]).dt.strftime("%Y-%m-%d")
    table = pyarrow.table({name: pyarrow.array(c, from_pandas=True) for name, c in columns.items()})
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    with path.open("wb") as file:
        file.write(f"{','.join(columns)}\n".encode())  # Arrow before 22 always quotes a header
        pyarrow.csv.write_csv(table, file, options)


def read_results(folder: Path) -> Results | DailyResults:
    path = folder / ABOUT
    try:
        about = json.loads(path.read_text(encoding="utf-8"))
        kind, evaluation = _DESIGNS[about["design"]], EvaluationSettings(**about["evaluation"])
        frames = {}
        for name in kind.frames():
            path = folder / f"{name}.csv"
            frames[name] = read_frame(path)
        return kind(about["panel"], evaluation, **frames)
    except FileNotFoundError as error:
        raise UserError(f"{path} is missing. Run `skinns evaluate` first.") from error
    except (ValueError, KeyError) as error:
        raise UserError(
            f"{path} is not as `skinns evaluate` wrote it ({error}). Run that again."
        ) from error


def read_frame(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(
        path,
        dtype=dict.fromkeys(TEXT | DATES, str) | dict.fromkeys(FLAGS, bool),
        keep_default_na=False,
        na_values=[""],
    ).drop(columns="data", errors="ignore")
    for name in frame:
        if name in TEXT:
            frame[name] = frame[name].fillna("").map(from_spreadsheet_text).astype(str)
        elif name in DATES:
            frame[name] = pd.to_datetime(frame[name], format="%Y-%m-%d")
        elif name not in FLAGS:
            frame[name] = pd.to_numeric(frame[name])
    return frame
