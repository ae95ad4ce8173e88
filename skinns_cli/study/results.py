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
from skinns_cli.execution.store import labelled, of_windows
from skinns_cli.market.panel import Panel
from skinns_cli.market.storage import side_column
from skinns_cli.market.summary import PanelSummary
from skinns_cli.study import buckets
from skinns_cli.study.folder import StudyFolder, gradient_fits
from skinns_cli.study.schedule import quotes_in
from skinns_cli.study.split import Split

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
    output, panel = folder.root, folder.panel()
    listed = folder.models
    main = [model for model in listed if model.sweep is None]
    parts: dict[str, list[pa.Table]] = defaultdict(list)
    for model in listed:
        splits = folder.splits(model)
        for name, table in folder.fits(model).tables():
            if name == "training":
                # Adam takes a set number of steps, and has no test of convergence to fail.
                is_fixed = bool(model.network) and model.network.get("recipe") != "solved"
                table = table.append_column("fixed_steps", pa.repeat(is_fixed, len(table)))
            if model.sweep is None or name in ("fits", "training"):
                parts[name].append(labelled(table, model=model.label))
            if len(main) < len(listed) and name == "losses":
                setting, value = model.sweep or ("", "")
                tested = map(splits.__getitem__, table["window"].to_pylist())
                pairs = zip(tested, table["horizon"].to_pylist(), strict=True)
                months = np.array([split.tests[horizon].first for split, horizon in pairs], "M8[s]")
                run = labelled(table, model=model.model, setting=setting, value=value)
                parts["sweep"].append(run.append_column("test_month", pa.array(months)))
    tables = {name: _frame(parts[name], f"model window {_COLUMNS[name]}") for name in _COLUMNS}
    tables["fits"] = _with_missing(tables["fits"], folder)
    tables["buckets"] = _with_bucket_labels(tables["buckets"])
    tables["parameters"] = tables["parameters"].fillna({"inference": "unavailable"})
    gradients = dict(gradient_fits(output).tables()).get("gradients")
    asked = {n: split for model in main for n, split in folder.splits(model).items()}
    return StudyResults(
        models=DataFrame(
            [model.model_dump() | {"recipe": ""} | model.network for model in main],
            columns=f"{_MODEL_COLUMNS} {_NETWORK_COLUMNS}".split(),
        ),
        windows=_windows(panel, asked),
        gradients=_frame(
            [gradients.drop_columns("window")] if gradients else [], _GRADIENT_COLUMNS
        ),
        sweep=_frame(parts["sweep"], _SWEEP_COLUMNS)[_SWEEP_COLUMNS.split()],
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
    for model in folder.models:
        for block, windows in folder.fits(model).current() if model.sweep is None else ():
            if (table := block.predictions()) is not None:
                table = of_windows(table, windows)
                for name in ("price", "delta"):
                    known = pc.if_else(pc.is_nan(table[name]), None, table[name])
                    table = table.set_column(table.column_names.index(name), name, known)
                yield labelled(_with_side(table), model=model.model)


def _with_side(table: pa.Table) -> pa.Table:
    side = side_column(table["is_put"].to_numpy()).dictionary_decode()
    return table.set_column(table.column_names.index("is_put"), "side", side)


def _frame(tables: list[pa.Table], columns: str) -> DataFrame:
    if not tables:
        return DataFrame(columns=columns.split())
    return pa.concat_tables(tables, promote_options="permissive").to_pandas(date_as_object=False)


def _with_missing(stored: DataFrame, folder: StudyFolder) -> DataFrame:
    asked = [(model.label, window) for model in folder.models for window in folder.splits(model)]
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


def _windows(panel: Panel, splits: dict[int, Split]) -> DataFrame:
    rows = []
    for number, split in sorted(splits.items()):
        row: dict[str, object] = {"window": number, "train_quotes": quotes_in(panel, split.train)}
        periods = {("train", "vix_train"): split.train}
        periods |= {(f"test{h}", f"vix_{h}"): test for h, test in split.tests.items()}
        for (period, average), (start, end, *_) in periods.items():
            mean_vix, last_vix = panel.mean_vix(start.astype("M8[M]"), end.astype("M8[M]"))
            row |= {f"{period}_start": start, f"{period}_end": end, average: mean_vix}
            row.setdefault("vix_last", last_vix)
        rows.append(row)
    return DataFrame(rows)
