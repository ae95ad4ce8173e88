"""`python -m benchmarks [NAME ...]` prints each ratio beside its rival. Keep the machine idle."""

import os
import sys
from importlib import import_module

NAMES = (
    "step",
    "heston",
    "labels",
    "ingest",
    "coverage",
    "portfolio",
    "workers",
    "window",
    "sampling",
    "frontier",
    "study",
)


def main() -> None:
    # Set before numpy or torch loads: both sides of a ratio get one thread a worker.
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = "1"
    for name in sys.argv[1:] or NAMES:
        for ratio in import_module(f"benchmarks.{name}").measure():
            times = ratio.rival_seconds / ratio.our_seconds
            verdict = "met" if times >= ratio.target else "MISSED"
            print(f"{ratio.work}: {times:,.2f}x (target {ratio.target:g}x, {verdict})")
            print(f"    {ratio.rival} {ratio.rival_seconds:.4g} s, ours {ratio.our_seconds:.4g} s")
            print(f"    {ratio.note}", flush=True)


if __name__ == "__main__":
    main()
