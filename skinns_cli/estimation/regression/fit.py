"""A SKINN for any data and any differentiable g."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.common.settings import choice
from skinns_cli.estimation import weighting
from skinns_cli.estimation.inference.criterion import Criterion
from skinns_cli.estimation.inference.estimate import Inference, Verdict
from skinns_cli.estimation.inference.sandwich import infer
from skinns_cli.estimation.inference.settings import InferenceSettings
from skinns_cli.estimation.network import Activation, Network, quick_start_state
from skinns_cli.estimation.objective import Draw, Term, data_term, mean_square
from skinns_cli.estimation.parameters import Parameter, ParameterSpace, Phi
from skinns_cli.estimation.regression.observations import (
    Columns,
    Features,
    check_alignment,
    cluster_numbers,
    column,
)
from skinns_cli.estimation.regression.theory import G, Theory
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.estimation.settings import TrainingSettings
from skinns_cli.estimation.training import train

_FEWEST_ROWS = 5
_ROWS_AT_ONCE = 1 << 14


class FitSettings(TrainingSettings):
    """The study's training settings, with defaults that aim at the objective's minimum."""

    activation: Activation = choice("silu", "Of the hidden layers.")
    steps: int = choice(1000, "Adam steps; phi is held for the first half.", ge=2, le=10**7)
    learning_rate: float = choice(0.01, "Adam's first rate for the network.", gt=0)
    final_rate_share: float = choice(0.02, "The rate falls along a cosine to this.", ge=0, le=1)
    phi_learning_rate: float = choice(0.003, "In units that move g by y's deviation.", ge=0)


@dataclass(frozen=True)
class _Sample:
    columns: Columns
    x: Tensor  # [rows, features]
    y: Tensor
    cluster: Tensor
    points: Tensor | None  # of collocation, if not the rows of x


class Skinn:
    """A fitted model. `fit` makes it."""

    def __init__(
        self, sample: _Sample, theory: Theory, weight: float, settings: FitSettings
    ) -> None:
        self.knowledge_weight = weight
        self._sample, self._theory, self._settings = sample, theory, settings
        both = torch.column_stack([sample.x, sample.y])
        spread, self._centre = torch.std_mean(both, dim=0)
        self._scale = spread.where(spread > 1e-12 * self._centre.abs(), 1)
        self._origin, self._units = theory.starting_point(sample.x, sample.y, settings.seed)
        sizes = [sample.columns.width, *[settings.width] * settings.layers, 1]
        self._network = Network([quick_start_state(sizes, settings.seed)], settings.activation)
        points = sample.x if sample.points is None else sample.points
        self._points = self._sampler(points, stream=1)
        rows = self._sampler(((both - self._centre) / self._scale).float(), stream=0)
        self._terms = [data_term(rows), Term(self._knowledge_draw, weight)]
        self._moves = self._train()

    @property
    def phi(self) -> dict[str, Any]:
        """The structural parameters by name: floats, or lists for vectors."""
        named = self._theory.named(self._natural(self._moves))
        return {name: value.tolist() for name, value in named.items()}

    def predict(self, x: Features) -> NDArray[np.float64]:
        """The network's value for each row."""
        parts = self._sample.columns.table(x, "x").split(_ROWS_AT_ONCE)
        outputs = torch.cat([self._network(self._features(part))[0, 0] for part in parts])
        return (outputs.double() * self._scale[-1] + self._centre[-1]).numpy()

    def inference(self, settings: InferenceSettings | None = None) -> Inference:
        """The estimate of phi and its covariance, for intervals and `wald` tests."""
        sample, theory = self._sample, self._theory
        if not self.knowledge_weight or not theory.space.labels:
            return Inference.refused(theory.space.labels, Verdict.UNIDENTIFIED)
        criterion = Criterion(
            theory.space,
            errors=lambda natural: sample.y - theory(sample.x, natural),
            values=partial(theory.of_each, sample.x),
            cell=torch.arange(len(sample.y)),
            cluster=sample.cluster,
            weight=torch.ones_like(sample.y),
            in_time_order=False,
        )
        start, seed = self._natural(self._moves), self._settings.seed
        return infer(criterion, start, settings or InferenceSettings(), seed, is_minimum=False)

    def summary(self, settings: InferenceSettings | None = None) -> pd.DataFrame:
        """A row for each parameter, with the columns of a study's `parameters.csv`."""
        value = self._natural(self._moves)
        columns = {"value": value.numpy(), **self.inference(settings).columns(value)}
        return pd.DataFrame(columns, pd.Index(self._theory.space.labels, name="parameter"))

    def _sampler(self, table: Tensor, stream: int) -> RowSampler:
        size = self._settings.batch_size
        size = "full" if size == "full" or len(table) <= size else size
        return RowSampler([table], size, [(self._settings.seed, stream)])

    def _features(self, table: Tensor) -> Tensor:
        return ((table - self._centre[:-1]) / self._scale[:-1]).float().T[None]

    def _natural(self, moves: Phi) -> Tensor:
        """Training sees phi as `moves` from its start."""
        raw = self._origin + self._units * moves["moves"].flatten() if moves else self._origin
        return self._theory.space.natural(raw)

    def _knowledge_draw(self) -> Draw:
        points = self._points.draw()[0].T

        def distance(f: Tensor, moves: Phi) -> Tensor:
            g = self._theory(points, self._natural(moves))
            return mean_square(f - ((g - self._centre[-1]) / self._scale[-1]).float())

        return self._features(points), distance

    def _train(self) -> Phi:
        """Phi waits while the network is untrained, since that would only drag it away."""
        settings, size = self._settings, len(self._origin)
        moves = [Parameter("moves", [0.0] * size)] if size else []
        waiting = {"steps": settings.steps // 2, "phi_learning_rate": 0}
        joint = {"steps": settings.steps - settings.steps // 2}
        for changes in (waiting, joint):
            trained = train(self._network, self._terms, settings.model_copy(update=changes), moves)
            if trained.failures[0]:
                raise UserError(
                    f"The {trained.failures[0]}. Bound the parameters so that g and its gradient "
                    "stay finite, or lower the learning rates."
                )
        return ParameterSpace(moves).split(trained.phi)

    def _variance_ratio(self) -> float:
        return float(weighting.variance_ratio(self._network, self._moves, self._terms))


def fit(
    x: Features,
    y: ArrayLike,
    g: G,
    parameters: Sequence[Parameter] = (),
    *,
    knowledge_weight: float | Literal["forward", "variance-ratio"] = 1.0,
    collocation: Features | None = None,
    clusters: ArrayLike | None = None,
    settings: FitSettings | None = None,
) -> Skinn:
    """Minimise mean (f(x) - y)^2 + lambda mean (f - g)^2 over a network f and g's parameters.

    `g(x, phi)` gets a frame's columns by name, or an array as [rows, features]. The second mean
    is over `collocation`, which is laid out like x and is x by default. Rows that share a label
    in `clusters` may have related errors. `forward` needs the rows in order of time.
    """
    settings = settings or FitSettings()
    check_alignment(x=x, y=y, clusters=clusters)
    columns = Columns.of(x)
    table, target = columns.table(x, "x"), column(y, "y")
    if len(table) != len(target) or len(table) < _FEWEST_ROWS:
        raise UserError(
            f"x has {len(table)} rows and y has {len(target)}. "
            f"Give the same number, and at least {_FEWEST_ROWS}."
        )
    points = None if collocation is None else columns.table(collocation, "collocation")
    sample = _Sample(columns, table, target, cluster_numbers(clusters, len(table)), points)
    theory = Theory(g, parameters, columns)
    theory.check(table, "x")
    if points is not None:
        if not len(points):
            raise UserError("collocation has no rows. Give some, or leave it out.")
        theory.check(points, "collocation")
    with torch.enable_grad():
        return Skinn(sample, theory, _weight(knowledge_weight, sample, theory, settings), settings)


def _weight(asked: float | str, sample: _Sample, theory: Theory, settings: FitSettings) -> float:
    if isinstance(asked, Real) and 0 <= float(asked) < math.inf:
        return float(asked)
    if asked == "variance-ratio":
        at_data = replace(sample, points=None)
        return Skinn(at_data, theory, weighting.PILOT_WEIGHT, settings)._variance_ratio()
    if asked != "forward":
        raise UserError(
            f"knowledge_weight is {asked!r}. Give a number from 0, 'forward' or 'variance-ratio'."
        )
    clusters = int(sample.cluster.max()) + 1
    is_early = sample.cluster < clusters - math.ceil(clusters * weighting.VALIDATION_SHARE)
    if is_early.sum() < 2:
        raise UserError("Forward validation has no rows left to train on. Give more clusters.")
    earlier = replace(
        sample, x=sample.x[is_early], y=sample.y[is_early], cluster=sample.cluster[is_early]
    )

    def validation_error(weight: float) -> Tensor:
        predicted = Skinn(earlier, theory, weight, settings).predict(sample.x[~is_early])
        return (torch.from_numpy(predicted) - sample.y[~is_early]).square().mean()[None]

    return float(weighting.best_weight(validation_error))
