"""The order and grouping of models in the report, and their units and symbols."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from skinns_cli.evaluation import paper
from skinns_cli.evaluation.results import BaseResults
from skinns_cli.models.information import INFORMATION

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
    "rmse_volatility": MetricFormat("IV RMSE, vol. points", 100, "{:.2f}"),
    "hedge_error": MetricFormat("HE, index points", 1, "{:.3f}"),
    "mshe": MetricFormat("MSHE", 1, "{:.4f}"),
}


def present(results: BaseResults, names: Iterable[str]) -> list[str]:
    known = set(results.models["model"])
    return [name for name in names if name in known]


def ordered(results: BaseResults) -> pd.DataFrame:
    """The models, indexed by name: by information set, the paper's first, a user's own last."""
    models = results.models.set_index("model", drop=False)
    own = models[~models.index.isin(paper.ALL_MODELS)].sort_values("custom", kind="stable")
    models = models.loc[[*present(results, paper.ALL_MODELS), *own.index]]
    position = {name: number for number, name in enumerate(INFORMATION)}
    return models.sort_values("information", key=lambda known: known.map(position), kind="stable")


def appended(results: BaseResults) -> list[str]:
    """The models that join the paper's tables: others that use the training months only."""
    models = ordered(results)
    others = ~models.index.isin(paper.ALL_MODELS) & (models["information"] == "training")
    return list(models.index[others])


def information_sets(results: BaseResults) -> dict[str, list[str]]:
    """Model names under a heading for each information set; no heading if there is only one."""
    sets = ordered(results).groupby("information", sort=False)
    plain = list(sets.groups) == ["training"]
    return {
        "" if plain else f"Information: {INFORMATION[known]}": list(models.index)
        for known, models in sets
    }


def skinns(results: BaseResults, through_network: bool) -> list[str]:
    """The SKINNs whose knowledge is a pre-trained network, or else those with a formula."""
    models = ordered(results)
    network = models["knowledge"].str.startswith(("DSNN-", "AE-"))
    return list(models.index[(models["family"] == "skinn") & (network == through_network)])


def transfer_models(results: BaseResults) -> list[str]:
    """The transfer-learning models and the SKINN that they are compared with, or none."""
    transfer = list(ordered(results).query("family == 'transfer'").index)
    return transfer and [*transfer, *present(results, [paper.TRANSFER_RIVAL])]


def symbol(parameter: str) -> str:
    """A parameter as the literature prints it: a Greek letter, a digit as a subscript."""
    match = re.fullmatch(rf"(v|{'|'.join(GREEK)})([0-9]?)", parameter)
    if not match:
        return parameter
    return GREEK.get(match[1], match[1]) + (match[2] and chr(ord("₀") + int(match[2])))
