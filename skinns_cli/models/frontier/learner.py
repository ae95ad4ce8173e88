"""The SKINN that the frontier models share: a correction to a Black-Scholes price or delta.

The prediction is f = g(x; phi) + h(x), with g linear in phi and h a network. Equation 13's
knowledge loss, the mean of (f - g)^2, is then the mean of h^2, and training starts at the theory.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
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
from skinns_cli.models.base import Context, Family, Fit, History, Model, Needs
from skinns_cli.models.frontier.evidence import Day
from skinns_cli.models.frontier.surface import LOOKBACK_DAYS, Surface, surfaces
from skinns_cli.models.settings import ADAM_SETTINGS

HISTORY_MONTHS = 36

_MOST_ROWS = 50_000
_COLLOCATION_ROWS = 128
_PLAIN_SHARE = 0.3  # of the steps; without the knowledge loss, more would overfit
_LEAST_SPREAD = 0.05  # of a term against the target's; a term seldom seen gets no huge weight
_LARGEST_INPUT = 4.0
_LARGEST_MOVE = 1.0  # in log volatility

Column = Floats | float


class Design(NamedTuple):
    """How one day's rows are corrected: by `exposure` times a move, plus the direct terms."""

    inputs: Sequence[Column]  # the network's, each of order one
    exposure: Floats
    moves: Mapping[str, Column]  # what each parameter adds to the move
    direct: Mapping[str, Column]  # what each adds to the result itself

    def table(self, weight: float, target: Column) -> Floats:
        """[rows, columns]: the inputs, then weighted the exposure, the terms and the target."""
        moves = (self.exposure * move for move in self.moves.values())
        rest = self._stacked([self.exposure, *moves, *self.direct.values(), target])
        return np.vstack([self.network_inputs(), rest * weight]).T.astype(np.float32)

    def network_inputs(self) -> Floats:
        return self._stacked(self.inputs).clip(-_LARGEST_INPUT, _LARGEST_INPUT)

    def _stacked(self, columns: Sequence[Column]) -> Floats:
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
    prior_days: ClassVar[float] = 0  # phi is drawn to zero as by this many days of data

    @abstractmethod
    def table(self, history: History, context: Context) -> Floats:
        """The rows to train on, as `Design.table` lays them out."""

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

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        settings, count = self.training, len(self.terms)
        tables, units = zip(
            *(_standardised(self.table(h, context), count) for h in histories), strict=True
        )
        inputs = tables[0].shape[1] - count - 2
        state = quick_start_state([inputs, *[settings.width] * settings.layers, 1], settings.seed)
        network = Network([state] * len(histories), device=context.device)
        parameters = [Parameter("phi", [0.0] * count)] if self.structured else []
        trained = train(
            network,
            self._objective(histories, tables, inputs, context.device),
            settings,
            parameters,
        )
        fits = []
        for slot, unit in enumerate(units):
            phi = trained.phi[slot] * unit[1:] if self.structured else torch.zeros(count)
            tensors = network.state(slot) | {"phi": phi.double(), "output_unit": unit[:1]}
            fits.append(Fit(tensors, self._parameters(phi), failure=trained.failures[slot]))
        return fits

    def _objective(
        self, histories: Sequence[History], tables: Sequence[Tensor], inputs: int, device: str
    ) -> list[Term]:
        settings = self.settings.training
        seeds = [(settings.seed, history.window) for history in histories]
        rows = RowSampler(tables, settings.batch_size, seeds, device)

        def data() -> Draw:
            x, exposure, terms, target = rows.draw().split([inputs, 1, len(self.terms), 1], dim=1)

            def loss(h: Tensor, phi: Phi) -> Tensor:
                wanted = torch.baddbmm(target, phi["phi"], terms, alpha=-1) if phi else target
                return mean_square(exposure * h - wanted)

            return x, loss

        if not self.structured:
            return [Term(data)]
        located = [table[:, : inputs + 1] for table in tables]
        points = RowSampler(located, _COLLOCATION_ROWS, [(*s, 1) for s in seeds], device)
        weight = getattr(self.settings.frontier, self.weight_setting)
        days = [np.count_nonzero(np.diff(history.quotes.date)) + 1 for history in histories]
        ridge = (self.prior_days / torch.tensor(days)).to(device)

        def knowledge() -> Draw:
            x, exposure = points.draw().split([inputs, 1], dim=1)

            def loss(h: Tensor, phi: Phi) -> Tensor:
                return weight * mean_square(exposure * h) + ridge * phi["phi"].square().sum((1, 2))

            return x, loss

        return [Term(data), Term(knowledge)]

    def _parameters(self, phi: Tensor) -> dict[str, object]:
        if not self.structured:
            return {}
        fixed = {"start": 0.0, "lower": -np.inf, "upper": np.inf, "at_bound": False}
        columns = {name: np.full(len(phi), value) for name, value in fixed.items()}
        return {"parameter": list(self.terms), "value": phi.double().numpy(), **columns}

    def correction(self, fit: Fit, design: Design) -> tuple[Floats, Column]:
        """The move, which is bounded, and the sum of the direct terms."""
        phi = dict(zip(self.terms, fit.tensors["phi"].tolist(), strict=True))
        inputs = torch.from_numpy(design.network_inputs()).float()
        learned = Network([fit.tensors])(inputs[None])[0, 0] * fit.tensors["output_unit"]
        move = learned.double().numpy() + sum(phi[n] * term for n, term in design.moves.items())
        direct = sum(phi[name] * term for name, term in design.direct.items())
        return _LARGEST_MOVE * np.tanh(move / _LARGEST_MOVE), direct


def _standardised(table: Floats, terms: int) -> tuple[Tensor, Tensor]:
    """The weighted columns at unit size, and the natural units of the network's output and phi."""
    if not len(table):  # nothing to learn from, which leaves Black-Scholes uncorrected
        table = np.zeros((1, table.shape[1]), np.float32)
    table = table[spread(len(table), _MOST_ROWS)]
    weighted = table[:, -terms - 2 :]
    sizes = np.sqrt(np.square(weighted).mean(axis=0, dtype=float))
    sizes = np.maximum(sizes, max(_LEAST_SPREAD * sizes[-1], 1e-12))
    weighted /= sizes.astype(np.float32)
    return torch.from_numpy(table), torch.from_numpy(sizes[-1] / sizes[:-1]).float()


DayTable = Callable[[Surface, Surface, Day], Floats]
"""The rows of one day, given the surfaces at the close before it and at its own."""


def history_table(days: Sequence[Day], day_table: DayTable) -> Floats:
    """Every day's rows. They are built a month at a time, since neighbouring windows share most."""
    tables, start = [], 0
    for _, month in groupby(np.array([day.chain.date for day in days]).astype("datetime64[M]")):
        count = len(list(month))
        span = days[max(start - LOOKBACK_DAYS, 0) : start + count]
        tables.append(_month_table(tuple(span), count, day_table))
        start += count
    return np.concatenate(tables)


@lru_cache(maxsize=256)
def _month_table(days: tuple[Day, ...], count: int, day_table: DayTable) -> Floats:
    """The rows of the last `count` days. The days before them only start the filter."""
    closes = surfaces(days)
    places = range(len(days) - count, len(days))
    return np.concatenate([day_table(closes[max(i - 1, 0)], closes[i], days[i]) for i in places])
