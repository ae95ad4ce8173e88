"""The settings of the portfolio study."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from skinns_cli.common.settings import Settings, ShorthandSettings, choice, comma_separated, paper
from skinns_cli.estimation.settings import TrainingSettings
from skinns_cli.market.settings import DateOrder

MOST_STOCKS = 1000  # in one window; the covariance product grows with its square


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, int | float) else comma_separated(value)


class StockData(ShorthandSettings):
    """Where the prices are. A bare string stands for `source`."""

    source: Annotated[Literal["simulated"] | Path, Field(union_mode="left_to_right")] = choice(
        ..., "`simulated`, one long table, or a folder with a file for each stock."
    )
    close_is_adjusted: bool = choice(
        False, "Take the close for the adjusted close in files that have none."
    )
    date_order: DateOrder | None = choice(
        None, "How to read 01/02/2020 in a file whose other dates do not settle it."
    )


class SimulatedStocks(Settings):
    stocks: int = choice(50, "Simulated stocks.", ge=2, le=MOST_STOCKS)
    months: int = choice(156, "Simulated months, from January 2010.", ge=2, le=600)
    reversion: float = choice(
        0.003,
        "The planted signal: the share of a stock's own deviation that is undone each day. "
        "0 leaves pure noise.",
        ge=0,
        le=1,
    )
    seed: int = choice(0, "Seeds the simulated prices.", ge=0)


class WindowSettings(Settings):
    train_months: int = paper(12, "Calendar months to train on before each test.", ge=1, le=120)
    coverage: float = choice(
        0.8, "A stock enters a window if it has this share of the training days.", gt=0, le=1
    )
    scaling: Literal["stock", "pooled"] = choice(
        "stock",
        "Standardise each stock's prices on its own, or all stocks together. Pooled levels "
        "reveal later splits if the vendor has adjusted for them.",
    )
    groups: int = paper(10, "Stocks are sorted into this many groups; 10 is deciles.", ge=2, le=100)


class PortfolioTraining(Settings):
    width: int = paper(32, "Units in every hidden layer.", ge=1, le=512)
    steps: int = choice(500, "Adam steps, as in the option study.", ge=1, le=10**6)
    learning_rate: float = choice(1e-3, "Adam's first rate for the network.", gt=0)
    final_rate_share: float = choice(1.0, "The share of it that is left at the end.", ge=0, le=1)
    phi_learning_rate: float = choice(0.1, "The first rate for the portfolio weights.", gt=0)
    days: Annotated[int, Field(ge=1, le=64)] | Literal["binned", "full"] = choice(
        "binned",
        "What a step sees of the training year: `binned` pools all days into bins of similar "
        "prices, `full` takes each day, and a number draws that many days from each stock.",
    )
    averaged_share: float = choice(0.2, "The last share of steps that is averaged.", ge=0, le=1)

    def for_loop(self) -> TrainingSettings:
        return TrainingSettings(**self.model_dump(exclude={"days"}))


class MeanVariance(Settings):
    max_weight: float = paper(0.2, "The largest weight of one stock.", gt=0, le=1)
    tilt: float = choice(
        1.0,
        "Sets lambda so that a stock at the largest weight has its prediction raised by this many "
        "cross-sectional deviations of the training year's mean returns.",
        gt=0,
    )
    weight: float | None = choice(
        None, "A fixed lambda, for daily returns in decimals, in place of `tilt`.", gt=0
    )


class PortfolioSettings(Settings):
    data: StockData
    simulation: SimulatedStocks = SimulatedStocks()
    layers: Annotated[tuple[Annotated[int, Field(ge=1, le=32)], ...], BeforeValidator(_listed)] = (
        paper((1, 2, 3, 4, 5), "The numbers of hidden layers to compare.", min_length=1)
    )
    eta: Annotated[tuple[Annotated[float, Field(ge=0)], ...], BeforeValidator(_listed)] = paper(
        (0.0, 10.0), "Risk aversions; each is one SKINN beside NN.", max_length=8
    )
    seeds: int = paper(20, "Random initialisations of each network.", ge=1, le=1000)
    window: WindowSettings = WindowSettings()
    training: PortfolioTraining = PortfolioTraining()
    knowledge: MeanVariance = MeanVariance()
    cost_bps: float = choice(10.0, "The cost of trading, in basis points of the amount.", ge=0)
    device: Literal["cpu", "cuda"] = choice("cpu", "Where the portfolio networks train.")

    @field_validator("layers", "eta")
    @classmethod
    def _ascending_and_distinct(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(values)))
