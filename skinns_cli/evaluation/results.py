"""The results folder: one CSV file per frame, written by `evaluate` and read by `report`."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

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
    "recipe",
    *("test", "metric", "row", "column", "favours", "era", "dimension", "bucket", "check"),
    *("group", "parameter", "term", "method", "inference", "setting", "choice", "loss", "kind"),
    "name",
    *("layer", "key", "source", "description", "claim", "published", "ours", "verdict", "rule"),
}
FLAGS = {
    *("custom", "prices", "hedges", "same_information", "in_confidence_set", "controlled"),
    *("default", "shared_months", "converged", "fixed_steps"),
}
DATES = {"date", "first_month", "last_month"} | {
    f"{span}_{end}" for span in ("train", "test1", "test2") for end in ("start", "end")
}


@dataclass(frozen=True)
class Results:
    """docs/report.md describes the frames. `panel` is the panel's summary as plain values."""

    panel: dict[str, Any]
    evaluation: EvaluationSettings
    models: pd.DataFrame
    windows: pd.DataFrame
    fits: pd.DataFrame
    settings: pd.DataFrame
    training: pd.DataFrame
    losses: pd.DataFrame
    levels: pd.DataFrame
    bucket_levels: pd.DataFrame
    comparisons: pd.DataFrame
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
    smiles: pd.DataFrame
    gradients: pd.DataFrame

    @property
    def variances(self) -> pd.DataFrame:
        return tenor_variances(self.statistics)

    @property
    def simulated(self) -> bool:
        return bool(self.panel["simulated"])


FRAMES = [field.name for field in fields(Results) if field.type is pd.DataFrame]


def data_label(simulated: bool) -> str:
    """The value of the `data` column, which every CSV file ends with."""
    return "simulated" if simulated else "market"


def write_results(results: Results, parameters: pd.DataFrame, folder: Path) -> None:
    """Writes each frame as CSV. `parameters` is no part of `results`: the report never reads it."""
    frames = {name: getattr(results, name) for name in FRAMES} | {"parameters": parameters}
    about = {"panel": results.panel, "evaluation": results.evaluation.model_dump(mode="json")}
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


def read_results(folder: Path) -> Results:
    for name in (ABOUT, *(f"{frame}.csv" for frame in FRAMES)):
        if not (folder / name).is_file():
            raise UserError(f"{folder / name} is missing. Run `skinns evaluate` first.")
    path = folder / ABOUT
    try:
        about = json.loads(path.read_text(encoding="utf-8"))
        panel, evaluation = about["panel"], EvaluationSettings(**about["evaluation"])
        frames = {}
        for name in FRAMES:
            path = folder / f"{name}.csv"
            frames[name] = read_frame(path)
    except (ValueError, KeyError) as error:
        raise UserError(
            f"{path} is not as `skinns evaluate` wrote it ({error}). Run that again."
        ) from error
    return Results(panel, evaluation, **frames)


def read_frame(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(
        path,
        dtype=dict.fromkeys(TEXT | DATES, str) | dict.fromkeys(FLAGS, bool),
        keep_default_na=False,
        na_values=[""],
    ).drop(columns="data")
    for name in frame:
        if name in TEXT:
            frame[name] = frame[name].fillna("").map(from_spreadsheet_text).astype(str)
        elif name in DATES:
            frame[name] = pd.to_datetime(frame[name], format="%Y-%m-%d")
        elif name not in FLAGS:
            frame[name] = pd.to_numeric(frame[name])
    return frame
