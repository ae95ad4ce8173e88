"""Hands a window's quotes to `estimation.inference`, and stores the result with the fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from skinns_cli.estimation.inference.criterion import Criterion
from skinns_cli.estimation.inference.estimate import Inference, Verdict
from skinns_cli.estimation.inference.sandwich import MOST_PARAMETERS, infer
from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.market.curves import run_numbers
from skinns_cli.models.base import Fit, History, Side, as_calls
from skinns_cli.models.calibrate import Cells, calibration_sample
from skinns_cli.models.level import suited
from skinns_cli.models.loss import quote_scales
from skinns_cli.models.settings import ModelSettings
from skinns_cli.pricing.contracts import Contracts

ProfileWeights = Callable[[History, float, Contracts], Tensor]
"""From a window and its lambda, to the weight of each contract in a SKINN's criterion."""


def with_inference(
    settings: ModelSettings,
    side: Side,
    knowledge: Knowledge,
    histories: Sequence[History],
    fits: list[Fit],
    learned: ProfileWeights | None = None,
    has_profile: bool = True,
) -> list[Fit]:
    """The same fits with their standard errors, if the settings ask for them.

    Phi is `learned` with a network, under those weights, or else calibrated. Without
    `has_profile`, the network's second loss is not a distance from a g that prices the quotes.
    """
    if not settings.inference or not knowledge.parameters:
        return fits

    def measured(history: History, fit: Fit) -> Inference:
        theory = suited(knowledge, history.quotes, side)
        space = ParameterSpace(theory.parameters, dtype=torch.float64)
        weight = 0.0
        if learned:
            weight = float(fit.statistics.get("lambda", settings.training.knowledge_weight))
        if not has_profile or fit.failure:
            return Inference.refused(space.labels, Verdict.UNAVAILABLE)
        if len(space.labels) > MOST_PARAMETERS:
            return Inference.refused(space.labels, Verdict.TOO_MANY_PARAMETERS)
        if learned and not weight:
            return Inference.refused(space.labels, Verdict.UNIDENTIFIED)
        weigh = learned and partial(learned, history, weight)
        criterion = _criterion(settings, side, theory, space, history, weigh)
        phi = fit.tensors["phi"]
        found = infer(
            criterion, phi, settings.standard_errors, history.window, is_minimum=not learned
        )
        return found.transformed(knowledge.reported)

    done: dict[int, Fit] = {}  # a part of a block is filled up with repeats
    for history, fit in zip(histories, fits, strict=True):
        if history.window not in done:
            done[history.window] = _with(fit, measured(history, fit))
    return [done[history.window] for history in histories]


def _with(fit: Fit, inference: Inference) -> Fit:
    columns = inference.columns(torch.tensor(fit.parameters["value"]))
    persistence = {"score_autocorrelation": inference.autocorrelation}
    return replace(
        fit,
        tensors=fit.tensors | inference.state(),
        parameters={**fit.parameters, **columns},
        statistics={**fit.statistics, **(persistence if inference.is_ok.any() else {})},
    )


def _criterion(
    settings: ModelSettings,
    side: Side,
    knowledge: Knowledge,
    space: ParameterSpace,
    history: History,
    weigh: Callable[[Contracts], Tensor] | None,
) -> Criterion:
    """On the rows and cells that a calibration uses, so that it measures that very estimator."""
    quotes = calibration_sample(history.quotes, settings.calibration, history.window)
    contracts, calls = as_calls(quotes, side)
    scales = quote_scales(contracts, calls, settings.training.loss)
    cells = Cells(knowledge, space, contracts, scales)
    relative = scales / cells.scale.flatten()[cells.cell]

    def errors(natural: Tensor) -> Tensor:
        return (calls - knowledge.calls(contracts, space.split(natural[None]))) * relative

    weights = weigh(contracts) if weigh else torch.ones_like(calls)
    return Criterion(
        space,
        errors=errors,
        values=lambda candidates: cells.prices(candidates).flatten(1),
        cell=cells.cell,
        cluster=torch.from_numpy(run_numbers(quotes.date) // settings.standard_errors.cluster_days),
        weight=(cells.mean(weights) * cells.scale.square()).flatten(),
    )
