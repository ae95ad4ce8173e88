"""Markets to measure on, and running the `skinns` command on them."""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import pandas as pd

from skinns_cli.study.results import collect

_SCRATCH = tempfile.TemporaryDirectory(prefix="skinns-bench-")


def scratch(name: str) -> Path:
    return Path(_SCRATCH.name, name)


def skinns(*arguments: object) -> float:
    """Run a command and return its seconds, start-up included."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "skinns_cli", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def usual_market() -> str:
    """The real 2003-2010 quotes where SKINNS_TEST_DATA has them, and else the simulated ones."""
    real = Path(os.environ.get("SKINNS_TEST_DATA", ""), "spx-2003-2010")
    return str(real) if real.is_dir() else "simulated"


@cache
def full_market() -> Path:
    skinns("simulate", scratch("full-market"), "--size", "full")
    return scratch("full-market")


def mean_errors(output: Path) -> pd.Series:
    """Out-of-sample RMSE in basis points of spot, by model and horizon."""
    return collect(output).losses.groupby(["model", "horizon"]).rmse.mean() * 1e4
