"""The config's `data:` key."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from skinns_cli.common.settings import Settings, ShorthandSettings, choice, paper
from skinns_cli.market.filter_settings import Filters
from skinns_cli.market.reading.vocabulary import side_of

Side = Literal["call", "put"]
Sides = Literal["call", "put", "both", "otm", "auto"]
Forward = Literal["carry", "parity"]
Clock = Literal["days", "hours"]
Style = Literal["european", "american"]
Weekday = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
DateOrder = Literal["month-first", "day-first"]
Unit = Literal["percent", "decimal"]

HIGHEST_RATE = 0.25
_LONGEST_DAYS = 3660
_WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

STUDIED: dict[Sides, tuple[Side, ...]] = {
    "call": ("call",),
    "put": ("put",),
    "both": ("call", "put"),
    "otm": ("call", "put"),
    "auto": ("call", "put"),
}
OTHER_SIDE: dict[Side, Side] = {"call": "put", "put": "call"}
SIGN: dict[Side, int] = {"call": 1, "put": -1}  # of the payoff's slope in the spot


def _listed(value: Any) -> Any:
    """One value, or several with commas between them, stands for a list."""
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return value if isinstance(value, list | tuple) else [value] * (value is not None)


def _weekday(value: Any) -> Any:
    """`Wednesday` and `wed` are `Wed`."""
    text = str(value).lower().removesuffix("s")
    names = (name for name in _WEEK if len(text) > 2 and name.startswith(text))
    return next(names, "")[:3].title() or value


def _date(value: Any) -> Any:
    """20050412 is a date, which would otherwise be taken for seconds since 1970."""
    if isinstance(value, date):
        return value
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"'{value}' is no date spelled like 2005-04-12") from None


_Listed = BeforeValidator(_listed)
_Date = Annotated[date, BeforeValidator(_date)]
_Weekday = Annotated[Weekday, BeforeValidator(_weekday)]
_InOrder = Field(union_mode="left_to_right")


class ColumnNames(Settings):
    """The quote file's own names for our columns, where they are not recognised."""

    date: str | None = choice(None, "The column of quote dates.")
    expiry: str | None = choice(None, "The column of expiry dates.")
    side: str | None = choice(None, "The column that says call or put.")
    strike: str | None = choice(None, "The column of strikes, in points or thousandths.")
    bid: str | None = choice(None, "The column of bids.")
    ask: str | None = choice(None, "The column of asks.")
    mid: str | None = choice(None, "The column of prices, used in place of bid and ask.")
    spot: str | None = choice(None, "The column of index levels.")
    contract: str | None = choice(None, "The column that tells otherwise equal contracts apart.")
    underlying: str | None = choice(None, "The column that names the underlying.")
    am_settlement: str | None = choice(None, "The column that marks AM settlement.")


class DataSettings(ShorthandSettings):
    """Where the market data is and which quotes to keep. A bare string stands for `source`."""

    source: Annotated[Literal["simulated"] | Path | None, _InOrder] = choice(
        None,
        "`simulated`, a quote file, or a folder holding `opprcd*`, `secprd*`, `zerocd*`, "
        "`idxdvd*` and `vix*`.",
    )
    quotes: Path | list[Path] | None = choice(
        None, "Quote files or folders, in place of `opprcd*`."
    )
    spot: Path | list[Path] | None = choice(None, "Index closes, in place of `secprd*`.")
    rates: Annotated[float | Literal["implied"] | Path | list[Path] | None, _InOrder] = choice(
        None,
        "Rate files in place of `zerocd*`, a constant as a decimal (0.03), or `implied` by "
        "put-call parity in the same day's quotes.",
    )
    dividends: Annotated[float | Literal["implied"] | Path | list[Path] | None, _InOrder] = choice(
        None,
        "Files of yields or of cash amounts in place of `idxdvd*` or `distrd*`, a constant as a "
        "decimal, or `implied` by put-call parity at the previous close. The paper's is 0.",
    )
    vix: Path | list[Path] | None = choice(None, "VIX closes, in place of `vix*`.")
    features: Path | list[Path] | None = choice(
        None, "Files of dates and columns of numbers, which `training.features` can name."
    )
    columns: ColumnNames = choice(ColumnNames(), "The quote file's own names for our columns.")
    secid: int | str | tuple[int | str, ...] | None = choice(
        None,
        "The underlying to read from files that hold several: an id, a ticker or a root. "
        "`skinns surface` also takes a list, and by default all of them.",
    )
    side: Sides | None = paper(
        None,
        "`call`, `put`, `both`, or `otm` for puts below the forward and calls from it up. `auto` "
        "is `otm` on days that quote both sides amply, and else uses each strike's quoted side. "
        "Unset means calls.",
    )
    forward: Forward = paper(
        "carry",
        "`carry` takes forwards from the rate and the yield, and `parity` from the same day's "
        "calls and puts of each expiry.",
    )
    clock: Clock = paper(
        "days",
        "`days` counts whole days to expiry. `hours` counts from the time of the quotes to the "
        "settlement, so that options in their last day can be fitted.",
    )
    exercise: Literal["auto", "european", "american"] = choice(
        "auto",
        "The options' style. `auto` takes it from a column, from the underlying's name, or from "
        "the quotes.",
    )
    start: _Date | None = choice(None, "The first date whose quotes enter the panel.")
    end: _Date | None = choice(None, "The last date whose quotes enter the panel.")
    weekdays: Annotated[tuple[_Weekday, ...], _Listed] = choice(
        (), "Keep only these days, such as `[Wed]`. Hedges still close on the next trading day."
    )
    exclude_dates: Annotated[tuple[_Date, ...], _Listed] = choice(
        (), "Dates whose quotes and index close are left out, such as `[2005-04-12]`."
    )
    bad_days: Literal["refuse", "skip"] = choice(
        "refuse",
        "`skip` leaves out, with its reason, each day that would be refused, such as one whose "
        "options contradict its close.",
    )
    keep_outliers: bool = choice(
        False, "Keep the impossible quotes, as the daily design does until it has hidden some."
    )
    filters: Filters = paper(Filters(), "A preset's name, or the filters one by one.")
    date_order: DateOrder | None = choice(
        None, "How to read 01/02/2020 in a file whose other dates do not settle it."
    )
    rate_unit: Unit | None = choice(None, "The unit of the rates in files, if not plainly percent.")
    dividend_unit: Unit | None = choice(
        None, "The unit of the yields in files, if not plainly percent."
    )

    def for_one_day(self) -> Self:
        """With what suits a day's surface wherever the user has set nothing."""
        every_expiry = {"min_days": 0, "max_days": _LONGEST_DAYS}
        unset = {k: v for k, v in every_expiry.items() if k not in self.filters.model_fields_set}
        suited = {"forward": "parity", "clock": "hours"}
        changes = {key: suited[key] for key in suited.keys() - self.model_fields_set}
        filters = self.filters.model_copy(update=unset)
        return self.model_copy(update=changes | {"side": self.side or "auto", "filters": filters})

    @property
    def studied(self) -> tuple[Side, ...]:
        """The sides whose quotes may enter the panel."""
        return STUDIED[self.side or "call"]

    @property
    def underlyings(self) -> list[str]:
        """Those that `secid` names."""
        names = self.secid.split(",") if isinstance(self.secid, str) else _listed(self.secid)
        return [str(name).strip() for name in names]

    @model_validator(mode="after")
    def _dates_are_in_order(self) -> Self:
        if self.start and self.end and self.end < self.start:
            raise ValueError(f"end {self.end} comes before start {self.start}")
        return self

    @field_validator("side", mode="before")
    @classmethod
    def _spelt_as_in_files(cls, value: Any) -> Any:
        return side_of(str(value)) or value

    @model_validator(mode="after")
    def _constants_are_decimal(self) -> Self:
        for name, key in (("rates", "rate_unit"), ("dividends", "dividend_unit")):
            value, limit = getattr(self, name), 1 if getattr(self, key) else HIGHEST_RATE
            if isinstance(value, float) and abs(value) >= limit:
                raise ValueError(
                    f"a constant for {name} is a decimal: write {value / 100:g} for {value:g}%. "
                    f"From {HIGHEST_RATE:g} up, also set {key} to decimal to show that it is meant"
                )
        return self
