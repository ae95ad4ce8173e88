"""The model interface: what a model is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from skinns_cli.knowledge.base import Knowledge
from skinns_cli.market.quotes import Days, Floats, Quotes
from skinns_cli.market.settings import Side
from skinns_cli.models.information import Information
from skinns_cli.models.settings import ModelSettings, restricted
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import Sensitivities

Family = Literal["structural", "benchmark", "transfer", "skinn", "frontier", "baseline"]


class DailySeries(NamedTuple):
    """A value for each date, such as VIX's closes in points. Empty if the data has none."""

    dates: Days
    values: Floats

    def before(self, end: np.datetime64) -> "DailySeries":
        earlier = self.dates < end
        return DailySeries(self.dates[earlier], self.values[earlier])


@dataclass(frozen=True, kw_only=True)
class Needs:
    """All that a model depends on besides the quotes. It is given nothing else."""

    settings: tuple[str, ...] = ()  # sections or dotted fields of `ModelSettings`
    series: tuple[str, ...] = ()  # daily inputs, such as "vix"
    parents: tuple[str, ...] = ()  # models whose fits of the same window it starts from
    surrogates: tuple[str, ...] = ()  # pre-trained networks
    information: Information = "training"  # the latest news that a prediction may use
    history_months: int | None = None  # thinned months to fit on, if not the training months
    lookback_days: int = 0  # earlier days of quotes that a prediction reads


@dataclass(frozen=True)
class Context:
    """What a model runs with: the side that is quoted, the device and the pre-trained weights."""

    side: Side = "call"
    device: str = "cpu"
    weights: Mapping[str, dict[str, Tensor]] = field(default_factory=dict)  # by surrogate
    shared: dict[type, Any] = field(default_factory=dict)  # caches that outlive a task, by class


class Convergence(NamedTuple):
    """How an optimiser ended, as `training.csv` has it."""

    objective: float  # a mean squared error over spot, with any second loss and without any ridge
    iterations: int
    converged: bool


@dataclass(frozen=True)
class Fit:
    """One window's fit. Only `tensors` is kept for `predict` and for dependent models."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)  # columns of parameters.csv
    statistics: Mapping[str, float] = field(default_factory=dict)
    failure: str = ""
    convergence: Convergence | None = None  # None if nothing was minimised


@dataclass(frozen=True)
class History:
    """All that a fit may see. Nothing in it, not even a next-day price, is from a test month."""

    window: int
    quotes: Quotes
    series: Mapping[str, DailySeries] = field(default_factory=dict)
    parents: Mapping[str, Fit] = field(default_factory=dict)


@dataclass(frozen=True)
class Snapshot:
    """The market on one test day, for a model whose information goes beyond the training months."""

    date: Any  # numpy datetime64[D]
    spot: float
    past: Sequence[Quotes]  # the last `lookback_days` trading days, the latest last
    series: Mapping[str, DailySeries]  # to the last close; today's too for "closes" or "today"
    mid: Tensor | None  # the contracts' own prices over spot, under "today" only


class Prediction(NamedTuple):
    price: Tensor | None  # over spot
    delta: Tensor | None


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A declaration of what to fit. It holds no data, weights or device."""

    name: str
    summary: str
    family: Family
    knowledge: Knowledge | None = None
    cost: float = 1.0  # of a fit, relative to NN's; it balances shards
    settings: ModelSettings = field(default_factory=ModelSettings)

    prices: ClassVar[bool] = True
    hedges: ClassVar[bool] = True
    version: ClassVar[int] = 1  # raise it when the same settings would give another fit
    first_readable_version: ClassVar[int] = 1  # of the stored fits that `predict` can use

    @property
    def needs(self) -> Needs:
        """What the model depends on under `self.settings`. The key of its fits hashes this."""
        return Needs()

    def configured(self, settings: ModelSettings) -> Self:
        """The model with those of `settings` that it needs. Reading any other is an error."""
        names = replace(self, settings=settings).needs.settings
        return replace(self, settings=restricted(settings, names))

    @property
    def network(self) -> dict[str, str | float]:
        """The network's configuration, as Tables 1 and 6 print it; empty without a network."""
        return {}

    @property
    def batched(self) -> bool:
        """Whether `fit` trains a block's windows together, each in a fixed place."""
        # Full batches differ in length, and padding them would tie a window to its neighbours.
        samples_rows = "training.batch_size" in self.needs.settings
        return samples_rows and self.settings.training.batch_size != "full"

    @property
    def parameter_count(self) -> int:
        """The length of phi."""
        return self.knowledge.parameter_count if self.knowledge else 0

    @property
    def has_gamma(self) -> bool:
        """Whether the price has a useful second derivative in spot. A ReLU network's has none."""
        return self.prices and self.hedges and self.network.get("activation") != "relu"

    @abstractmethod
    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        """One fit for each history."""

    def inferred(
        self, histories: Sequence[History], fits: list[Fit], context: Context
    ) -> list[Fit]:
        """The fits with standard errors, if the model has any and `settings.inference` is on."""
        return fits

    @abstractmethod
    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, snapshot: Snapshot | None = None
    ) -> Prediction:
        """Prices and deltas [rows] of flat float64 contracts on the CPU.

        There is no `snapshot` if the model's information is "training".
        """

    def predict_days(
        self,
        fit: Fit,
        contracts: Contracts,
        context: Context,
        days: Iterable[tuple[slice, Snapshot]],
    ) -> Prediction:
        """`predict` for each day's rows in turn. A model may override it with a faster way."""
        parts = (self.predict(fit, contracts.at(rows), context, today) for rows, today in days)
        columns = zip(*parts, strict=True)
        return Prediction(*(None if column[0] is None else torch.cat(column) for column in columns))

    def predict_prices(
        self, fit: Fit, contracts: Contracts, context: Context, snapshot: Snapshot | None = None
    ) -> Tensor:
        """`predict`'s prices alone. A model may override it where its deltas are costly."""
        price = self.predict(fit, contracts, context, snapshot).price
        assert price is not None
        return price

    def training_calls(
        self, fit: Fit, quotes: Quotes, history: History, context: Context
    ) -> Tensor:
        """The fit's call prices over spot [rows], for quotes of the days that `history` covers.

        A model that reads `past` quotes or `mid` has none.
        """
        contracts = contracts_of(quotes)
        return self.predict_prices(fit, contracts, context) - parity_gap(contracts, context.side)

    def sensitivities(
        self, fit: Fit, contracts: Contracts, context: Context
    ) -> Sensitivities | None:
        """A faster way to what differences of `predict` give, if the model has one."""
        return None


def contracts_of(quotes: Quotes) -> Contracts:
    columns = (quotes.strike / quotes.spot, quotes.maturity, quotes.rate, quotes.dividend_yield)
    return Contracts(*(torch.tensor(column) for column in columns))


def prices_of(quotes: Quotes) -> Tensor:
    return torch.from_numpy(quotes.mid / quotes.spot)


def parity_gap(contracts: Contracts, side: Side) -> Tensor:
    """What to add to a call's price to get this side's."""
    return -contracts.forward_value() if side == "put" else contracts.moneyness.new_zeros(())


def as_calls(quotes: Quotes, side: Side) -> tuple[Contracts, Tensor]:
    """The contracts, and the prices over spot of their calls."""
    contracts = contracts_of(quotes)
    return contracts, prices_of(quotes) - parity_gap(contracts, side)


def quoted_volatility(contracts: Contracts, prices: Tensor, side: Side) -> Tensor:
    """NaN where a price has none."""
    return implied_volatility(contracts, prices - parity_gap(contracts, side))


def for_side(call: Prediction, contracts: Contracts, side: Side) -> Prediction:
    """A call's price and delta, turned into this side's by put-call parity."""
    if side == "call":
        return call
    return Prediction(
        None if call.price is None else call.price + parity_gap(contracts, side),
        None if call.delta is None else call.delta - contracts.discounted_spot(),
    )
