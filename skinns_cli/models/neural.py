"""A network trained on the quotes and, for all but the plain one, on a second loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from skinns_cli.estimation.network import Activation, Network, quick_start_state
from skinns_cli.estimation.objective import Term, data_term
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.estimation.settings import TrainingSettings
from skinns_cli.estimation.training import train
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.base import Fit, History, Known, Model, Prediction, contracts_of, prices_of
from skinns_cli.models.encoding import Encoding
from skinns_cli.models.estimates import fits_with_phi
from skinns_cli.models.guidance import Block, Guidance, agree_with_knowledge
from skinns_cli.models.inference import with_inference
from skinns_cli.models.weighting import knowledge_weights, with_weights
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import spot_delta


@dataclass(frozen=True, kw_only=True)
class Neural(Model):
    guidance: Guidance | None = None
    knowledge: Knowledge | None = None
    activation: Activation = "relu"

    def theory(self) -> Knowledge | None:
        """The knowledge to train with. Override it where that needs pre-trained `weights`."""
        return self.knowledge

    @property
    def needs(self) -> tuple[str, ...]:
        frozen = self.knowledge_name and self.settings.training.phi == "calibrated"
        return (self.knowledge_name,) if frozen else ()

    @property
    def batched(self) -> bool:
        # Full batches differ in length, and padding them would tie a window to its neighbours.
        return self.settings.training.batch_size != "full"

    @property
    def knowledge_name(self) -> str:
        return self.knowledge.name if self.knowledge else ""

    @property
    def parameter_count(self) -> int:
        return self.knowledge.parameter_count if self.knowledge else 0

    @property
    def has_gamma(self) -> bool:
        return self.activation != "relu"

    @property
    def network(self) -> dict[str, str | float]:
        shown = self.settings.training.model_dump(include={"layers", "learning_rate", "steps"})
        return shown | {"activation": self.activation, "frozen_layers": 0}

    def identity(self) -> object:
        training = self.settings.training
        if self.guidance is None:
            used = {*TrainingSettings.model_fields, "scaling", "rate_weights", "target"}
            return training.model_dump(include=used - {"phi_learning_rate"})
        inference = bool(self.knowledge_name) and self.settings.inference_identity()
        return training, inference, self.knowledge.version if self.knowledge else None

    def fit(self, histories: Sequence[History]) -> list[Fit]:
        weights = knowledge_weights(self, histories)
        fits = with_weights(self._trained(histories, weights), weights)
        if (knowledge := self.theory()) is None:
            return fits
        has_profile = bool(self.needs) or self.guidance is agree_with_knowledge
        return with_inference(self, knowledge, histories, fits, not self.needs, has_profile)

    def _trained(self, histories: Sequence[History], weights: float | Tensor) -> list[Fit]:
        knowledge, settings = self.theory(), self.settings.training
        block, network, terms = self.problem(histories, weights)
        start = None
        if self.needs:
            start = torch.stack([h.parents[self.knowledge_name].tensors["phi"] for h in histories])
        if knowledge:
            rate = 0 if self.needs else settings.phi_learning_rate * knowledge.learning_rate_scale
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
        self, histories: Sequence[History], weights: float | Tensor = 1.0
    ) -> tuple[Block, Network, list[Term]]:
        """The untrained networks and their objective, the data term first."""
        settings = self.settings.training
        samples = [(contracts_of(h.quotes), prices_of(h.quotes)) for h in histories]
        encoding = Encoding.fitted(samples, settings)
        tables = [encoding.table(slot, *sample) for slot, sample in enumerate(samples)]
        block = Block(histories, encoding.to(self.device), settings, self.side)
        terms = [data_term(row_sampler(tables, histories, settings, self.device))]
        if self.guidance:
            guidance = self.guidance(block, self.theory())
            terms.append(replace(guidance, weight=weights))
        state = quick_start_state([3, *[settings.width] * settings.layers, 1], settings.seed)
        if settings.rate_weights == "zero":
            state["weight_0"][:, 2] = 0
        return block, Network([state] * len(histories), self.activation, self.device), terms

    def predict(self, fit: Fit, contracts: Contracts, known: Known | None) -> Prediction:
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
