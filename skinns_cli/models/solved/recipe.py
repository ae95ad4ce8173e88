"""The solved recipe: Levenberg-Marquardt, on a network whose output is log volatility."""

import torch
from torch import Tensor

from skinns_cli.estimation import weighting
from skinns_cli.models.base import Fit, Side
from skinns_cli.models.features import DailyStates
from skinns_cli.models.guidance import Problem
from skinns_cli.models.recipe import Recipe
from skinns_cli.models.settings import OptionTraining
from skinns_cli.models.solved.fitting import Fitting
from skinns_cli.models.solved.sample import Sample
from skinns_cli.models.solved.surface import solved_calls
from skinns_cli.models.solved.theory_shares import theory_shares
from skinns_cli.pricing.contracts import Contracts


class SolvedRecipe(Recipe):
    version = 2
    converges = True
    batched = True
    is_surface = True

    @property
    def keys(self) -> tuple[str, ...]:
        own = OptionTraining.own_keys["solved"]
        read = (key for key in own if self.is_skinn or key != "arbitrage_free")
        return ("layers", "width", "seed", *read)

    @property
    def network(self) -> dict[str, str | float]:
        constrained = int(self._is_constrained)
        return {"ridge": self.settings.ridge, "activation": "silu", "constrained": constrained}

    @property
    def _is_constrained(self) -> bool:
        return self.is_skinn and self.settings.arbitrage_free

    def gains_from_batches(self, device: str) -> bool:
        return device != "cpu"

    def fit(self, problem: Problem) -> list[Fit]:
        with torch.inference_mode():  # the tensors are small, so this saves a fifth of the time
            fitting = Fitting(problem)
            fitting.minimise()
            if self._is_constrained:
                fitting.remove_arbitrage()
        return fitting.fits()

    @torch.no_grad()
    def variance_ratio(self, pilot: Problem) -> Tensor:
        fitting = Fitting(pilot)
        fitting.minimise()
        data = fitting.data_loss().cpu()
        guidance = (fitting.objective - data).relu() / pilot.knowledge_weight
        return weighting.variance_ratio(data, guidance)

    def profile_weights(self, problem: Problem, contracts: Contracts) -> Tensor:
        sample = Sample(problem)
        pool = sample.pool
        of_theory = problem.knowledge_weight * theory_shares(pool, sample.counts, self.settings)
        weights = (of_theory / (pool.shares + of_theory)).nan_to_num().flatten()
        return weights[pool.locate(contracts.at((None, None))).flatten()]

    def calls(
        self, fit: Fit, contracts: Contracts, side: Side, states: DailyStates | None
    ) -> Tensor:
        return solved_calls(fit.tensors, contracts, states, self.knowledge)
