"""A GPU against two CPU cores. Not part of `make bench`."""

import time

from benchmarks.ratio import Ratio
from benchmarks.studies import mean_errors, scratch, skinns
from skinns_cli.market.panel import Panel
from skinns_cli.models.base import Context, Needs
from skinns_cli.models.registry import REGISTRY
from skinns_cli.study.market_view import MarketView
from skinns_cli.study.schedule import BLOCK_SIZE, splits_of
from skinns_cli.study.settings import ScheduleSettings

_MODELS = ("NN", "NN+Shape", "SKINN+BSM", "SKINN+HSV", "SKINN+MOPA")


def measure() -> list[Ratio]:
    seconds, errors = [], []
    for device, jobs in (("cpu", ("--jobs", 2)), ("cuda", ())):
        study = ("--config", "heston.yaml", "--output", scratch(device))
        skinns("ingest", *study)
        seconds.append(
            skinns("roll", *study, "--models", ",".join(_MODELS), "--device", device, *jobs)
        )
        errors.append(mean_errors(scratch(device)))
    gap = (errors[1] / errors[0] - 1).abs().max()
    note = f"{len(_MODELS)} models on 317 windows; mean RMSEs differ by at most {gap:.2%}"
    market = MarketView(Panel(scratch("cpu") / "panel"))
    windows = splits_of(market.panel, ScheduleSettings(max_windows=317))
    histories = [market.history(window, Needs()) for window in windows.values()]

    def seconds_a_fit(name: str, device: str, count: int) -> float:
        started = time.perf_counter()
        REGISTRY[name].fit(histories[:count], Context(device=device))
        return (time.perf_counter() - started) / count

    seconds_a_fit("SKINN+HSV", "cuda", 1)  # starts CUDA
    return [Ratio("`roll` on a GPU", "two cores", *seconds, 20, note)] + [
        Ratio(
            f"Fitting {name} on a GPU",
            "two cores",
            seconds_a_fit(name, "cpu", BLOCK_SIZE) / 2,
            seconds_a_fit(name, "cuda", len(histories)),
            20,
            "seconds a window, without scoring; one core's time, halved",
        )
        for name in _MODELS
    ]
