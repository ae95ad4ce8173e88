"""Markets to measure on, and running the `skinns` command on them."""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from skinns_cli.study.results.collect import collect

_SCRATCH = tempfile.TemporaryDirectory(prefix="skinns-bench-")


def scratch(name: str) -> Path:
    return Path(_SCRATCH.name, name)


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float  # the peak of the command's largest process


def run_skinns(*arguments: object) -> Usage:
    """Run a command and return what it and its workers used, start-up included."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "skinns_cli", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    peak = used.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return Usage(time.perf_counter() - started, used.ru_utime + used.ru_stime, peak)


def skinns(*arguments: object) -> float:
    """Run a command and return its seconds."""
    return run_skinns(*arguments).seconds


def ingested(data: object, *options: object) -> Path:
    """The folder of a new panel of this data."""
    output = Path(tempfile.mkdtemp(dir=_SCRATCH.name))
    skinns("ingest", "--data", data, "--output", output, *options)
    return output / "panel"


def real_market(name: str) -> Path | None:
    """That folder of SKINNS_TEST_DATA, if there is one."""
    folder = Path(os.environ.get("SKINNS_TEST_DATA", ""), name)
    return folder if folder.is_dir() else None


def usual_market() -> str:
    """The real 2003-2010 quotes where SKINNS_TEST_DATA has them, and else the simulated ones."""
    return str(real_market("spx-2003-2010") or "simulated")


@cache
def full_market() -> Path:
    skinns("simulate", scratch("full-market"), "--size", "full")
    return scratch("full-market")


def mean_errors(output: Path) -> pd.Series:
    """Out-of-sample RMSE in basis points of spot, by model and horizon."""
    return collect(output).losses.groupby(["model", "horizon"]).rmse.mean() * 1e4
