"""The stored tables of all of a study's fits, end to end, and what each model and run is."""

import json
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas import DataFrame

from skinns_cli.common.config import described
from skinns_cli.execution.store import labelled
from skinns_cli.models.settings import ModelSettings
from skinns_cli.study.folder import StudyFolder, StudyModel

_MODEL_COLUMNS = (
    "model base family custom information prices hedges knowledge activation layers frozen_layers "
    "learning_rate steps recipe constrained loss fitted_on changes"
)
_OF_EVERY_FIT = ("fits", "training")


def frame_of(tables: Sequence[pa.Table], columns: str) -> DataFrame:
    """With at least these `columns`, which are empty where no table has them."""
    if not tables:
        return DataFrame(columns=columns.split())
    frame = pa.concat_tables(tables, promote_options="permissive").to_pandas(date_as_object=False)
    return frame.assign(**{name: np.nan for name in columns.split() if name not in frame})


class FitTables:
    """Reads each block once. Of a sweep's runs it keeps only the tables named in `swept`."""

    def __init__(self, folder: StudyFolder, swept: Container[str]) -> None:
        self._folder, self._listed = folder, folder.models
        self._parts: dict[str, list[pa.Table]] = defaultdict(list)
        for number, model in enumerate(self._listed):
            for name, table in folder.fits(model).tables():
                if model.sweep is None or name in swept or name in _OF_EVERY_FIT:
                    self._parts[name].append(labelled(table, listing=pa.scalar(number, "int32")))

    @cached_property
    def runs(self) -> DataFrame:
        """A row for each run of the sweep. The first is the study as configured."""
        runs = {model.sweep or ("", ""): model for model in self._listed}
        return DataFrame(
            [
                (*sweep, model.underlying, model.schedule.holdout, model.schedule.quotes)
                for sweep, model in sorted(runs.items(), key=lambda run: any(run[0]))
            ],
            columns=["setting", "value", "underlying", "holdout", "few_quotes"],
        )

    def of_every_run(self, name: str, columns: str) -> DataFrame:
        """A table with each row's `run` and its `model`, which is categorical to save memory."""
        frame, listing = self._frame(name, columns)
        sweeps = zip(self.runs["setting"], self.runs["value"], strict=True)
        runs = {sweep: run for run, sweep in enumerate(sweeps)}
        numbers = np.array([runs[model.sweep or ("", "")] for model in self._listed], np.int32)
        frame.insert(0, "model", pd.Categorical([model.model for model in self._listed])[listing])
        return frame.assign(run=numbers[listing])

    def configured(self, name: str, columns: str) -> DataFrame:
        """A table of the unswept run alone."""
        frame = self.of_every_run(name, columns)
        return frame[frame.pop("run") == 0].astype({"model": str}).reset_index(drop=True)

    def parameters(self) -> DataFrame:
        table = self.configured("parameters", "parameter value start lower upper at_bound")
        return table.fillna({"inference": "unavailable"})

    def training(self) -> DataFrame:
        frame, listing = self._frame("training", "rmse objective iterations converged")
        # Adam takes a set number of steps, and has no test of convergence to fail.
        is_fixed = [bool(m.network) and m.network.get("recipe") != "solved" for m in self._listed]
        return self._labelled(frame, listing).assign(fixed_steps=np.array(is_fixed)[listing])

    def fits(self) -> DataFrame:
        """Every fit that was asked for, with its status."""
        stored = self._labelled(*self._frame("fits", "failure seconds"))
        asked = [(model.label, n) for model in self._listed for n in self._folder.splits(model)]
        fits = DataFrame(asked, columns=["model", "window"]).merge(stored, how="left")
        status = np.select([fits.failure.isna(), fits.failure == ""], ["missing", "done"], "failed")
        fits = fits.assign(status=status, reason=fits.failure.fillna(""))
        return fits[["model", "window", "status", "reason", "seconds"]]

    def models(self) -> DataFrame:
        usual = {row["key"]: row["value"] for row in described(self._folder.settings)}
        rows = [_described(model, usual) for model in self._listed if model.sweep is None]
        return DataFrame(rows, columns=_MODEL_COLUMNS.split()).astype({"constrained": bool})

    def _frame(self, name: str, columns: str) -> tuple[DataFrame, np.ndarray]:
        frame = frame_of(self._parts[name], f"listing window {columns}")
        return frame, frame.pop("listing").to_numpy(dtype=int)

    def _labelled(self, frame: DataFrame, listing: np.ndarray) -> DataFrame:
        """With `model` naming the run as well."""
        frame.insert(0, "model", np.array([model.label for model in self._listed], object)[listing])
        return frame


def _described(model: StudyModel, usual: dict[str, str]) -> dict[str, object]:
    """`changes` are a variant's from the study's `usual` settings; `fitted_on` are its filters."""
    settings = ModelSettings(**model.settings)
    rows = list(described(settings))
    changes = [row for row in rows if model.custom and row["value"] != usual[row["key"]]]
    filters = [r for r in rows if r["key"].startswith("training.filters.") and not r["default"]]
    texts = {
        name: json.dumps({row["key"]: row["value"] for row in chosen}) if chosen else ""
        for name, chosen in (("changes", changes), ("fitted_on", filters))
    }
    network = {"recipe": "", "constrained": False} | model.network
    return model.model_dump() | network | texts | {"loss": settings.training.loss}
