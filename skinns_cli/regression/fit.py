"""Fit a SKINN to any table of data, with any differentiable g."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.estimation import weighting
from skinns_cli.estimation.inference.criterion import Criterion
from skinns_cli.estimation.inference.estimate import Inference, Verdict
from skinns_cli.estimation.inference.sandwich import infer
from skinns_cli.estimation.inference.settings import InferenceSettings
from skinns_cli.estimation.objective import expected_loss
from skinns_cli.estimation.parameters import Parameter
from skinns_cli.estimation.threads import one_thread
from skinns_cli.regression.observations import Features, RegressionSample
from skinns_cli.regression.paper import PAPER
from skinns_cli.regression.problem import Optimum, RegressionProblem
from skinns_cli.regression.results import FitStatistics, Predictor, Skinn, labelled
from skinns_cli.regression.settings import FitSettings
from skinns_cli.regression.solved import SOLVED
from skinns_cli.regression.theory import G, Theory

_RECIPES = {"solved": SOLVED, "paper": PAPER}


@one_thread()
@torch.enable_grad()
def fit(
    x: Features,
    y: ArrayLike,
    g: G,
    parameters: Sequence[Parameter] = (),
    *,
    knowledge_weight: float | Literal["forward", "variance-ratio"] = 1.0,
    collocation: Features | None = None,
    clusters: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    theory_only: Sequence[Any] = (),
    settings: FitSettings | None = None,
) -> Skinn:
    """Minimise mean (f(x) - y)^2 + lambda mean (f - g)^2 over a network f and g's parameters.

    `g(x, phi)` gets a frame's columns by name, or an array as [rows, columns]. The network sees
    all but those in `theory_only`. The second mean is over `collocation`, which is laid out like
    x and is x by default. `weights` multiply the squares of the rows of x. Rows that share a label
    in `clusters` may have related errors. `forward` needs the rows in order of time.
    """
    if not isinstance(settings := settings or FitSettings(), FitSettings):
        raise UserError(f"settings is {settings!r:.200}. Give a FitSettings.")
    sample = RegressionSample.of(x, y, weights, clusters, collocation, theory_only)
    theory = Theory(g, parameters, sample.columns)
    theory.check(sample.x, "x")
    if sample.points is not None:
        theory.check(sample.points, "collocation")
    if not sample.weight.all():
        sample = sample.where(sample.weight > 0)
    weight = _chosen_weight(knowledge_weight, sample, theory, settings)
    return _results(_problem(sample, theory, weight, settings))


def _problem(
    sample: RegressionSample, theory: Theory, weight: float, settings: FitSettings
) -> RegressionProblem:
    return RegressionProblem(sample, theory, weight, settings, _RECIPES[settings.recipe])


def _results(problem: RegressionProblem) -> Skinn:
    sample, theory, settings = problem.sample, problem.theory, problem.settings
    optimum = problem.optimum()
    predictor, phi = _predictor(problem, optimum), problem.phi(optimum.moves)
    statistics = FitStatistics(
        rows=len(sample.y),
        clusters=sample.clusters,
        recipe=settings.recipe,
        iterations=optimum.iterations,
        converged=optimum.converged,
        rmse=_rmse(sample, predictor(sample.x[:, sample.columns.features])),
        theory_rmse=_rmse(sample, theory(sample.x, phi).detach()),
    )
    return Skinn(
        {name: value.tolist() for name, value in theory.named(phi).items()},
        labelled(dict(zip(theory.space.labels, phi.tolist(), strict=True))),
        problem.weight,
        statistics,
        predictor,
        partial(_inference, sample, theory, phi if problem.weight else None, settings.seed),
    )


def _predictor(problem: RegressionProblem, optimum: Optimum) -> Predictor:
    return Predictor(problem.sample.columns, problem.scaling, optimum.network)


def _rmse(sample: RegressionSample, predicted: Tensor) -> float:
    return float((sample.weight * (predicted - sample.y).square()).mean().sqrt())


def _inference(
    sample: RegressionSample,
    theory: Theory,
    phi: Tensor | None,
    seed: int,
    settings: InferenceSettings,
) -> Inference:
    """Weighted least squares of y on g, from the trained `phi`, which is None if lambda is 0."""
    if phi is None or not len(phi):
        return Inference.refused(theory.space.labels, Verdict.UNIDENTIFIED)
    criterion = Criterion(
        theory.space,
        errors=lambda natural: sample.y - theory(sample.x, natural),
        values=partial(theory.of_each, sample.x),
        cell=torch.arange(len(sample.y)),
        cluster=sample.cluster,
        weight=sample.weight,
        in_time_order=sample.in_time_order,
    )
    return infer(criterion, phi, settings, seed, is_minimum=False)


def _chosen_weight(
    asked: float | str, sample: RegressionSample, theory: Theory, settings: FitSettings
) -> float:
    """Lambda: the number that was given, or the choice of the rule that was named."""
    if isinstance(asked, Real) and 0 <= float(asked) < math.inf:
        return float(asked)
    if asked == "variance-ratio":
        at_data = replace(sample, points=None)
        problem = _problem(at_data, theory, weighting.PILOT_WEIGHT, settings)
        pilot = problem.optimum()
        losses = (expected_loss(t, pilot.network, pilot.moves) for t in problem.minibatch_terms)
        return float(weighting.variance_ratio(*losses))
    if asked != "forward":
        raise UserError(
            f"knowledge_weight is {asked!r}. Give a number from 0, 'forward' or 'variance-ratio'."
        )
    held_out = math.ceil(sample.clusters * weighting.VALIDATION_SHARE)
    is_early = sample.cluster < sample.clusters - held_out
    if is_early.sum() < 2:
        raise UserError("Forward validation has no rows left to train on. Give more clusters.")
    earlier, later = sample.where(is_early), sample.where(~is_early)

    def validation_error(weight: float) -> Tensor:
        problem = _problem(earlier, theory, weight, settings)
        predicted = _predictor(problem, problem.optimum())(later.x[:, later.columns.features])
        return torch.tensor([_rmse(later, predicted)], dtype=torch.float64)

    return float(weighting.best_weight(validation_error))
