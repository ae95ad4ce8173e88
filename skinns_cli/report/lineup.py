"""The order and grouping of models in the report, and the units and phrases of its notes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from skinns_cli.evaluation import paper
from skinns_cli.evaluation.results import Results

INFORMATION = {
    "training": "training months only",
    "previous_close": "up to the previous close",
    "today": "today's quotes included",
}
SMALL_SAMPLE = 30
KNOWLEDGE = {False: "a SKINN with parametric knowledge", True: "a SKINN with DSNN or AE knowledge"}
GREEK = {
    name: unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('lambda', 'lamda')}")
    for name in ("alpha", "gamma", "eta", "theta", "kappa", "lambda", "rho", "sigma")
}


@dataclass(frozen=True)
class MetricFormat:
    name: str
    scale: float
    pattern: str


UNITS = {
    "rmse": MetricFormat("RMSE, bp of spot", 1e4, "{:.1f}"),
    "rmse_points": MetricFormat("RMSE, index points", 1, "{:.2f}"),
    "rmse_volatility": MetricFormat("RMSE, vol. points", 100, "{:.2f}"),
    "hedge_error": MetricFormat("HE, index points", 1, "{:.3f}"),
    "mshe": MetricFormat("MSHE", 1, "{:.4f}"),
}


def present(results: Results, names: Iterable[str]) -> list[str]:
    known = set(results.models["model"])
    return [name for name in names if name in known]


def ordered(results: Results) -> pd.DataFrame:
    """The models, indexed by name: by information set, the paper's first, a user's own last."""
    models = results.models.set_index("model", drop=False)
    own = models[~models.index.isin(paper.ALL_MODELS)].sort_values("custom", kind="stable")
    models = models.loc[[*present(results, paper.ALL_MODELS), *own.index]]
    position = {name: number for number, name in enumerate(INFORMATION)}
    return models.sort_values("information", key=lambda known: known.map(position), kind="stable")


def appended(results: Results) -> list[str]:
    """The models that join the paper's tables: others that use the training months only."""
    models = ordered(results)
    others = ~models.index.isin(paper.ALL_MODELS) & (models["information"] == "training")
    return list(models.index[others])


def information_sets(results: Results) -> dict[str, list[str]]:
    """Model names under a heading for each information set; no heading if there is only one."""
    sets = ordered(results).groupby("information", sort=False)
    plain = list(sets.groups) == ["training"]
    return {
        "" if plain else f"Information: {INFORMATION[known]}": list(models.index)
        for known, models in sets
    }


def skinns(results: Results, through_network: bool) -> list[str]:
    """The SKINNs whose knowledge is a pre-trained network, or else those with a formula."""
    models = ordered(results)
    network = models["knowledge"].str.startswith(("DSNN-", "AE-"))
    return list(models.index[(models["family"] == "skinn") & (network == through_network)])


def transfer_models(results: Results) -> list[str]:
    """The transfer-learning models and the SKINN that they are compared with, or none."""
    transfer = list(ordered(results).query("family == 'transfer'").index)
    return transfer and [*transfer, *present(results, [paper.TRANSFER_RIVAL])]


def symbol(parameter: str) -> str:
    """A parameter as the literature prints it: a Greek letter, a digit as a subscript."""
    match = re.fullmatch(rf"(v|{'|'.join(GREEK)})([0-9]?)", parameter)
    if not match:
        return parameter
    return GREEK.get(match[1], match[1]) + (match[2] and chr(ord("₀") + int(match[2])))


def span(values: Iterable[float]) -> str:
    """The range of some counts as text: '317', or '315 to 317'."""
    numbers = sorted({int(value) for value in values}) or [0]
    return f"{numbers[0]}" if len(numbers) == 1 else f"{numbers[0]} to {numbers[-1]}"


def caution(windows: Iterable[float]) -> str:
    """A sentence for a note, if some test had too few windows for its approximation."""
    few = min(windows, default=SMALL_SAMPLE) < SMALL_SAMPLE
    return " On so few windows the stars overstate significance." if few else ""


def absent(results: Results, names: Sequence[str]) -> str:
    """A sentence for a note, naming those of the paper's models that the study lacks."""
    lacking = [name for name in names if name not in present(results, names)]
    return f" Not in this study: {', '.join(lacking)}." if lacking else ""


def failures(results: Results, names: Sequence[str]) -> str:
    """A sentence for a note, counting the failed fits of these models."""
    fits = results.fits
    failed = fits.loc[(fits["status"] == "failed") & fits["model"].isin(names), "model"]
    counts = [f"{name} {count}" for name, count in failed.value_counts(sort=False).items()]
    return f" Failed fits: {', '.join(counts)}." if counts else ""
