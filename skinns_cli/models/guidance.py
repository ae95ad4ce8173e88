"""The second loss of a guided network, and the knowledge loss of a SKINN, under either recipe."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from skinns_cli.estimation.objective import Collocation, Error, Squares, knowledge_term
from skinns_cli.estimation.parameters import Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.base import History, Side
from skinns_cli.models.collocation import Axis
from skinns_cli.models.features import FeatureScaling, TrainingFeatures
from skinns_cli.models.settings import OptionTraining
from skinns_cli.pricing.contracts import Contracts


class Grid(NamedTuple):
    """A set of collocation points [windows, maturities, strikes]."""

    points: Contracts
    scales: Tensor | None  # what the error at each point is multiplied by, if anything


class Block(ABC):
    """The windows that are fitted together, and what a recipe's network makes of contracts.

    Outputs are [..., windows, 1, rows], and prices are [..., *the points' shape].
    """

    _problem: "Problem"
    unit: Tensor | float = 1.0  # the price error that makes a residual of one
    per_strike = False  # whether the network's output is the price over strike

    @abstractmethod
    def grids(self, maturities: Axis = None, moneyness: Axis = None) -> list[Grid]:
        """The sets of collocation points, on the training device. Steps take them in turn."""

    @abstractmethod
    def features(self, points: Contracts) -> Tensor:
        """The network's inputs [windows, features, rows], with those of the points' `states`."""

    def with_states(
        self, price: Callable[[Phi], Tensor], knowledge: Knowledge, points: Contracts
    ) -> Callable[[Phi], Tensor]:
        """`price`, given the features that the knowledge reads at these points."""
        if not knowledge.features:
            return price
        rows = self.states(points).to(points.moneyness).unflatten(2, points.moneyness.shape[1:])
        states = dict(zip(self._problem.feature_names, rows.unbind(1), strict=True))

        def priced(phi: Phi) -> Tensor:
            leading = next(iter(phi.values())).shape[:-2]
            return price(phi | {n: states[n].expand(*leading, -1, -1) for n in knowledge.features})

        return priced

    def states(self, points: Contracts) -> Tensor:
        """The features [windows, features, rows] at the points. A stencil's points share them."""
        problem, shape = self._problem, points.moneyness.shape[1:]
        if not problem.feature_names:
            return points.moneyness.new_empty(len(problem.histories), 0, shape.numel())
        states = [w.states(shape[-2:].numel()) for w in problem.features]
        return torch.stack(states).repeat(1, 1, shape[:-2].numel()).to(problem.device)

    @abstractmethod
    def call_pricer(self, points: Contracts) -> Callable[[Tensor], Tensor]:
        """From the network's outputs at these points, to the prices over spot of their calls."""

    @abstractmethod
    def error(self, grid: Grid) -> Error:
        """From the outputs and the calls' prices that they should match, to residuals."""

    def pricer(self, knowledge: Knowledge, points: Contracts) -> Callable[[Phi], Tensor]:
        """g at these points, for phi as the recipe's optimiser gives it."""
        return knowledge.pricer(points)

    def transform(
        self, build: Callable[[Contracts], Callable[[Tensor], Tensor]], points: Contracts
    ) -> Callable[[Tensor], Tensor]:
        """`build(points)`, a function of prices, for prices as the optimiser gives them."""
        return build(points)

    def phi_slopes(self, knowledge: Knowledge, grid: Grid) -> Callable[[Phi], Tensor] | None:
        """The `phi_slopes` of the knowledge loss, if the recipe has a use for them."""
        return None


Guidance = Callable[[Block, Knowledge | None], Squares]
"""Builds a loss term of weight one; the model multiplies it by lambda."""


@dataclass(frozen=True)
class Problem:
    """What a recipe is asked to fit."""

    histories: Sequence[History]
    settings: OptionTraining
    side: Side
    device: str
    guidance: Guidance | None
    knowledge: Knowledge | None
    knowledge_weight: float | Tensor  # lambda; a tensor gives each window its own
    feature_names: tuple[str, ...] = ()
    volatility_factor: float = 1.0  # of all the windows; `knowledge` is stretched by it
    first_phi: Tensor | None = None  # [windows, size]: the network and phi start from g at this phi

    @cached_property
    def features(self) -> list[TrainingFeatures]:
        explores = bool(self.knowledge and self.knowledge.features)
        return [TrainingFeatures(self.feature_names, h, explores) for h in self.histories]

    @cached_property
    def scaling(self) -> FeatureScaling:
        return FeatureScaling.stacked([window.scaling for window in self.features], self.device)

    def guiding_terms(self, block: Block) -> list[Squares]:
        """The terms of the objective besides the data's."""
        if self.guidance is None:
            return []
        return [replace(self.guidance(block, self.knowledge), weight=self.knowledge_weight)]

    def calibrated_phi(self) -> Tensor | None:
        """The phi [windows, size] that is to be held fixed, or None if it is learned."""
        if self.knowledge is None or self.settings.phi == "learned":
            return None
        return torch.stack([h.parents[self.knowledge.name].tensors["phi"] for h in self.histories])


def agree_with_knowledge(block: Block, knowledge: Knowledge | None) -> Squares:
    """The second sum of equation 13."""
    assert knowledge is not None
    grids = block.grids(knowledge.maturities, knowledge.moneyness)

    def point_set(grid: Grid) -> Collocation:
        g = block.with_states(block.pricer(knowledge, grid.points), knowledge, grid.points)
        return Collocation(block.features(grid.points), g, block.error(grid))

    term = knowledge_term([point_set(grid) for grid in grids], weight=1.0)
    return replace(term, phi_slopes=block.phi_slopes(knowledge, grids[0]))
