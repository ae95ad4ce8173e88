"""A network trained on the quotes and, for all but the plain one, on a second loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from skinns_cli.estimation.network import Activation, Network, quick_start_state
from skinns_cli.estimation.objective import Term, data_term
from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.estimation.settings import TrainingSettings
from skinns_cli.estimation.training import train
from skinns_cli.estimation.weighting import PILOT_WEIGHT, variance_ratio
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.base import (
    Context,
    Fit,
    History,
    Model,
    Needs,
    Prediction,
    Snapshot,
    contracts_of,
    prices_of,
)
from skinns_cli.models.encoding import Encoding
from skinns_cli.models.estimates import fits_with_phi
from skinns_cli.models.guidance import Block, Guidance, agree_with_knowledge
from skinns_cli.models.inference import with_inference
from skinns_cli.models.settings import ADAM_SETTINGS
from skinns_cli.models.weighting import forward_validation, with_weights
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import spot_delta

_ENCODING_SETTINGS = ("training.scaling", "training.rate_weights", "training.target")
_GUIDANCE_SETTINGS = (
    *("training.knowledge_weight", "training.collocation", "training.collocation_margin"),
    *("training.collocation_maturities", "training.collocation_strikes"),
)
_PHI_SETTINGS = ("training.phi", "training.phi_learning_rate")


@dataclass(frozen=True, kw_only=True)
class Neural(Model):
    guidance: Guidance | None = None
    activation: Activation = "relu"

    @property
    def needs(self) -> Needs:
        names = ADAM_SETTINGS + _ENCODING_SETTINGS + (_GUIDANCE_SETTINGS if self.guidance else ())
        if self.knowledge is None:
            return Needs(settings=names)
        is_calibrated = self.settings.training.phi == "calibrated"
        return Needs(
            settings=names + _PHI_SETTINGS + self.settings.inference_needs,
            parents=(self.knowledge.name,) if is_calibrated else (),
        )

    @property
    def network(self) -> dict[str, str | float]:
        shown = self.settings.training.model_dump(include={"layers", "learning_rate", "steps"})
        return shown | {"activation": self.activation, "frozen_layers": 0}

    def theory(self, context: Context) -> Knowledge | None:
        """The knowledge to train with. Override it where that needs pre-trained weights."""
        return self.knowledge

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        weights = self._knowledge_weights(histories, context)
        fits = with_weights(self._trained(histories, context, weights), weights)
        if (knowledge := self.theory(context)) is None:
            return fits
        learned = not self.needs.parents
        has_profile = not learned or self.guidance is agree_with_knowledge
        return with_inference(
            self.settings, context.side, knowledge, histories, fits, learned, has_profile
        )

    def _knowledge_weights(self, histories: Sequence[History], context: Context) -> float | Tensor:
        """Lambda: the number that was set, or what its rule chooses [windows]."""
        setting = self.settings.training.knowledge_weight if self.guidance else 0.0
        if not isinstance(setting, str):
            return setting
        if setting == "forward":
            weights = forward_validation(self._trial, histories, context)
        else:
            weights = self._variance_ratio(histories, context)
        return weights.to(context.device, torch.float32)

    def _trial(self, knowledge_weight: float, **changes: Any) -> Self:
        """This model with a fixed lambda, other changes to its training, and no inference."""
        changes["knowledge_weight"] = knowledge_weight
        training = self.settings.training.model_copy(update=changes)
        settings = self.settings.model_copy(update={"training": training, "inference": False})
        return replace(self, settings=settings)

    def _variance_ratio(self, histories: Sequence[History], context: Context) -> Tensor:
        # The pilot estimates the true function only where there are quotes, so collocate there.
        pilot = self._trial(PILOT_WEIGHT, collocation="data")
        states = [fit.tensors for fit in pilot.fit(histories, context)]
        network, phi = Network(states, self.activation, context.device), {}
        if knowledge := self.theory(context):
            natural = torch.stack([state["phi"] for state in states]).to(network.values)
            phi = ParameterSpace(knowledge.parameters).split(natural)
        return variance_ratio(network, phi, pilot.problem(histories, context)[2])

    def _trained(
        self, histories: Sequence[History], context: Context, weights: float | Tensor
    ) -> list[Fit]:
        knowledge, settings = self.theory(context), self.settings.training
        block, network, terms = self.problem(histories, context, weights)
        start = None
        if knowledge:
            rate = settings.phi_learning_rate * knowledge.learning_rate_scale
            if settings.phi == "calibrated":
                rate = 0
                start = torch.stack([h.parents[knowledge.name].tensors["phi"] for h in histories])
            settings = settings.model_copy(update={"phi_learning_rate": rate})
        parameters = knowledge.parameters if knowledge else ()
        trained = train(network, terms, settings, parameters, phi_start=start)
        fits = fits_with_phi(knowledge, trained.phi) if knowledge else [Fit()] * len(histories)
        return [
            replace(
                fit,
                tensors=fit.tensors | network.state(slot) | block.encoding.state(slot),
                failure=trained.failures[slot],
            )
            for slot, fit in enumerate(fits)
        ]

    def problem(
        self, histories: Sequence[History], context: Context, weights: float | Tensor = 1.0
    ) -> tuple[Block, Network, list[Term]]:
        """The untrained networks and their objective, the data term first."""
        settings = self.settings.training
        samples = [(contracts_of(h.quotes), prices_of(h.quotes)) for h in histories]
        encoding = Encoding.fitted(samples, settings)
        tables = [encoding.table(slot, *sample) for slot, sample in enumerate(samples)]
        block = Block(histories, encoding.to(context.device), settings, context.side)
        terms = [data_term(row_sampler(tables, histories, settings, context.device))]
        if self.guidance:
            guidance = self.guidance(block, self.theory(context))
            terms.append(replace(guidance, weight=weights))
        state = quick_start_state([3, *[settings.width] * settings.layers, 1], settings.seed)
        if settings.rate_weights == "zero":
            state["weight_0"][:, 2] = 0
        return block, Network([state] * len(histories), self.activation, context.device), terms

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, snapshot: Snapshot | None = None
    ) -> Prediction:
        encoding = Encoding.restored(fit.tensors, self.settings.training)
        points = Contracts(*(field.float()[None] for field in contracts))
        network = Network([fit.tensors], self.activation)
        outputs, slopes = network.value_and_slopes(encoding.features(points))
        prices = encoding.prices(outputs, points)
        slope = encoding.moneyness_slope(prices, slopes, points)
        delta = spot_delta(prices, slope, points.moneyness)
        return Prediction(prices[0].double(), delta[0].double())


def row_sampler(
    tables: Sequence[Tensor], histories: Sequence[History], settings: TrainingSettings, device: str
) -> RowSampler:
    """Every model draws the same rows of a window, so their differences are not sampling noise."""
    seeds = [(settings.seed, history.window) for history in histories]
    return RowSampler(tables, settings.batch_size, seeds, device)
