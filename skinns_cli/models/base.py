"""The model interface: what a model is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from skinns_cli.market.quotes import Days, Floats, Quotes
from skinns_cli.models.settings import ModelSettings
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.pricing.contracts import Contracts

Side = Literal["call", "put"]
Family = Literal["structural", "benchmark", "transfer", "skinn", "frontier", "baseline"]
Information = Literal["training", "previous_close", "today"]


class Vix(NamedTuple):
    """Daily closes in points. Empty if the data has none."""

    dates: Days
    closes: Floats


@dataclass(frozen=True)
class Fit:
    """One window's fit. Only `tensors` is kept for `predict` and for dependent models."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)  # columns of parameters.csv
    statistics: Mapping[str, float] = field(default_factory=dict)
    failure: str = ""


@dataclass(frozen=True)
class History:
    """All that a fit may see. It ends with the training months, next-day prices included."""

    window: int
    quotes: Quotes
    vix: Vix
    parents: Mapping[str, Fit] = field(default_factory=dict)


@dataclass(frozen=True)
class Known:
    """What a better-informed model sees when it predicts one day."""

    date: Any  # numpy datetime64[D]
    spot: float
    past: Sequence[Quotes]  # the model's `lookback_days` trading days, the latest last
    vix: Vix  # up to the previous close, or today's for `information = "today"`
    mid: Tensor | None  # the contracts' own prices over spot, for `information = "today"` only


class Prediction(NamedTuple):
    price: Tensor | None  # over spot
    delta: Tensor | None


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A declaration. The runner fills in the last four fields with `dataclasses.replace`."""

    name: str
    summary: str
    family: Family
    information: Information = "training"
    history_months: int | None = None  # if not the study's training months
    lookback_days: int = 0
    prices: bool = True
    hedges: bool = True
    surrogates: tuple[str, ...] = ()
    cost: float = 1.0  # of a fit, against NN's; balances shards
    version: int = 1  # raise it when a fit would differ; earlier fits must predict as they did

    settings: ModelSettings = field(default_factory=ModelSettings)
    side: Side = "call"
    device: str = "cpu"
    weights: Mapping[str, dict[str, Tensor]] = field(default_factory=dict)  # by surrogate

    @property
    def needs(self) -> tuple[str, ...]:
        """Models whose fits of the same window come in `History.parents`."""
        return ()

    @property
    def batched(self) -> bool:
        """Whether `fit` takes a whole block. The runner then keeps each window in its place."""
        return False

    @property
    def knowledge_name(self) -> str:
        return ""

    @property
    def parameter_count(self) -> int:
        """The length of phi."""
        return 0

    @property
    def has_gamma(self) -> bool:
        """Whether the price is smooth enough in spot for a second derivative to mean anything."""
        return True

    @property
    def network(self) -> dict[str, str | float]:
        """The network's configuration, as Tables 1 and 6 print it; empty without a network."""
        return {}

    @abstractmethod
    def identity(self) -> object:
        """The settings that this model's numbers depend on. They go into the key of its fits."""

    @abstractmethod
    def fit(self, histories: Sequence[History]) -> list[Fit]:
        """One fit for each history."""

    @abstractmethod
    def predict(self, fit: Fit, contracts: Contracts, known: Known | None) -> Prediction:
        """Flat float64 contracts on the CPU. `known` is None for `information = "training"`."""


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
    dividend_discount = torch.exp(-contracts.dividend_yield * contracts.maturity)
    return Prediction(
        None if call.price is None else call.price + parity_gap(contracts, side),
        None if call.delta is None else call.delta - dividend_discount,
    )
