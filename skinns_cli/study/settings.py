"""The settings of a rolling study."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from skinns_cli.common.config import as_text, changed, validated, with_absolute_paths
from skinns_cli.common.errors import UserError
from skinns_cli.common.settings import Settings, choice, comma_separated, paper
from skinns_cli.extensions.settings import ExternalSettings
from skinns_cli.market.settings import DataSettings
from skinns_cli.models.settings import ModelSettings
from skinns_cli.study.windows.split import HoldoutName

_MAX_WINDOW = 50_000

Sweep = tuple[str, str] | None  # the setting that is changed, and its value
UNDERLYING = "data.secid"  # a sweep of this setting is one of underlyings


def parse_windows(text: str) -> set[int]:
    """`1-24,30` as numbers."""
    numbers: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,5})\s*(?:-\s*(\d{1,5})\s*)?", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= _MAX_WINDOW:
            raise UserError(f"windows is '{text}'. Give numbers from 1 or ranges, such as 1-24,30.")
        numbers.update(range(first, last + 1))
    return numbers


def _dotted(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        flat |= _dotted(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, int) else comma_separated(value)


class ScheduleSettings(Settings):
    design: Literal["monthly", "daily"] = paper(
        "monthly", "A window is some months and the two after them, or it is one day."
    )
    train_months: int = paper(3, "Calendar months that a window trains on.", ge=1, le=120)
    holdout: HoldoutName = choice(
        "strikes",
        "What a daily window hides and then scores: every second strike, call deltas outside "
        "0.25-0.75, over 91 days, under 60 days, all but a few, or nothing.",
    )
    quotes: int = choice(20, "The quotes that the hold-out `few` leaves to fit.", ge=1)
    days_ahead: Annotated[
        tuple[Annotated[int, Field(ge=1, le=2520)], ...], BeforeValidator(_one_or_more)
    ] = choice((1, 5, 21), "The trading days after which the hold-out `none` is scored.")
    max_windows: int | None = choice(
        None, "Stop after this many windows. The paper stops at 317.", ge=1
    )

    @field_validator("days_ahead")
    @classmethod
    def _in_order(cls, days: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(days)))

    @model_validator(mode="after")
    def _ignores_no_holdout(self) -> Self:
        for name in ("holdout", "quotes", "days_ahead") if self.design == "monthly" else ():
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"Only the daily design has `{name}`. Set `design: daily` too")
        return self

    @property
    def identity(self) -> tuple[object, ...]:
        """All that decides what a window is fitted and scored on."""
        if self.design == "monthly":
            return (self.train_months,)
        return self.holdout, {"few": self.quotes, "none": self.days_ahead}.get(self.holdout)


ModelName = Annotated[str, Field(min_length=1, max_length=80, pattern=r"^[^\x00-\x1f]+$")]


class Variant(Settings):
    """A model under a name of the user's. Its other keys are changes to the study's settings."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    name: ModelName
    base: str


class StudySettings(ModelSettings):
    data: DataSettings
    models: tuple[Variant, ...] = choice(
        (), "Model names, or variants: `{name: ..., base: ..., training: {...}}`.", max_length=500
    )
    knowledge: Annotated[tuple[Path, ...], BeforeValidator(comma_separated)] = choice(
        (), "Python files of your own: knowledge to calibrate and to inform a SKINN, or rivals."
    )
    external: dict[ModelName, ExternalSettings] = choice(
        {}, "Files of predictions made elsewhere, as `{NAME: FILE}`.", max_length=100
    )
    schedule: ScheduleSettings = ScheduleSettings()
    windows: str | None = choice(
        None, "The windows to fit, such as `1-24`; all if unset.", coerce_numbers_to_str=True
    )
    sweep: dict[str, Annotated[list[Any], Field(max_length=100)]] = choice(
        {}, "Dotted keys and the values to try for each, one change at a time."
    )
    predictions: bool = choice(False, "Store every price and delta in `predictions.parquet`.")
    gradient_experiment: bool = choice(False, "Run the experiment behind Figures 6 and 7.")
    device: Literal["cpu", "cuda"] = choice("cpu", "Where the networks train.")

    @field_validator("models", mode="before")
    @classmethod
    def _names_are_variants(cls, models: Any) -> Any:
        if not isinstance(models := comma_separated(models), list | tuple):
            return models
        return [{"name": m, "base": m} if isinstance(m, str) else m for m in models]

    @field_validator("sweep", mode="before")
    @classmethod
    def _nested_keys_are_dotted(cls, sweep: Any) -> Any:
        return _dotted(sweep) if isinstance(sweep, dict) else sweep

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [variant.name for variant in self.models]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"models lists '{repeated}' twice. Give each variant its own name.")
        for variant in self.models:
            if variant.model_extra:
                self.settings_of(variant)
        if self.windows is not None:
            parse_windows(self.windows)
        return self

    @property
    def panel_data(self) -> DataSettings:
        """A hold-out is chosen before outliers are screened, so its panel keeps them."""
        if self.schedule.design == "monthly" or self.schedule.holdout == "none":
            return self.data
        return self.data.model_copy(update={"keep_outliers": True})

    def for_one_day(self) -> Self:
        return super().for_one_day().model_copy(update={"data": self.data.for_one_day()})

    def settings_of(self, variant: Variant) -> ModelSettings:
        shared = self.model_dump(include=set(ModelSettings.model_fields))
        own = changed(ModelSettings, shared, variant.model_extra or {})
        return validated(ModelSettings, own, f"models, variant '{variant.name}'")


def sweep_points(settings: StudySettings) -> Iterator[tuple[Sweep, StudySettings]]:
    """The settings as they are, and then with one change at a time."""
    yield None, settings
    tree = settings.model_dump(mode="json", exclude={"sweep"})
    for key, values in settings.sweep.items():
        for value in values:
            point = validated(type(settings), changed(type(settings), tree, {key: value}), "sweep")
            if point.schedule.design != settings.schedule.design:
                raise UserError("sweep cannot change schedule.design. Give each its own --output.")
            yield (key, as_text(value)), with_absolute_paths(point)
