"""A recipe: how a network stands for prices, and how its objective is minimised."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from skinns_cli.estimation.network import Activation
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.base import Fit, Prediction, Side, for_side, with_slopes
from skinns_cli.models.features import DailyStates
from skinns_cli.models.guidance import Problem
from skinns_cli.models.settings import OptionTraining
from skinns_cli.pricing.contracts import Contracts


@dataclass(frozen=True)
class Recipe(ABC):
    """The recipe of one network model."""

    settings: OptionTraining
    knowledge: Knowledge | None
    activation: Activation  # the one that the paper gives the model
    is_skinn: bool

    version: ClassVar[int] = 1  # raise it when the same settings would give another fit
    converges: ClassVar[bool]  # whether a fit is the objective's minimum
    is_surface: ClassVar[bool] = False  # as `Model.is_surface`

    @property
    @abstractmethod
    def keys(self) -> tuple[str, ...]:
        """The training settings that it reads, besides those of the second loss."""

    @property
    @abstractmethod
    def network(self) -> dict[str, str | float]:
        """Its part of `Model.network`."""

    @property
    @abstractmethod
    def batched(self) -> bool:
        """Whether `fit` takes several windows at once."""

    def gains_from_batches(self, device: str) -> bool:
        return True

    @abstractmethod
    def fit(self, problem: Problem) -> list[Fit]:
        """One fit for each of the problem's windows."""

    @abstractmethod
    def variance_ratio(self, pilot: Problem) -> Tensor:
        """Lambda [windows] by Proposition 3, with the fit of `pilot` for the true function."""

    @abstractmethod
    def profile_weights(self, problem: Problem, contracts: Contracts) -> Tensor:
        """The weight [rows] of one window's quotes in the criterion for phi (equation 15)."""

    @abstractmethod
    def calls(
        self, fit: Fit, contracts: Contracts, side: Side, states: DailyStates | None
    ) -> Tensor:
        """Call prices over spot [rows], from a network that was fitted to `side`."""

    def predict(
        self, fit: Fit, contracts: Contracts, side: Side, states: DailyStates | None
    ) -> Prediction:
        """The prices and deltas of that side."""
        calls = with_slopes(
            lambda points, rows: self.calls(fit, points, side, states and states.at(rows)),
            contracts,
        )
        return for_side(calls, contracts, side)
