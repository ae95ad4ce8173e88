"""Phi at the minimum of the objective with the network profiled out: the paper's equation 15.

Where f is compared with the quotes y and with g at the same points, with weights p and q,

    p (f - y)² + q (f - g)²  =  (p + q) (f - (p y + q g) / (p + q))²  +  p q / (p + q) (y - g)².

The last term holds no network, so phi minimises it alone and the ridge cannot reach phi. The
network then has one target at each point, and nothing to weave between.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from skinns_cli.estimation.box import Box
from skinns_cli.estimation.calibration import Minima, local_minima
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.estimation.parameters import ParameterSpace, Phi
from skinns_cli.models.guidance import Problem, agree_with_knowledge
from skinns_cli.models.loss import USUAL_VOLATILITY
from skinns_cli.models.solved.candidates import LONGEST_BUMPED_PHI, candidate_pricer
from skinns_cli.models.solved.sample import Sample
from skinns_cli.models.solved.theory_shares import theory_shares

# Prices hardly feel a parameter like kappa, so phi first gets a tighter tolerance. One that the
# prices cannot determine would creep on for ever, so after this many steps it gets a looser one.
_TOLERANCE_FACTOR, _TIGHT_STEPS = 10, 30


def has_profile(problem: Problem) -> bool:
    """Whether the second loss is the distance from a g that can be calibrated on the cells."""
    theory = problem.knowledge
    return (
        problem.guidance is agree_with_knowledge
        and theory is not None
        and (theory.maturities, theory.moneyness, theory.features) == (None, None, ())
        and 0 < theory.parameter_count <= LONGEST_BUMPED_PHI
    )


class Blend(NamedTuple):
    """The two terms as one, at the cells [windows, 1, cells]."""

    targets: Tensor
    weights: Tensor
    rest: Tensor  # [windows]: the part of the objective that no network can remove


class Profile:
    """A theory at the cells of a sample. Masks and counts [windows] are on the CPU."""

    def __init__(self, problem: Problem, sample: Sample) -> None:
        assert problem.knowledge
        self._theory, self._cells = problem.knowledge, sample.pool.centres
        level = sample.encoding.level
        self._space = ParameterSpace(self._theory.parameters, level.device, torch.float64)
        self._box, self._pricer = Box(self._space), cache(self._pricer_of)
        settings, fixed = problem.settings, problem.calibrated_phi()
        steps, tolerance = settings.max_iterations, settings.tolerance
        self._limits = [
            CalibrationSettings(
                max_iterations=min(steps, _TIGHT_STEPS), tolerance=tolerance / _TOLERANCE_FACTOR
            ),
            CalibrationSettings(
                max_iterations=steps, tolerance=min(tolerance * _TOLERANCE_FACTOR, 0.5)
            ),
        ]
        weight = torch.as_tensor(problem.knowledge_weight).to(level).view(-1, 1, 1)
        self._quoted = sample.pool.shares
        self._shares = weight * theory_shares(sample.pool, sample.counts, settings)
        self._is_learned = fixed is None
        self.phi = self._start(level) if fixed is None else fixed.to(level)
        self.iterations = torch.zeros(len(level), dtype=torch.long)
        self.converged = torch.ones(len(level), dtype=torch.bool)

    def blend(self, targets: Tensor, scales: Tensor, ridge: Tensor, is_wanted: Tensor) -> Blend:
        """Learn the wanted windows' phi from the cells' `targets`, under its `ridge`."""
        of_quotes, of_theory = self._quoted * scales.square(), self._shares * scales.square()
        share = (of_theory / (of_quotes + of_theory)).nan_to_num()
        for limits in self._limits if self._is_learned else ():
            if not is_wanted.any():
                break
            found = self._minimum(targets, of_quotes * share, ridge, limits)
            self.phi = found.phi.where(is_wanted[:, None].to(ridge.device), self.phi)
            self.iterations += found.iterations.cpu() * is_wanted
            self.converged = found.converged.cpu().where(is_wanted, self.converged)
            is_wanted = is_wanted & ~self.converged
        gap = self._prices() - targets
        rest = (of_quotes * share * gap.square()).sum((1, 2))
        return Blend(targets + share * gap, of_quotes + of_theory, rest)

    def _start(self, level: Tensor) -> Tensor:
        """The declared start [windows, size], moved to each window's level of volatility."""
        theory, space = self._theory, self._space
        powers = level.new_tensor([p.volatility_power for p in theory.parameters for _ in p.starts])
        ratio = level.view(-1, 1) / (USUAL_VOLATILITY * theory.volatility_factor)
        return (space.start * ratio**powers).clamp(space.lower, space.upper)

    def _prices(self) -> Tensor:
        """The theory's calls at the cells. Where there are no quotes, none rises with the strike.

        Far from its quotes a polynomial in the strike can explode, and would swamp the objective.
        """
        # The pricer that the descent built, for as many candidates, is cheaper than a new one.
        windows, size = self.phi.shape
        candidates = self._space.split(self.phi.expand(size + 1, -1, -1))
        calls = self._pricer(tuple(range(windows)))(candidates)[0]
        falling = calls.cummin(2).values
        return calls.where(self._quoted.view_as(calls) > 0, falling).flatten(1)[:, None]

    def _minimum(
        self, targets: Tensor, weights: Tensor, ridge: Tensor, limits: CalibrationSettings
    ) -> Minima:
        has_ridge = any(len(p.starts) > 1 or p.prior < math.inf for p in self._theory.parameters)
        box, roots = self._box, weights.sqrt()
        origin, candidates = box.position(self._space.start), self.phi.shape[1] + 1

        def residuals(natural: Tensor, window: Tensor) -> Tensor:
            running = window[::candidates]
            phi = natural.unflatten(0, (-1, candidates))
            prices = self._pricer(tuple(running.tolist()))(self._space.split(phi.transpose(0, 1)))
            rows = running.to(natural.device)
            errors = (prices.flatten(2).transpose(0, 1) - targets[rows]) * roots[rows]
            if has_ridge:
                errors = torch.cat(
                    [errors, (box.position(phi) - origin) * ridge[rows, None].sqrt()], 2
                )
            return errors.flatten(0, 1)

        return local_minima(residuals, self._space, self.phi, limits)

    def _pricer_of(self, windows: tuple[int, ...]) -> Callable[[Phi], Tensor]:
        return candidate_pricer(self._theory, self._cells.at(list(windows)))
