"""The base of every network's pre-training, with its resumable schedule."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.network import Activation, Network, State, initial_state
from skinns_cli.estimation.objective import Term
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.estimation.settings import TrainingSettings
from skinns_cli.estimation.training import train

_STEPS_A_ROUND = 4000
_FINAL_RATE_SHARE = 0.002
_EXAMPLES, _ROWS, _FRESH = range(3)  # random streams


@dataclass(frozen=True)
class Pretraining(ABC):
    examples: int
    steps: int
    seed: int
    _: KW_ONLY
    activation: Activation = "silu"
    learning_rate: float
    batch_size: int
    examples_in_memory: int

    @abstractmethod
    def start(self) -> State:
        """The untrained weights."""

    @abstractmethod
    def table(self, rows: int, random: np.random.Generator) -> Tensor:
        """Newly drawn training examples [rows, columns]."""

    @abstractmethod
    def term(self, rows: RowSampler) -> Term:
        """The loss on rows of the table."""

    @abstractmethod
    def finished(self, state: State) -> tuple[State, dict[str, float]]:
        """The weights to store, and their errors on fresh draws in basis points of spot."""

    def fresh_random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, _FRESH])

    def rounds(self, state: State, done: int = 0) -> Iterator[State]:
        """The weights after each round. A round depends on nothing but the weights before it.

        Examples beyond what memory holds are drawn a pool at a time, and used by rounds in turn.
        """
        pools = math.ceil(self.examples / self.examples_in_memory)
        count = max(math.ceil(self.steps / _STEPS_A_ROUND), pools)
        pool, table = -1, torch.empty(0)
        for number in range(done, count):
            if pool != number * pools // count:
                pool = number * pools // count
                del table  # frees the last pool first
                random = np.random.default_rng([self.seed, _EXAMPLES, pool])
                table = self.table(math.ceil(self.examples / pools), random)
            rows = RowSampler([table], self.batch_size, [(self.seed, _ROWS, number)])
            first, last = (self._rate(edge / count) for edge in (number, number + 1))
            settings = TrainingSettings(
                steps=math.ceil(self.steps / count),
                learning_rate=first,
                final_rate_share=last / first,
                averaged_share=0.1,
            )
            network = Network([state], self.activation)
            train(network, [self.term(rows)], settings)
            del rows
            if not network.values.isfinite().all():
                raise FloatingPointError(f"pre-training diverged in round {number + 1} of {count}")
            state = network.state(0)
            yield state

    def _rate(self, progress: float) -> float:
        return self.learning_rate * (_FINAL_RATE_SHARE + (1 - progress) ** 2)


def deep_state(sizes: Sequence[int], seed: int) -> State:
    """Torch's initial weights, with the hidden ones enlarged so that a signal survives depth."""
    state = initial_state(sizes, seed)
    for layer in range(1, len(sizes) - 2):
        state[f"weight_{layer}"] *= 2.4
    return state


def error_summary(residuals: Tensor) -> dict[str, float]:
    points = 1e4 * residuals.abs()
    return {"rmse_bp": float(points.square().mean().sqrt()), "largest_bp": float(points.max())}
