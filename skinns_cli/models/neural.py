"""A network fitted to the quotes and, for all but the plain one, to a second loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.inference.sandwich import MOST_PARAMETERS
from skinns_cli.estimation.network import Activation
from skinns_cli.estimation.weighting import PILOT_WEIGHT
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import (
    Context,
    Fit,
    History,
    MarketDays,
    Model,
    Needs,
    Prediction,
    contracts_of,
)
from skinns_cli.models.features import (
    DailyStates,
    TrainingFeatures,
    daily_states,
    feature_needs,
    feature_values,
)
from skinns_cli.models.guidance import Guidance, Problem, agree_with_knowledge
from skinns_cli.models.inference import with_inference
from skinns_cli.models.level import volatility_factor
from skinns_cli.models.paper_recipe import PaperRecipe
from skinns_cli.models.recent_errors import carried, carried_calls, with_last_errors
from skinns_cli.models.recipe import Recipe
from skinns_cli.models.settings import ModelSettings, OptionTraining
from skinns_cli.models.solved.recipe import SolvedRecipe
from skinns_cli.models.weighting import forward_validation, with_weights
from skinns_cli.pricing.contracts import Contracts

_RECIPES: dict[str, type[Recipe]] = {"solved": SolvedRecipe, "paper": PaperRecipe}
_GUIDANCE_KEYS = (
    *("knowledge_weight", "collocation", "collocation_margin"),
    *("collocation_maturities", "collocation_strikes"),
)


@dataclass(frozen=True, kw_only=True)
class Neural(Model):
    guidance: Guidance | None = None
    activation: Activation = "relu"  # under the paper's recipe; a solved network is always SiLU
    is_skinn: bool = False  # if so, the solved recipe keeps it free of arbitrage
    is_trial: bool = False  # whether it is fitted only to choose lambda
    features: tuple[str, ...] = ()  # daily inputs that it has whatever `training.features` says
    is_always_solved: bool = False  # for a model that has no counterpart in the paper

    def configured(self, settings: ModelSettings) -> Self:
        return super().configured(_solved(settings) if self.is_always_solved else settings)

    @property
    def feature_names(self) -> tuple[str, ...]:
        read = self.knowledge.features if self.knowledge else ()
        return tuple(dict.fromkeys((*read, *self.features, *self.settings.training.features)))

    @property
    def recipe(self) -> Recipe:
        training = self.settings.training
        return _RECIPES[training.recipe](training, self.knowledge, self.activation, self.is_skinn)

    @property
    def version(self) -> int:  # type: ignore[override]
        return self.recipe.version

    @property
    def needs(self) -> Needs:
        keys = ("recipe", "loss", "features", *self.recipe.keys)
        keys += _GUIDANCE_KEYS if self.guidance else ()
        names = tuple(f"training.{key}" for key in keys)
        if self.knowledge is None:
            return feature_needs(self.feature_names, names)
        inference = () if self.knowledge.features else self.settings.inference_needs
        is_calibrated = self.settings.training.phi == "calibrated"
        return replace(
            feature_needs(self.feature_names, (*names, "training.phi", *inference)),
            parents=(self.knowledge.name,) if is_calibrated else (),
        )

    @property
    def is_surface(self) -> bool:
        return self.recipe.is_surface

    @property
    def batched(self) -> bool:
        return self.recipe.batched

    @property
    def network(self) -> dict[str, str | float]:
        shared = self.settings.training.model_dump(include={"recipe", "layers"})
        return shared | self.recipe.network | {"frozen_layers": 0}

    def theory(self, context: Context) -> Knowledge | None:
        """The knowledge to train with. Override it where that needs pre-trained weights."""
        return self.knowledge

    def problem(
        self, histories: Sequence[History], context: Context, weights: float | Tensor = 1.0
    ) -> Problem:
        """What the recipe is asked to fit, with `weights` for lambda."""
        settings, knowledge = self.settings.training, self.theory(context)
        side, device = context.side, context.device
        factor = volatility_factor(histories[0].quotes, side)
        guided = (self.guidance, knowledge and knowledge.stretched(factor), weights)
        return Problem(histories, settings, side, device, *guided, self.feature_names, factor)

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        if len(histories) == 1:
            return self._fit_block(histories, context)
        if not self.recipe.gains_from_batches(context.device):
            # A block is filled up with repeats of one history.
            distinct = {id(history): history for history in histories}
            alone = {key: self.fit([history], context)[0] for key, history in distinct.items()}
            return [alone[id(history)] for history in histories]
        # A block shares its bounds, so each level of volatility gets a block of its own.
        factors = [volatility_factor(history.quotes, context.side) for history in histories]
        blocks = {}
        for factor, filler in dict(zip(factors, histories, strict=True)).items():
            alike = [h if f == factor else filler for h, f in zip(histories, factors, strict=True)]
            blocks[factor] = self._fit_block(alike, context)
        return [blocks[factor][slot] for slot, factor in enumerate(factors)]

    def _fit_block(self, histories: Sequence[History], context: Context) -> list[Fit]:
        weights = self._knowledge_weights(histories, context)
        fits = self._fitted(histories, context, weights)
        if self.is_trial or (knowledge := self.theory(context)) is None:
            return with_weights(fits, weights)
        if not self.recipe.converges and 0 < knowledge.parameter_count <= MOST_PARAMETERS:
            fits = self._with_converged_phi(fits, histories, context, weights)
        return self.inferred(histories, with_weights(fits, weights), context)

    def inferred(
        self, histories: Sequence[History], fits: list[Fit], context: Context
    ) -> list[Fit]:
        if (knowledge := self.theory(context)) is None or knowledge.features:
            return fits

        def weights(history: History, knowledge_weight: float, contracts: Contracts) -> Tensor:
            problem = self.problem([history], replace(context, device="cpu"), knowledge_weight)
            return self.recipe.profile_weights(problem, contracts)

        learned = None if self.needs.parents else weights
        has_profile = not learned or self.guidance is agree_with_knowledge
        return with_inference(
            self.settings, context.side, knowledge, histories, fits, learned, has_profile
        )

    def calls(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Tensor:
        if not self.feature_names:
            return self.recipe.calls(fit, contracts, context.side, None)
        states, dates = daily_states(self.feature_names, days, len(contracts.moneyness))
        calls = self.recipe.calls(fit, contracts, context.side, states)
        return carried_calls(calls, fit, contracts, dates)

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Prediction:
        if not self.feature_names:
            return self.recipe.predict(fit, contracts, context.side, None)
        states, dates = daily_states(self.feature_names, days, len(contracts.moneyness))
        prediction = self.recipe.predict(fit, contracts, context.side, states)
        return carried(prediction, fit, contracts, dates, context.side)

    def training_calls(
        self, fit: Fit, quotes: Quotes, history: History, context: Context
    ) -> Tensor:
        if not self.feature_names:
            return super().training_calls(fit, quotes, history, context)
        values = feature_values(self.feature_names, history.series, quotes.date)
        states = DailyStates(values, torch.zeros_like(values))
        return self.recipe.calls(fit, contracts_of(quotes), context.side, states)

    def _fitted(
        self, histories: Sequence[History], context: Context, weights: float | Tensor
    ) -> list[Fit]:
        problem = self.problem(histories, context, weights)
        fits = self.recipe.fit(problem)
        if not self.feature_names:
            return fits

        def completed(fit: Fit, features: TrainingFeatures, history: History) -> Fit:
            fit = replace(fit, tensors=fit.tensors | features.scaling.state())
            return with_last_errors(self, fit, history, context)

        return list(map(completed, fits, problem.features, histories))

    def _knowledge_weights(self, histories: Sequence[History], context: Context) -> float | Tensor:
        """Lambda: the number that was set, or what its rule chooses [windows]."""
        setting = self.settings.training.knowledge_weight if self.guidance else 0.0
        if not isinstance(setting, str):
            return setting
        if setting == "forward":
            weights = forward_validation(self._trial, histories, context)
        else:
            # The pilot estimates the true function only where there are quotes, so collocate there.
            pilot = self._trial(PILOT_WEIGHT, collocation="data")
            weights = self.recipe.variance_ratio(pilot.problem(histories, context, PILOT_WEIGHT))
        return weights.to(context.device, torch.float32)

    def _trial(self, knowledge_weight: float, **changes: Any) -> Self:
        """This model with a fixed lambda, and with other changes to its training."""
        changes["knowledge_weight"] = knowledge_weight
        training = self.settings.training.model_copy(update=changes)
        settings = self.settings.model_copy(update={"training": training})
        return replace(self, settings=settings, is_trial=True)

    def _with_converged_phi(
        self,
        fits: list[Fit],
        histories: Sequence[History],
        context: Context,
        weights: float | Tensor,
    ) -> list[Fit]:
        """The paper's fits, each with the phi that the solved recipe finds at the same lambda."""
        solved = replace(self, settings=_solved(self.settings))
        if self.needs.parents:
            converged = fits
        elif solved.recipe.gains_from_batches(context.device):
            converged = solved._fitted(histories, context, weights)
        else:
            lambdas = torch.as_tensor(weights).expand(len(histories)).tolist()
            distinct = {id(h): (h, weight) for h, weight in zip(histories, lambdas, strict=True)}
            alone = {key: solved._fitted([h], context, w)[0] for key, (h, w) in distinct.items()}
            converged = [alone[id(history)] for history in histories]

        def value(fit: Fit) -> np.ndarray:
            is_sound = self.needs.parents or (fit.convergence and fit.convergence.converged)
            return fit.parameters["value"] * (1.0 if is_sound else np.nan)

        return [
            replace(fit, parameters={**fit.parameters, "converged_value": value(other)})
            for fit, other in zip(fits, converged, strict=True)
        ]


def _solved(settings: ModelSettings) -> ModelSettings:
    """The same settings under the solved recipe."""
    inherited = OptionTraining.inherited(settings.training.model_dump(), {"recipe": "solved"})
    return settings.model_copy(update={"training": OptionTraining(**inherited)})
