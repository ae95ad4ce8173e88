"""The portfolio study's results/: performance, tests, and the daily figures behind them."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from skinns_cli.evaluation.results import data_label
from skinns_cli.evaluation.sharpe import annualised, sharpe_difference
from skinns_cli.evaluation.significance import holm
from skinns_cli.execution.store import labelled
from skinns_cli.portfolio.positions import Book
from skinns_cli.portfolio.results import Tracks

Books = dict[tuple[str, int, str], dict[int, Book]]  # by model, layers and group, then by seed
_KEYS = ("model", "layers", "group")
_BASIS_POINT = 1e-4


def evaluate_portfolio(
    tracks: Tracks, folder: Path, cost_bps: float, summary: dict[str, Any]
) -> None:
    """`summary` describes the study for the report, and says whether it is `simulated`."""
    cost, label = cost_bps * _BASIS_POINT, data_label(summary["simulated"])
    books = _write_tracks(tracks, folder, label)
    by_seed = pd.DataFrame(
        dict(zip(_KEYS, key, strict=True)) | {"seed": seed} | _performance([book], cost)
        for key, seeds in books.items()
        for seed, book in seeds.items()
    )
    overall = pd.DataFrame(
        dict(zip(_KEYS, key, strict=True)) | _performance(list(seeds.values()), cost)
        for key, seeds in books.items()
    )
    spread = by_seed.groupby(list(_KEYS))["sharpe"].agg(
        seeds="size", sharpe_seed_sd="std", sharpe_lowest="min", sharpe_highest="max"
    )
    tests = pd.DataFrame(_tests(books))
    tests["p_holm"] = tests.groupby(["group", "against"])["p_value"].transform(holm)
    tables = {
        "portfolio": overall.join(spread, on=list(_KEYS)),
        "portfolio_seeds": by_seed,
        "portfolio_tests": tests,
    }
    for name, table in tables.items():
        table.assign(data=label).to_csv(folder / f"{name}.csv", index=False, float_format="%.12g")
    (folder / "summary.json").write_text(json.dumps(summary | {"cost_bps": cost_bps}, indent=1))


def _write_tracks(tracks: Tracks, folder: Path, label: str) -> Books:
    """Writes the long tables one series at a time, and keeps only the daily totals."""
    books: Books = defaultdict(dict)
    writers: dict[str, pq.ParquetWriter] = {}
    with ExitStack() as stack:
        for track in tracks:
            series = track.series
            for group, book in track.books.items():
                books[series.model, series.layers, group][series.seed] = book
            returns = {group: book.returns for group, book in track.books.items()}
            tables = {
                "returns": pa.table({"date": tracks.dates, **returns}),
                "positions": track.positions,
                "weights": track.weights,
            }
            for name, table in tables.items():
                if table is None:
                    continue
                table = labelled(table, seed=series.seed, layers=series.layers, model=series.model)
                table = table.append_column("data", pa.repeat(label, len(table)))
                if name not in writers:
                    path = folder / f"{name}.parquet"
                    writers[name] = stack.enter_context(pq.ParquetWriter(path, table.schema))
                writers[name].write_table(table)
    return books


def _performance(seeds: list[Book], cost: float) -> dict[str, float]:
    returns, traded = map(np.stack, zip(*seeds, strict=True))
    net = annualised(returns - cost * traded)
    return annualised(returns) | {
        "turnover": traded.mean() / 2,
        "mean_net": net["mean"],
        "sharpe_net": net["sharpe"],
    }


def _tests(books: Books) -> Iterator[dict[str, Any]]:
    def returns(*key: Any) -> np.ndarray:
        return np.stack([book.returns for book in books[key].values()])

    for model, layers, group in books:
        rivals: dict[str, np.ndarray | None] = {}
        if model != "NN" and group != "EW" and ("NN", layers, group) in books:
            rivals["NN"] = returns("NN", layers, group)
        if group == "H":
            rivals["EW"] = returns(model, layers, "EW")
        if group == "H-L":
            rivals["zero"] = None
        for against, rival in rivals.items():
            test = sharpe_difference(returns(model, layers, group), rival)
            yield {"model": model, "layers": layers, "group": group, "against": against, **test}
