"""The model interface: what a model is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
from torch import Tensor

from skinns_cli.knowledge.base import Knowledge
from skinns_cli.market.quotes import Days, Floats, Quotes
from skinns_cli.market.settings import Side
from skinns_cli.models.information import Information
from skinns_cli.models.settings import ModelSettings, restricted
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import price_and_delta

Family = Literal["structural", "benchmark", "transfer", "skinn", "frontier", "baseline", "surface"]

_ROWS_AT_ONCE = 1 << 14  # so that what autograd keeps stays in the cache
_SPOT_STEP = 1e-5  # of spot, for each root year to expiry


class DailySeries(NamedTuple):
    """A value for each date, such as VIX's closes in points. Empty if the data has none."""

    dates: Days
    values: Floats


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
    several_days: bool = False  # whether it learns from how its training days differ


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


MarketDays = Sequence[tuple[slice, Snapshot]]
"""Each day's rows of some contracts, in order, and its market. Empty for a frozen model."""


def all_on(today: Snapshot | None) -> MarketDays:
    """For contracts that are all of one day."""
    return () if today is None else [(slice(None), today)]


def each_day(days: MarketDays) -> Sequence[tuple[slice, Snapshot | None]]:
    """The days, or for a frozen model all the rows with no market."""
    if days:
        return days
    return [(slice(None), None)]


class Prediction(NamedTuple):
    price: Tensor | None  # over spot
    delta: Tensor | None

    @staticmethod
    def join(parts: Iterable["Prediction"]) -> "Prediction":
        columns = zip(*parts, strict=True)
        return Prediction(*(None if column[0] is None else torch.cat(column) for column in columns))


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A declaration of what to fit. It holds no data, weights or device.

    A subclass defines `fit` and `calls`. Deltas, the other Greeks and the density follow from its
    prices. One with a hedge of its own defines `predict` instead, and `calls` follows from that.
    """

    name: str
    summary: str
    family: Family  # a label for the report, which changes no number
    knowledge: Knowledge | None = None
    cost: float = 1.0  # of a fit, relative to NN's; it balances shards
    settings: ModelSettings = field(default_factory=ModelSettings)

    prices: ClassVar[bool] = True
    hedges: ClassVar[bool] = True
    is_differentiable: ClassVar[bool] = True  # by autograd; if not, deltas are differences
    infers_forward: ClassVar[bool] = False  # from the quotes, whatever the rate and yield say
    fits_last_day: ClassVar[bool] = False  # whether it ignores all the earlier days of a history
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

    def can_read(self, version: int) -> bool:
        """Whether a fit that was stored by that version of the model can still predict."""
        return self.first_readable_version <= version <= self.version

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

    @property
    def is_surface(self) -> bool:
        """Whether a day's calls over the discounted spot are smooth in ln(K/F) and T alone.

        Many contracts are then read from a table.
        """
        return False

    @property
    def least_price(self) -> float:
        """Of spot. A smaller time value is lost in the pricer's own error."""
        return Knowledge.least_price

    @abstractmethod
    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        """One fit for each history."""

    def inferred(
        self, histories: Sequence[History], fits: list[Fit], context: Context
    ) -> list[Fit]:
        """The fits with standard errors, if the model has any and `settings.inference` is on."""
        return fits

    def calls(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Tensor:
        """Call prices over spot [rows] of flat float64 contracts."""
        if type(self).predict is Model.predict:
            raise NotImplementedError(f"{self.name} defines neither `calls` nor `predict`.")
        price = self.predict(fit, contracts, context, days).price
        assert price is not None
        return price - parity_gap(contracts, context.side)

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Prediction:
        """Prices and deltas [rows] of the side that was fitted. Delta is the slope of `calls`."""

        def on_day(rows: slice, today: Snapshot | None) -> Prediction:
            return with_slopes(
                lambda points, _: self.calls(fit, points, context, all_on(today)),
                contracts.at(rows),
                self.is_differentiable,
            )

        price, delta = Prediction.join(on_day(*day) for day in each_day(days))
        return for_side(Prediction(price, delta if self.hedges else None), contracts, context.side)

    def training_calls(
        self, fit: Fit, quotes: Quotes, history: History, context: Context
    ) -> Tensor:
        """`calls` for quotes of the days that `history` covers, with its series as their market.

        A model that reads `past` quotes or `mid` has none.
        """
        return self.calls(fit, contracts_of(quotes), context)

    def volatility_band(self, fit: Fit, contracts: Contracts) -> tuple[Tensor, Tensor] | None:
        """The lower and upper ends [rows] of a 95% band on implied volatility, if there is one."""
        return None


def with_slopes(
    calls: Callable[[Contracts, slice], Tensor], contracts: Contracts, by_autograd: bool = True
) -> Prediction:
    """Calls' prices and deltas. `calls` is given a few contracts at a time, and their rows."""

    def part(rows: slice) -> Prediction:
        points = contracts.at(rows)
        if by_autograd:
            return Prediction(*price_and_delta(lambda moved: calls(moved, rows), points))
        step = _SPOT_STEP * points.maturity.sqrt().clamp(min=0.01)
        up, down = (
            spot * calls(points._replace(moneyness=points.moneyness / spot), rows)
            for spot in (1 + step, 1 - step)
        )
        return Prediction(calls(points, rows), (up - down) / (2 * step))

    return Prediction.join(map(part, row_parts(contracts)))


def row_parts(contracts: Contracts) -> list[slice]:
    """Runs of rows that are small enough to price at once."""
    starts = range(0, max(len(contracts.moneyness), 1), _ROWS_AT_ONCE)
    return [slice(start, start + _ROWS_AT_ONCE) for start in starts]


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
