"""The commands and API calls around one fit, on a thousand quotes and on a million."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import pandas as pd

from benchmarks.ratio import Ratio
from benchmarks.studies import scratch, skinns
from skinns_cli import api

_ROWS = {"small": 1_000, "full": 1_000_000}
_COLUMNS = ["date", "expiry", "strike", "side", "maturity", "mid", "spot", "rate", "dividend_yield"]


def measure() -> list[Ratio]:
    times = pd.DataFrame({f"{rows:,} rows": _seconds(size, rows) for size, rows in _ROWS.items()})
    importing = min(_timed(subprocess.run, [sys.executable, "-c", "import torch"]) for _ in "123")
    slowest = times.loc[["run, finished", "ingest, finished"]].max(axis=None)
    note = "Seconds, with start-up for the commands:\n" + times.round(2).to_string()
    return [Ratio("A command with nothing to do", "`import torch`", importing, slowest, 1, note)]


def _seconds(size: str, rows: int) -> dict[str, float]:
    data, output, book = (scratch(f"{name}-{size}") for name in ("data", "output", "book"))
    api.simulate(data, size, seed=7, first="2021-11-01", last="2022-06-30")
    settings = ("--set", "models=HSV,NN,SKINN+HSV", "--set", "gradient_experiment=false")
    study = ("--data", data, "--output", output, *settings)
    times = {"ingest": skinns("ingest", *study), "ingest, finished": skinns("ingest", *study)}
    times |= {"run": skinns("run", *study), "run, finished": skinns("run", *study)}
    loaded = api.load_study(output)
    quotes = loaded.panel[_COLUMNS].tail(rows)
    quotes.drop(columns="mid").to_parquet(book := book.with_suffix(".parquet"))
    span = ("--output", output, "--from", quotes["date"].iloc[0].date())
    for model in ("HSV", "SKINN+HSV", "SKINN+Path"):
        times[f"fit {model}"] = skinns("fit", *span, "--models", model)
        priced = book.with_name(f"{size}-{model}.csv")
        times[f"price {model}"] = skinns(
            "price", "--output", output, "--model", model, book, "--to", priced
        )
    times["settings"] = skinns("settings", "lambda")

    api.fit_options(quotes.head(500), "SKINN+HSV").plot()  # the first call pays for imports
    fits: list[api.OptionFit] = []
    saved = book.with_suffix(".skinn")
    calls: dict[str, Callable[[], object]] = {
        "fit_options()": lambda: fits.append(api.fit_options(quotes, "SKINN+HSV")),
        ".price()": lambda: fits[0].price(quotes),
        ".summary()": lambda: fits[0].summary(),
        ".density()": lambda: fits[0].density(0.25),
        ".plot()": lambda: fits[0].plot(),
        ".save()": lambda: fits[0].save(saved),
        "load_fit()": partial(api.load_fit, saved),
        "load_study().losses": lambda: api.load_study(output).losses,
        ".panel": lambda: loaded.panel,
        ".model()": partial(loaded.model, "SKINN+HSV", 1),
    }
    return times | {name: _timed(call) for name, call in calls.items()}


def _timed(call: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started
