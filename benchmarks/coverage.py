"""How often 95% intervals cover the truth, over samples whose daily noise may persist.

Run `python -m benchmarks.coverage` for the table in docs/inference.md.
"""

import argparse
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import torch
from scipy.signal import lfilter

from benchmarks.ratio import Ratio
from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import Context, Fit, History, Model, contracts_of
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings
from skinns_cli.pricing.black_scholes import black_scholes_vega
from skinns_cli.study.windows.schedule import BLOCK_SIZE

TRUTHS = {
    "BSM": {"sigma": 0.25},
    "HSV": {"v0": 0.05, "theta": 0.07, "kappa": 3.0, "sigma": 0.7, "rho": -0.7},
}
_DAYS, _EXPIRIES = 63, 6
# Deviations of the implied volatility: a day's level, skew and term slope, and a quote's own.
_LEVEL, _SKEW, _TERM, _OWN = 0.01, 0.003, 0.005, 0.005


def sample(
    knowledge_name: str, seed: int, strikes: int = 10, autocorrelation: float = 0
) -> History:
    """Three months of quotes. Noise is added to prices, so that their mean is the model's."""
    random, shape = np.random.default_rng(seed), (_DAYS, _EXPIRIES, strikes)
    day = np.arange(_DAYS)[:, None, None]
    days = np.array([8, 38, 68, 128, 218, 308])[:, None] + (-day) % 30
    maturity = days / 365
    distance = np.sort(random.uniform(-2, 2, shape))
    factors = random.standard_normal((3, _DAYS, 1, 1))
    factors[:, 1:] *= np.sqrt(1 - autocorrelation**2)
    level, skew, term = lfilter([1], [1, -autocorrelation], factors, axis=1)
    shift = _LEVEL * level + _SKEW * skew * distance + _TERM * term * (2 * maturity - 1)
    shift = shift + _OWN * random.standard_normal(shape)
    date = np.datetime64("2010-01-04") + day
    strike = np.exp(0.2 * distance * np.sqrt(maturity))
    columns = (date, date + days, strike, 1.0, maturity, 0.03, 0.02, *[np.nan] * 4)
    quotes = Quotes(*(np.broadcast_to(column, shape).flatten() for column in columns))
    knowledge, contracts = REGISTRY[knowledge_name].knowledge, contracts_of(quotes)
    truth = torch.tensor([list(TRUTHS[knowledge_name].values())], dtype=torch.float64)
    exact = knowledge.calls(contracts, ParameterSpace(knowledge.parameters).split(truth))
    mid = exact.numpy() + black_scholes_vega(contracts, 0.2).numpy() * shift.ravel()
    return History(seed, replace(quotes, mid=mid))


def inferred(
    model: Model, histories: Sequence[History], fits: list[Fit], standard_errors: Mapping
) -> list[Fit]:
    """Inference alone, so that one fit can serve both methods and be timed apart."""
    settings = ModelSettings(inference=True, standard_errors=standard_errors)
    return replace(
        model, settings=settings.model_copy(update={"training": model.settings.training})
    ).inferred(histories, fits, Context())


def replications(
    name: str,
    samples: int,
    bootstrapped: int,
    draws: int,
    autocorrelation: float = 0,
    recipe: str = "solved",
) -> pd.DataFrame:
    """A row for each sample, method and parameter."""
    model, rows = REGISTRY[name].configured(ModelSettings(training={"recipe": recipe})), []
    for first in range(0, samples, BLOCK_SIZE):
        seeds = range(first, min(first + BLOCK_SIZE, samples))
        histories = [
            sample(model.knowledge.name, seed, autocorrelation=autocorrelation) for seed in seeds
        ]
        fits = model.fit(histories, Context())
        for method, count in {"sandwich": samples, "bootstrap": bootstrapped}.items():
            kept = slice(max(count - first, 0))
            found = inferred(model, histories[kept], fits[kept], {"method": method, "draws": draws})
            rows += [
                pd.DataFrame(fit.parameters).assign(sample=seed, method=method)
                for seed, fit in zip(seeds, found, strict=False)
            ]
    table = pd.concat(rows, ignore_index=True)
    return table.assign(truth=table["parameter"].map(TRUTHS[model.knowledge.name]))


def coverage(table: pd.DataFrame) -> pd.DataFrame:
    """By parameter. Shares are of the samples whose verdict is `ok`."""
    table = table.assign(
        covered=table["truth"].between(table["interval_lower"], table["interval_upper"]),
        value_covered=(table["value"] - table["truth"]).abs() < 1.96 * table["std_error"],
        naive=(table["value"] - table["truth"]).abs() < 1.96 * table["estimate_std_error"],
    )
    ok = table[table["inference"] == "ok"].set_index(["parameter", "sample"])
    sandwich, bootstrap = (ok[ok["method"] == method] for method in ("sandwich", "bootstrap"))
    summary = sandwich.groupby("parameter", sort=False).agg(
        truth=("truth", "first"),
        ok=("truth", "size"),
        value=("value", "mean"),
        estimate=("estimate", "mean"),
        spread=("estimate", "std"),
        std_error=("estimate_std_error", "mean"),
        covered=("covered", "mean"),
        value_covered=("value_covered", "mean"),
        naive=("naive", "mean"),
    )
    ratios = bootstrap["estimate_std_error"] / sandwich["estimate_std_error"]
    return summary.assign(
        bootstrap_covered=bootstrap.groupby("parameter")["covered"].mean(),
        bootstrap_ratio=ratios.groupby("parameter").median(),
    )


def measure() -> list[Ratio]:
    """Inference against the fit that it follows, on small windows and on the largest."""
    ratios = []
    for strikes, windows in ((10, BLOCK_SIZE), (1323, 4)):
        for knowledge_name in TRUTHS:
            histories = [sample(knowledge_name, seed, strikes) for seed in range(windows)]
            for name in (knowledge_name, f"SKINN+{knowledge_name}"):
                started = time.process_time()
                fits = REGISTRY[name].fit(histories, Context())
                fitted = time.process_time()
                found = inferred(REGISTRY[name], histories, fits, {})
                seconds = (fitted - started, time.process_time() - fitted)
                verdicts = np.concatenate([fit.parameters["inference"] for fit in found])
                work = f"standard errors of {name}, {len(histories[0].quotes):,} quotes"
                note = f"{np.mean(verdicts == 'ok'):.0%} of the parameters get an interval"
                ratios.append(Ratio(work, "the fit itself", *seconds, 1.0, note))
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["BSM", "SKINN+BSM", "HSV", "SKINN+HSV"])
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--bootstrapped", type=int, default=200, help="how many of the samples")
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--recipe", choices=["solved", "paper"], default="solved")
    parser.add_argument("--autocorrelations", type=float, nargs="+", default=[0, 0.6, 0.8])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    sizes = (arguments.samples, arguments.bootstrapped, arguments.draws)
    for name, autocorrelation in product(arguments.models, arguments.autocorrelations):
        table = coverage(replications(name, *sizes, autocorrelation, arguments.recipe)).round(4)
        print(f"{name}, autocorrelation {autocorrelation}\n{table.to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
