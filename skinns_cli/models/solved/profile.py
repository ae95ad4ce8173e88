"""Phi at the minimum of the objective with the network profiled out: the paper's equation 15.

Where f is compared with the quotes y and with g at the same points, with weights p and q,

    p (f - y)² + q (f - g)²  =  (p + q) (f - (p y + q g) / (p + q))²  +  p q / (p + q) (y - g)².

The last term holds no network, so phi minimises it alone and the ridge cannot reach phi. The
network then has one target at each point, and nothing to weave between.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from skinns_cli.estimation.box import Box
from skinns_cli.estimation.calibration import Minima, local_minima
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.estimation.parameters import ParameterSpace, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.guidance import Problem, agree_with_knowledge
from skinns_cli.models.loss import USUAL_VOLATILITY
from skinns_cli.models.solved.block import LONGEST_BUMPED_PHI, candidate_pricer
from skinns_cli.pricing.contracts import Contracts


def has_profile(problem: Problem) -> bool:
    """Whether the second loss is the distance from a g that can be calibrated on the cells."""
    theory = problem.knowledge
    return (
        problem.guidance is agree_with_knowledge
        and theory is not None
        and (theory.maturities, theory.moneyness, theory.features) == (None, None, ())
        and 0 < theory.parameter_count <= LONGEST_BUMPED_PHI
    )


class Profile:
    """A theory at the cells [windows, maturities, strikes]. Prices are [windows, 1, cells]."""

    def __init__(self, theory: Knowledge, cells: Contracts) -> None:
        self._theory, self._cells = theory, cells
        self._space = ParameterSpace(theory.parameters, cells.moneyness.device, torch.float64)
        self._box = Box(self._space)
        self._pricer = cache(self._pricer_of)

    def start(self, level: Tensor) -> Tensor:
        """The declared start [windows, size], moved to each window's level of volatility."""
        powers = [p.volatility_power for p in self._theory.parameters for _ in p.starts]
        ratio = level.view(-1, 1) / (USUAL_VOLATILITY * self._theory.volatility_factor)
        return (self._space.start * ratio ** level.new_tensor(powers)).clamp(
            self._space.lower, self._space.upper
        )

    def prices(self, phi: Tensor) -> Tensor:
        price = self._pricer(tuple(range(len(phi))))
        return price(self._space.split(phi.expand(phi.shape[1] + 1, -1, -1)))[0].flatten(1)[:, None]

    def minimum(
        self,
        start: Tensor,
        targets: Tensor,
        weights: Tensor,
        ridge: Tensor | None,
        settings: CalibrationSettings,
    ) -> Minima:
        """Of the weighted squares of g less `targets`, with any `ridge` [windows, size] on phi."""
        box, roots = self._box, weights.sqrt()
        origin, candidates = box.position(self._space.start), start.shape[1] + 1

        def residuals(natural: Tensor, window: Tensor) -> Tensor:
            running = window[::candidates]
            phi = natural.unflatten(0, (-1, candidates))
            prices = self._pricer(tuple(running.tolist()))(self._space.split(phi.transpose(0, 1)))
            rows = running.to(natural.device)
            errors = (prices.flatten(2).transpose(0, 1) - targets[rows]) * roots[rows]
            if ridge is not None:
                errors = torch.cat(
                    [errors, (box.position(phi) - origin) * ridge[rows, None].sqrt()], 2
                )
            return errors.flatten(0, 1)

        return local_minima(residuals, self._space, start, settings)

    def _pricer_of(self, windows: tuple[int, ...]) -> Callable[[Phi], Tensor]:
        return candidate_pricer(self._theory, self._cells.at(list(windows)))
