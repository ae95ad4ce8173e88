"""Everything that a study has stored, as the tables that evaluation starts from."""

from collections.abc import Iterable, Iterator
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
from skinns_cli.study.folder import StudyFolder, gradient_fits
from skinns_cli.study.results.fit_tables import FitTables, frame_of
from skinns_cli.study.results.tables import DailyStudy, StudyResults
from skinns_cli.study.scoring import buckets
from skinns_cli.study.windows.schedule import quotes_in
from skinns_cli.study.windows.split import Split

_COLUMNS = {
    "losses": "horizon quotes rmse hedge_error mshe hedged rmse_points rmse_volatility "
    "rmse_level rmse_shape inside",
    "buckets": "horizon bucket quotes squared_error squared_points volatility_quotes "
    "squared_volatility hedged squared_hedge",
    "statistics": "name value",
    "arbitrage": "check points violations",
    "smiles": "horizon date days moneyness market_price model_price market_volatility "
    "model_volatility",
}
_DAILY_COLUMNS = {
    "losses": "horizon date quotes rmse rmse_volatility inside mshe",
    "buckets": "horizon bucket volatility_quotes squared_volatility",
    "smiles": "horizon date days moneyness market_volatility model_volatility hidden",
}
_GRADIENT_COLUMNS = "model loss kind layer left right density"
_SWEEP_COLUMNS = (
    "setting value underlying model horizon test_month rmse rmse_volatility hedge_error mshe"
)


def collect(folder: StudyFolder | Path, settings: Iterable[Tree] = ()) -> StudyResults:
    """`settings` are the rows of `described`, for the report to list."""
    folder = StudyFolder.open(folder) if isinstance(folder, Path) else folder
    stored, panel = FitTables(folder, swept=["losses"]), folder.panel()
    tables = {name: stored.configured(name, columns) for name, columns in _COLUMNS.items()}
    tables["buckets"] = _with_bucket_labels(tables["buckets"])
    gradients = dict(gradient_fits(folder.root).tables()).get("gradients")
    main = [model for model in folder.models if model.sweep is None]
    return StudyResults(
        models=stored.models(),
        windows=_windows(panel, {n: s for model in main for n, s in folder.splits(model).items()}),
        fits=stored.fits(),
        parameters=stored.parameters(),
        training=stored.training(),
        gradients=frame_of(
            [gradients.drop_columns("window")] if gradients else [], _GRADIENT_COLUMNS
        ),
        sweep=_sweep(folder, stored),
        settings=DataFrame(list(settings)),
        panel=panel.summary,
        **tables,
    )


def collect_days(folder: StudyFolder, settings: Iterable[Tree] = ()) -> DailyStudy:
    """The same for a daily study."""
    stored = FitTables(folder, swept=_DAILY_COLUMNS)
    return DailyStudy(
        models=stored.models(),
        runs=stored.runs,
        fits=stored.fits(),
        parameters=stored.parameters(),
        training=stored.training(),
        settings=DataFrame(list(settings)),
        panel=folder.panel().summary,
        **{name: stored.of_every_run(name, columns) for name, columns in _DAILY_COLUMNS.items()},
    )


def _sweep(folder: StudyFolder, stored: FitTables) -> DataFrame:
    """Every run's losses, each with its test month."""
    if len(stored.runs) < 2:
        return frame_of([], _SWEEP_COLUMNS)
    months = {
        (*(model.sweep or ("", "")), number, horizon): test.first
        for model in folder.models
        for number, split in folder.splits(model).items()
        for horizon, test in split.tests.items()
    }
    losses = stored.of_every_run("losses", _COLUMNS["losses"]).join(stored.runs, on="run")
    keys = losses[["setting", "value", "window", "horizon"]].itertuples(index=False, name=None)
    losses["test_month"] = np.array([months[key] for key in keys], "M8[s]")
    return losses[_SWEEP_COLUMNS.split()].astype({"model": str})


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
