"""The general `fit` under both recipes: its error, time and memory as the job grows.

Run it as `python -m benchmarks.regression`.
"""

import argparse
import resource
import time

import numpy as np

from skinns_cli.api import FitSettings, Parameter, fit

SIZES = ["200x10", "2000x10", "20000x10", "200000x10", "2000x100"]


def friedman(x):
    """Friedman's first test function, which uses five of the columns."""
    curved = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    return curved + 10 * x[:, 3] + 5 * x[:, 4]


def plane(x, phi):
    return phi["level"] + x @ phi["slopes"]


def measured(rows: int, columns: int, recipe: str) -> str:
    """The error is against Proposition 1's limit, the mean of the truth and the fitted plane."""
    random = np.random.default_rng(0)
    x, fresh = random.random((rows, columns)), random.random((5000, columns))
    y = friedman(x) + random.standard_normal(rows)
    level, *slopes = np.linalg.lstsq(np.column_stack([np.ones(rows), x]), y)[0]
    limit = (friedman(fresh) + level + fresh @ slopes) / 2
    parameters = [Parameter("level", 0.0), Parameter("slopes", [0.0] * columns)]
    started = time.process_time()
    model = fit(x, y, plane, parameters, settings=FitSettings(recipe=recipe))
    seconds = time.process_time() - started
    error = np.sqrt(np.mean((model.predict(fresh) - limit) ** 2))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    steps = f"{model.statistics.iterations} steps, converged {model.statistics.converged}"
    return f"error {error:.3f}, {seconds:.1f} s, {steps}, peak so far {peak:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES, help="rows x columns")
    for size in parser.parse_args().sizes:
        for recipe in ("solved", "paper"):
            print(size, recipe, measured(*map(int, size.split("x")), recipe), flush=True)


if __name__ == "__main__":
    main()
