"""The experiment of Figures 6 and 7: each loss's gradients in a trained PINN and a SKINN."""

import time
from dataclasses import replace

import numpy as np
import torch

from skinns_cli.estimation.objective import backpropagate
from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.estimation.training import train
from skinns_cli.execution.store import Record
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Quotes
from skinns_cli.market.rows import joined
from skinns_cli.models import penalties
from skinns_cli.models.base import Context, History, contracts_of
from skinns_cli.models.neural import Neural
from skinns_cli.models.paper_recipe import untrained
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings, OptionTraining
from skinns_cli.pricing.black_scholes import black_scholes_call

_STEPS, _QUOTES, _BINS = 5000, 500, 61
_VOLATILITY, _NOISE = 0.2, 0.002


def gradient_experiment(windows: list[int]) -> list[Record]:
    started = time.perf_counter()
    columns = joined(_histograms("PINN", "PDE") + _histograms("SKINN", "knowledge"))
    return [Record(windows[0], time.perf_counter() - started, tables={"gradients": columns})]


def _histograms(kind: str, guidance: str) -> list[dict[str, np.ndarray]]:
    declared = REGISTRY[f"{kind}+BSM"]
    assert isinstance(declared, Neural) and declared.knowledge
    training = OptionTraining(steps=_STEPS, batch_size="full")
    # The same activation in both, so that only the loss differs.
    model = declared.configured(ModelSettings(training=training))
    block, network, terms = untrained(model.problem([_noisy_cross_section()], Context()), "silu")
    terms.append(penalties.boundary(block, None))
    parameters = declared.knowledge.parameters
    phi = ParameterSpace(parameters).split(train(network, terms, training, parameters).phi)
    rows = []
    for loss, term in zip(("data", guidance, "boundary"), terms, strict=True):
        backpropagate([term], network, phi)
        for layer, pair in enumerate(network.layer_gradients[:-1], start=1):
            for part, gradient in zip(("weights", "biases"), pair, strict=True):
                bins = min(_BINS, gradient.numel() // 4)
                density, edges = np.histogram(gradient.double().numpy(), bins, density=True)
                labels = {"model": kind, "loss": loss, "kind": part, "layer": layer}
                row = {name: np.full(bins, label) for name, label in labels.items()}
                rows.append(row | {"left": edges[:-1], "right": edges[1:], "density": density})
    return rows


def _noisy_cross_section() -> History:
    random = np.random.default_rng(0)
    date, ones = np.full(_QUOTES, np.datetime64("2000-01-03")), np.ones(_QUOTES)
    days = np.sort(random.integers(8, 365, _QUOTES))
    strike = random.uniform(0.7, 1.3, _QUOTES)
    quotes = Quotes(
        date, date + days, strike, ones, days / DAYS_A_YEAR, ones * 0.03, ones * 0, ones * np.nan
    )
    exact = black_scholes_call(contracts_of(quotes), torch.tensor(_VOLATILITY)).numpy()
    quotes = replace(quotes, mid=exact + random.normal(0, _NOISE, _QUOTES))
    return History(1, quotes)
