"""The SKINN that the frontier models share: a correction to a Black-Scholes price or delta.

The prediction is f = g(x; phi) + h(x), with g linear in phi and h a network. Equation 13's
knowledge loss, the mean of (f - g)^2, is then the mean of h^2, and training starts at the theory.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.network import Network, quick_start_state
from skinns_cli.estimation.objective import Draw, Term, mean_square
from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.estimation.settings import TrainingSettings
from skinns_cli.estimation.training import train
from skinns_cli.market.quotes import Floats
from skinns_cli.market.thinning import spread
from skinns_cli.models.base import Family, Fit, History, Model, Needs
from skinns_cli.models.settings import ADAM_SETTINGS

HISTORY_MONTHS = 36

_MOST_ROWS = 50_000
_COLLOCATION_ROWS = 128
_PLAIN_SHARE = 0.3  # of the steps; without the knowledge loss, more would overfit
_LEAST_SPREAD = 0.05  # of a term, over the target's, so that a rare term gets no huge weight
_LARGEST_INPUT = 4.0
_LARGEST_MOVE = 1.0  # in log volatility

Regressor = Floats | float


class DesignRows(NamedTuple):
    """Weighted training rows in float32. The fit is exposure * h(inputs) + terms @ phi = target."""

    inputs: np.ndarray  # [rows, inputs]
    exposure: np.ndarray  # [rows, 1]
    terms: np.ndarray  # [rows, length of phi]
    target: np.ndarray  # [rows, 1]

    def take(self, rows: np.ndarray) -> "DesignRows":
        return DesignRows(*(field.take(rows, axis=0) for field in self))

    @staticmethod
    def join(parts: Iterable["DesignRows"]) -> "DesignRows":
        return DesignRows(*map(np.concatenate, zip(*parts, strict=True)))


class Design(NamedTuple):
    """One day's correction: `exposure` times a move in log volatility, plus the direct terms."""

    inputs: Sequence[Regressor]  # the network's, each of order one
    exposure: Floats
    moves: Mapping[str, Regressor]  # by parameter, its regressor in the move
    direct: Mapping[str, Regressor]  # by parameter, its regressor in the result itself

    def rows(self, weight: float, target: Regressor) -> DesignRows:
        terms = [*(self.exposure * move for move in self.moves.values()), *self.direct.values()]
        weighted = (self._stacked(part) * weight for part in ([self.exposure], terms, [target]))
        return DesignRows(
            *(f.T.astype(np.float32, "C") for f in (self.network_inputs(), *weighted))
        )

    def network_inputs(self) -> Floats:
        return self._stacked(self.inputs).clip(-_LARGEST_INPUT, _LARGEST_INPUT)

    def _stacked(self, columns: Sequence[Regressor]) -> Floats:
        stacked = np.empty((len(columns), len(self.exposure)))
        for row, column in zip(stacked, columns, strict=True):
            row[:] = column
        return stacked


@dataclass(frozen=True, kw_only=True)
class Corrected(Model):
    family: Family = "frontier"
    structured: bool = True  # without it, the network alone is trained on the data loss alone
    cost: float = 4

    terms: ClassVar[tuple[str, ...]]  # the names of phi, in the order of the design's terms
    weight_setting: ClassVar[str] = "knowledge_weight"  # the field of `frontier` that is lambda

    @property
    def needs(self) -> Needs:
        theory = ("training.phi_learning_rate", f"frontier.{self.weight_setting}")
        return Needs(settings=ADAM_SETTINGS + (theory if self.structured else ()), series=("vix",))

    @property
    def training(self) -> TrainingSettings:
        training = self.settings.training
        steps = training.steps if self.structured else math.ceil(_PLAIN_SHARE * training.steps)
        return training.model_copy(update={"steps": steps})

    @property
    def parameter_count(self) -> int:
        return len(self.terms) * self.structured

    @property
    def network(self) -> dict[str, str | float]:
        shown = self.training.model_dump(include={"layers", "learning_rate", "steps"})
        return shown | {"activation": "relu", "frozen_layers": 0}

    def ridge(self, history: History, units: Tensor) -> Tensor:
        """The weight [terms] on the square of each of phi, which is trained in these `units`."""
        return torch.zeros_like(units)

    def trained(
        self, samples: Iterable[DesignRows], histories: Sequence[History], device: str
    ) -> list[Fit]:
        """One fit for each history, from that history's rows."""
        settings, count = self.training, len(self.terms)
        scaled, units = zip(*map(_standardised, samples), strict=True)
        inputs = scaled[0].inputs.shape[1]
        state = quick_start_state([inputs, *[settings.width] * settings.layers, 1], settings.seed)
        network = Network([state] * len(histories), device=device)
        parameters = [Parameter("phi", [0.0] * count)] if self.structured else []
        ridge = torch.stack([self.ridge(h, u[1:]) for h, u in zip(histories, units, strict=True)])
        objective = self._objective(scaled, histories, ridge[:, None].to(device), device)
        trained = train(network, objective, settings, parameters)
        fits = []
        for slot, unit in enumerate(units):
            phi = trained.phi[slot] * unit[1:] if self.structured else torch.zeros(count)
            tensors = network.state(slot) | {"phi": phi.double(), "output_unit": unit[:1]}
            fits.append(Fit(tensors, self._parameters(phi), failure=trained.failures[slot]))
        return fits

    def _objective(
        self,
        samples: Sequence[DesignRows],
        histories: Sequence[History],
        ridge: Tensor,
        device: str,
    ) -> list[Term]:
        settings, widths = self.settings.training, [field.shape[1] for field in samples[0]]
        tables = [torch.from_numpy(np.hstack(sample)) for sample in samples]
        seeds = [(settings.seed, history.window) for history in histories]
        rows = RowSampler(tables, settings.batch_size, seeds, device)

        def data() -> Draw:
            x, exposure, terms, target = rows.draw().split(widths, dim=1)

            def loss(h: Tensor, phi: Phi) -> Tensor:
                wanted = torch.baddbmm(target, phi["phi"], terms, alpha=-1) if phi else target
                return mean_square(exposure * h - wanted)

            return x, loss

        if not self.structured:
            return [Term(data)]
        located = [torch.from_numpy(np.hstack([s.inputs, s.exposure])) for s in samples]
        points = RowSampler(located, _COLLOCATION_ROWS, [(*s, 1) for s in seeds], device)
        weight = getattr(self.settings.frontier, self.weight_setting)

        def knowledge() -> Draw:
            x, exposure = points.draw().split(widths[:2], dim=1)

            def loss(h: Tensor, phi: Phi) -> Tensor:
                prior = (ridge * phi["phi"].square()).sum((1, 2))
                return weight * mean_square(exposure * h) + prior

            return x, loss

        return [Term(data), Term(knowledge)]

    def _parameters(self, phi: Tensor) -> dict[str, object]:
        if not self.structured:
            return {}
        fixed = {"start": 0.0, "lower": -np.inf, "upper": np.inf, "at_bound": False}
        columns = {name: np.full(len(phi), value) for name, value in fixed.items()}
        return {"parameter": list(self.terms), "value": phi.double().numpy(), **columns}

    def correction(self, fit: Fit, design: Design) -> tuple[Floats, Regressor]:
        """The bounded move in log volatility, and the sum of the direct terms, each [rows]."""
        phi = dict(zip(self.terms, fit.tensors["phi"].tolist(), strict=True))
        inputs = torch.from_numpy(design.network_inputs()).float()
        learned = Network([fit.tensors])(inputs[None])[0, 0] * fit.tensors["output_unit"]
        move = learned.double().numpy() + sum(phi[n] * term for n, term in design.moves.items())
        direct = sum(phi[name] * term for name, term in design.direct.items())
        return _LARGEST_MOVE * np.tanh(move / _LARGEST_MOVE), direct


def _standardised(rows: DesignRows) -> tuple[DesignRows, Tensor]:
    """A sample of the rows at unit size, and the natural units of the network's output and phi."""
    if not len(rows.target):  # nothing to learn from, which leaves Black-Scholes uncorrected
        rows = DesignRows(*(np.zeros((1, field.shape[1]), np.float32) for field in rows))
    inputs, *weighted = rows.take(spread(len(rows.target), _MOST_ROWS))
    *sizes, target = (np.sqrt(np.square(field).mean(axis=0, dtype=float)) for field in weighted)
    sizes = [np.maximum(s, max(_LEAST_SPREAD * target.item(), 1e-12)) for s in (*sizes, target)]
    scaled = (field / size.astype(np.float32) for field, size in zip(weighted, sizes, strict=True))
    units = sizes[-1] / np.concatenate(sizes[:-1])
    return DesignRows(inputs, *scaled), torch.from_numpy(units).float()
