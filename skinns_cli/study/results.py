"""Everything that a study has stored, as the tables that evaluation starts from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pandas import DataFrame

from skinns_cli.common.config import Tree
from skinns_cli.common.errors import UserError
from skinns_cli.execution.store import labelled
from skinns_cli.market.panel import Panel
from skinns_cli.market.storage import side_column
from skinns_cli.market.summary import PanelSummary
from skinns_cli.study import buckets
from skinns_cli.study.folder import StudyFolder, StudyModel, gradient_fits
from skinns_cli.study.schedule import first_test_month, rolling_windows
from skinns_cli.study.settings import ScheduleSettings

_MODEL_COLUMNS = "model base family custom information prices hedges knowledge"
_NETWORK_COLUMNS = "activation layers frozen_layers learning_rate steps recipe"
_COLUMNS = {
    "fits": "failure seconds",
    "losses": "horizon quotes rmse hedge_error mshe hedged rmse_points rmse_volatility",
    "buckets": "horizon bucket quotes squared_error squared_points volatility_quotes "
    "squared_volatility hedged squared_hedge",
    "parameters": "parameter value start lower upper at_bound",
    "training": "rmse objective iterations converged fixed_steps",
    "statistics": "name value",
    "arbitrage": "check points violations",
    "smiles": "horizon date days moneyness market_price model_price market_volatility "
    "model_volatility",
}
_GRADIENT_COLUMNS = "model loss kind layer left right density"
_SWEEP_COLUMNS = "setting value model horizon test_month rmse rmse_volatility hedge_error mshe"


@dataclass(frozen=True)
class StudyResults:
    """Each table keeps its columns when empty. Only finished fits have scores.

    If there is a sweep, `sweep` has the losses of every run. The unswept one has no `setting`.
    """

    models: DataFrame
    windows: DataFrame
    fits: DataFrame
    losses: DataFrame
    buckets: DataFrame
    parameters: DataFrame
    training: DataFrame
    statistics: DataFrame
    arbitrage: DataFrame
    smiles: DataFrame
    gradients: DataFrame
    sweep: DataFrame
    settings: DataFrame
    panel: PanelSummary


def collect(folder: StudyFolder | Path, settings: Iterable[Tree] = ()) -> StudyResults:
    """`settings` are the rows of `described`, for the report to list."""
    folder = StudyFolder.open(folder) if isinstance(folder, Path) else folder
    output, manifest, panel = folder.root, folder.manifest, Panel(folder.panel)
    if manifest["data"]["panel"] != panel.summary.hash:
        raise UserError(f"The panel in {output} is not the one that was fitted. Run `skinns roll`.")
    listed = folder.models
    main = [model for model in listed if model.sweep is None]
    schedule = ScheduleSettings(**manifest["settings"]["schedule"])
    parts: dict[str, list[pa.Table]] = defaultdict(list)
    for model in listed:
        for name, table in model.fits(output).tables():
            if name == "training":
                # Adam takes a set number of steps, and has no test of convergence to fail.
                is_fixed = bool(model.network) and _recipe(model) != "solved"
                table = table.append_column("fixed_steps", pa.repeat(is_fixed, len(table)))
            if model.sweep is None or name in ("fits", "training"):
                parts[name].append(labelled(table, model=model.label))
            if len(main) < len(listed) and name in ("losses", "smiles"):
                setting, value = model.sweep or ("", "")
                run = {"setting": setting, "value": value, "first": model.first_test_month}
                parts[f"swept {name}"].append(labelled(table, model=model.model, **run))
    tables = {name: _frame(parts[name], f"model window {_COLUMNS[name]}") for name in _COLUMNS}
    tables["fits"] = _with_missing(tables["fits"], listed)
    tables["buckets"] = _with_bucket_labels(tables["buckets"])
    tables["parameters"] = tables["parameters"].fillna({"inference": "unavailable"})
    gradients = dict(gradient_fits(output).tables()).get("gradients")
    asked = {window for model in main for window in model.window_numbers}
    return StudyResults(
        models=DataFrame(
            [model.model_dump() | model.network | {"recipe": _recipe(model)} for model in main],
            columns=f"{_MODEL_COLUMNS} {_NETWORK_COLUMNS}".split(),
        ),
        windows=_windows(panel, schedule, asked),
        gradients=_frame(
            [gradients.drop_columns("window")] if gradients else [], _GRADIENT_COLUMNS
        ),
        sweep=_sweep(parts, first_test_month(panel.summary, schedule)),
        settings=DataFrame(list(settings)),
        panel=panel.summary,
        **tables,
    )


def write_predictions(folder: StudyFolder, path: Path) -> None:
    """A block at a time, as together they can outgrow memory."""
    blocks = _predictions(folder)
    if (first := next(blocks, None)) is not None:
        with pq.ParquetWriter(path, first.schema) as writer:
            for block in chain([first], blocks):
                writer.write_table(block)


def _predictions(folder: StudyFolder) -> Iterator[pa.Table]:
    only_puts = Panel(folder.panel).summary.side == "put"
    for model in folder.models:
        for block, windows in model.fits(folder.root).blocks() if model.sweep is None else ():
            if (table := block.predictions()) is not None:
                table = table.filter(pc.field("window").isin(windows))
                for name in ("price", "delta"):
                    known = pc.if_else(pc.is_nan(table[name]), None, table[name])
                    table = table.set_column(table.column_names.index(name), name, known)
                yield labelled(_with_side(table, only_puts), model=model.model)


def _with_side(table: pa.Table, only_puts: bool) -> pa.Table:
    """Format 1 stored no `is_put`, as its panels held one side."""
    is_put = np.full(len(table), only_puts)
    if "is_put" in table.column_names:
        is_put = table["is_put"].fill_null(only_puts).to_numpy()
        table = table.drop_columns("is_put")
    side = side_column(is_put).dictionary_decode()
    return table.add_column(table.column_names.index("price"), "side", side)


def _frame(tables: list[pa.Table], columns: str) -> DataFrame:
    if not tables:
        return DataFrame(columns=columns.split())
    return pa.concat_tables(tables, promote_options="permissive").to_pandas(date_as_object=False)


def _recipe(model: StudyModel) -> str:
    """Empty for a model that no recipe trains. Format 1 knew only the paper's."""
    is_trained = bool(model.network) and model.family in ("benchmark", "skinn")
    return str(model.network.get("recipe", "paper" if is_trained else ""))


def _sweep(parts: dict[str, list[pa.Table]], unswept_first: np.datetime64) -> DataFrame:
    """Every run's losses, each with its test month."""
    if not parts["swept losses"]:
        return DataFrame(columns=_SWEEP_COLUMNS.split())
    losses = _frame(parts["swept losses"], "")
    first = losses["first"].to_numpy(dtype=str).astype("datetime64[M]")
    if np.isnat(first).any():
        # Format 1 did not list a run's first test month, but its smiles carry their dates.
        smiles = _frame(parts["swept smiles"], "setting value window horizon date")
        smiles = smiles.drop_duplicates(["setting", "value"])
        dated = smiles["date"].to_numpy().astype("datetime64[M]") - _months_after_first(smiles)
        known = dict(zip(zip(smiles["setting"], smiles["value"], strict=True), dated, strict=True))
        runs = zip(losses["setting"], losses["value"], strict=True)
        first = np.array([known.get(run, unswept_first) for run in runs])
    losses["test_month"] = (first + _months_after_first(losses)).astype("datetime64[s]")
    return losses[_SWEEP_COLUMNS.split()]


def _months_after_first(scores: DataFrame) -> np.ndarray:
    return (scores["window"] + scores["horizon"] - 2).to_numpy(dtype=int)


def _with_missing(stored: DataFrame, listed: list[StudyModel]) -> DataFrame:
    asked = [(model.label, window) for model in listed for window in sorted(model.window_numbers)]
    fits = DataFrame(asked, columns=["model", "window"]).merge(stored, how="left")
    status = np.select([fits.failure.isna(), fits.failure == ""], ["missing", "done"], "failed")
    fits = fits.assign(status=status, reason=fits.failure.fillna(""))
    return fits[["model", "window", "status", "reason", "seconds"]]


def _with_bucket_labels(table: DataFrame) -> DataFrame:
    moneyness, maturity = np.divmod(table.pop("bucket").astype(int), len(buckets.MATURITY_LABELS))
    return table.assign(
        moneyness=pd.Categorical.from_codes(moneyness, buckets.MONEYNESS_LABELS, ordered=True),
        maturity=pd.Categorical.from_codes(maturity, buckets.MATURITY_LABELS, ordered=True),
    )


def _windows(panel: Panel, settings: ScheduleSettings, asked: set[int]) -> DataFrame:
    rows = []
    for number, window in rolling_windows(panel.summary, settings).items():
        row: dict[str, object] = {"window": number, "train_quotes": window.train_quotes}
        periods = {
            ("train", "vix_train"): (window.first_month, window.last_month),
            ("test1", "vix_1"): (window.test_month(1),) * 2,
            ("test2", "vix_2"): (window.test_month(2),) * 2,
        }
        for (period, average), (first, last) in periods.items():
            start, end = first.astype("datetime64[D]"), (last + 1).astype("datetime64[D]") - 1
            mean_vix, last_vix = panel.mean_vix(first, last)
            row |= {f"{period}_start": start, f"{period}_end": end, average: mean_vix}
            row.setdefault("vix_last", last_vix)
        rows.append(row)
    windows = DataFrame(rows)
    return windows[windows.window.isin(asked)].reset_index(drop=True)
