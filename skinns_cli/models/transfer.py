"""Transfer learning: a network that has learned Heston, fine-tuned on the quotes (Table 6)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network, State, layers_of
from skinns_cli.estimation.objective import Draw, Squares
from skinns_cli.estimation.parameters import ParameterSpace, Phi
from skinns_cli.estimation.sampling import as_rows
from skinns_cli.estimation.settings import TrainingSettings
from skinns_cli.estimation.training import train
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.heston import Heston
from skinns_cli.knowledge.surrogate import (
    FARTHEST,
    HESTON_BOX,
    HESTON_SURROGATE,
    MATURITY_RANGE,
    STRIKE_FEATURES,
    expected_variance,
    implied_by,
    surrogate_inputs,
)
from skinns_cli.models.base import Context, Family, Fit, History, MarketDays, Model, Needs, as_calls
from skinns_cli.models.level import suited
from skinns_cli.models.loss import quote_scales
from skinns_cli.models.paper_recipe import adam_convergence, row_sampler
from skinns_cli.models.passes import tangent_outputs
from skinns_cli.models.pruning import Pruning
from skinns_cli.pricing.black_scholes import black_scholes_call
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.surrogates.volatility import HIDDEN

_SOURCE, _PARENT = "TL-HSV", "SKINN+HSV"
_TUNING_SETTINGS = ("training.batch_size", "training.averaged_share", "training.seed")
_PROBES = 1 << 15


@dataclass(frozen=True, kw_only=True)
class Transfer(Model):
    """Phi is an input, taken from the parent's fit. With no epochs the source is used as it is."""

    frozen_layers: int  # hidden layers, counted from the inputs
    epochs: int
    learning_rate: float = 6e-6
    family: Family = "transfer"
    knowledge: Knowledge = field(default_factory=Heston)

    @property
    def needs(self) -> Needs:
        settings = (*_TUNING_SETTINGS, "training.loss") if self.epochs else ()
        return Needs(settings=settings, parents=(_PARENT,), surrogates=(_SOURCE,))

    @property
    def network(self) -> dict[str, str | float]:
        shape = {"layers": len(HIDDEN), "frozen_layers": self.frozen_layers}
        tuning = {"learning_rate": self.learning_rate, "steps": self.epochs} if self.epochs else {}
        return {"activation": "relu", **shape, **tuning}

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        phi = torch.stack([_parents_phi(history, context) for history in histories])
        if not self.epochs:
            return [Fit({"phi": row}) for row in phi]
        tuning = {"steps": self.epochs, "learning_rate": self.learning_rate}
        settings = TrainingSettings(**tuning, **self.settings.training.model_dump(exclude={"loss"}))
        pruning, frozen = _pruning(context), 2 * self.frozen_layers
        source = pruning.pruned()
        head = layers_of(source, range(self.frozen_layers, len(HIDDEN) + 1))
        network = Network([head] * len(histories), "relu", context.device)
        on_device = ParameterSpace(HESTON_BOX).split(phi.to(context.device))
        term = self._data_term(histories, on_device, self._trunk(source, context), context)
        trained = train(network, [term], settings)
        ends = adam_convergence(network, [term], {}, self.epochs)
        fits = []
        for slot, failure in enumerate(trained.failures):
            tuned = dict(zip(list(source)[frozen:], network.state(slot).values(), strict=True))
            tensors = {"phi": phi[slot], **pruning.restored(tuned)}
            fits.append(Fit(tensors, failure=failure, convergence=ends[slot]))
        return fits

    def calls(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Tensor:
        network = Network([_pruning(context).pruned(fit.tensors)], "relu", context.device)
        phi = ParameterSpace(HESTON_BOX).split(fit.tensors["phi"][None])
        log_moneyness, maturity = contracts.log_moneyness(), contracts.maturity
        features, volatility = surrogate_inputs(
            log_moneyness.float()[None, None], maturity.float()[None], phi
        )
        implied = implied_by(tangent_outputs(network, features, STRIKE_FEATURES), volatility)
        return black_scholes_call(contracts, implied[0, 0].double())

    def _trunk(self, source: State, context: Context) -> Callable[[Tensor], Tensor]:
        """The frozen layers, which all windows share."""
        if not self.frozen_layers:
            return lambda features: features
        trunk = Network([layers_of(source, range(self.frozen_layers))], "relu", context.device)
        return lambda features: trunk(features).relu_()

    def _data_term(
        self,
        histories: Sequence[History],
        phi: Phi,
        trunk: Callable[[Tensor], Tensor],
        context: Context,
    ) -> Squares:
        tables = []
        for history in histories:
            contracts, calls = as_calls(history.quotes, context.side)
            scales = quote_scales(contracts, calls, self.settings.training.loss)
            tables.append(as_rows([*contracts, calls, scales]))
        rows = row_sampler(tables, histories, self.settings.training, context.device)

        def draw() -> Draw:
            *fields, calls, scales = rows.draw().split(1, dim=1)
            points = Contracts(*fields)
            features, volatility = surrogate_inputs(points.log_moneyness(), points.maturity, phi)

            def errors(outputs: Tensor, _: Phi) -> Tensor:
                prices = black_scholes_call(points, implied_by(outputs, volatility))
                return (prices - calls) * scales

            return trunk(features), errors

        return Squares(draw)


def _parents_phi(history: History, context: Context) -> Tensor:
    """Held within the box that the surrogate can price."""
    box = ParameterSpace(suited(HESTON_SURROGATE, history.quotes, context.side).parameters)
    return history.parents[_PARENT].tensors["phi"].float().clamp(box.lower, box.upper)


def _pruning(context: Context) -> Pruning:
    known, source = context.shared.setdefault(Pruning, {}), context.weights[_SOURCE]
    key = source["bias_0"].numpy().tobytes()  # variants may have sources of their own
    if key not in known:
        known[key] = Pruning(source, _probes())
    return known[key]


def _probes() -> Tensor:
    """The source's inputs [1, features, rows] over all of its box, and most often near an edge."""
    box = ParameterSpace(HESTON_BOX)
    even = torch.quasirandom.SobolEngine(len(box.labels) + 2).draw(_PROBES)
    *shares, term, distance = ((1 - (torch.pi * even).cos()) / 2).T
    phi = box.lower + (box.upper - box.lower) * torch.stack(shares, 1) ** 2
    phi_by_row = dict(zip(box.labels, phi.T[:, None, None], strict=True))
    maturity = (MATURITY_RANGE[1] * term**2)[None, None]
    deviation = (
        expected_variance(maturity.clamp(*MATURITY_RANGE), phi_by_row)[0] * maturity
    ).sqrt()
    return surrogate_inputs(FARTHEST * (2 * distance - 1) ** 5 * deviation, maturity, phi_by_row)[0]


def transfer(number: int, frozen_layers: int, epochs: int) -> Model:
    return Transfer(
        name=f"TLNN+HSV{number}",
        summary=f"Heston surrogate tuned for {epochs} epochs, with {frozen_layers} layers frozen",
        frozen_layers=frozen_layers,
        epochs=epochs,
        cost=1 + epochs / 150,
    )


UNTUNED = Transfer(
    name="DSNN+HSV",
    summary="Heston surrogate at the parameters of SKINN+HSV",
    frozen_layers=len(HIDDEN),
    epochs=0,
)
