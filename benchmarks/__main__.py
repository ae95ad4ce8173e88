"""`python -m benchmarks [NAME[=A,B] ...]` prints each ratio beside its rival.

A and B are arguments of that benchmark's `measure`. Keep the machine idle.
"""

import os
import sys
from importlib import import_module

NAMES = (
    "versus_jax",
    "surface",
    "every_day",
    "step",
    "heston",
    "american",
    "scoring",
    "price",
    "interfaces",
    "labels",
    "ingest",
    "coverage",
    "portfolio",
    "workers",
    "window",
    "sampling",
    "frontier",
    "recipes",
    "study",
)


def main() -> None:
    # Set before numpy or torch loads: both sides of a ratio get one thread a worker.
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = "1"
    for request in sys.argv[1:] or NAMES:
        name, _, listed = request.partition("=")
        arguments = listed.split(",") if listed else []
        for ratio in import_module(f"benchmarks.{name}").measure(*arguments):
            times = ratio.rival_seconds / ratio.our_seconds
            verdict = "met" if times >= ratio.target else "MISSED"
            verdict = verdict if ratio.is_accurate else "MISSED: our error is higher"
            print(f"{ratio.work}: {times:,.2f}x (target {ratio.target:g}x, {verdict})")
            print(f"    {ratio.rival} {ratio.rival_seconds:.4g} s, ours {ratio.our_seconds:.4g} s")
            print(f"    {ratio.note}", flush=True)


if __name__ == "__main__":
    main()
