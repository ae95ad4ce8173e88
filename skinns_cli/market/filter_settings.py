"""The config's `data.filters` and `training.filters`."""

from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from skinns_cli.common.settings import ShorthandSettings, choice, paper

LIQUID = {
    "min_bid": 0.05,
    "min_price": 0.375,
    "max_relative_spread": 0.5,
    "min_volume": 1.0,
    "min_open_interest": 1.0,
    "min_moneyness": 0.8,
    "max_moneyness": 1.2,
    "within_bounds": True,
}


class Filters(ShorthandSettings):
    """Which quotes enter the panel. A filter left unset takes its preset's value."""

    main_key: ClassVar[str] = "preset"

    preset: Literal["paper", "liquid"] = paper(
        "paper", "`paper` drops only unusable quotes; `liquid` adds the literature's filters."
    )
    min_days: int = paper(7, "Keep options with more days to expiry than this.", ge=0)
    max_days: int = paper(365, "Keep options with fewer days to expiry than this.", gt=1)
    min_bid: float | None = choice(None, "Lowest bid kept, in points (`liquid`: 0.05).", ge=0)
    min_price: float | None = choice(None, "Lowest mid kept, in points (`liquid`: 0.375).", ge=0)
    max_relative_spread: float | None = choice(
        None, "Widest (ask - bid)/mid kept; 2 keeps all (`liquid`: 0.5).", gt=0
    )
    min_volume: float | None = choice(None, "Lowest volume kept (`liquid`: 1).", ge=0)
    min_open_interest: float | None = choice(None, "Lowest open interest kept (`liquid`: 1).", ge=0)
    min_moneyness: float | None = choice(None, "Lowest strike/spot kept (`liquid`: 0.8).", ge=0)
    max_moneyness: float | None = choice(None, "Highest strike/spot kept (`liquid`: 1.2).", gt=0)
    within_bounds: bool | None = choice(
        None, "Keep only mids within the no-arbitrage bounds (`liquid`: true)."
    )

    @model_validator(mode="after")
    def _days_leave_room(self) -> Self:
        if None not in (self.min_days, self.max_days) and self.max_days - self.min_days < 2:
            raise ValueError(
                f"no day lies between min_days {self.min_days} and max_days {self.max_days}"
            )
        return self

    def chosen(self) -> dict[str, float]:
        """The optional filters that the user set."""
        return {name: getattr(self, name) for name in LIQUID if getattr(self, name) is not None}

    def in_force(self) -> dict[str, float]:
        """The optional filters that apply. Zero and false switch one off."""
        limits = (LIQUID if self.preset == "liquid" else {}) | self.chosen()
        return {name: limit for name, limit in limits.items() if limit}


class TrainingFilters(Filters):
    """Which of the panel's quotes a model is fitted on. A filter left unset narrows nothing."""

    min_days: int | None = choice(  # type: ignore[assignment]
        None, "Keep options with more days to expiry than this.", ge=0
    )
    max_days: int | None = choice(  # type: ignore[assignment]
        None, "Keep options with fewer days to expiry than this.", gt=1
    )

    def within(self, panel: Filters) -> Filters:
        """The filters that keep only what both these and the panel's keep."""
        limits: dict[str, Any] = {}
        for filters in (panel, self):
            days = filters.model_dump(include={"min_days", "max_days"}, exclude_none=True)
            for name, limit in (filters.in_force() | days).items():
                stricter = min if name.startswith("max") else max
                limits[name] = stricter(limit, limits.get(name, limit))
        preset = "liquid" if "liquid" in (panel.preset, self.preset) else "paper"
        # A filter that only the preset asks for stays unset, so that a missing column skips it.
        chosen = {n: limits.get(n, off) for n, off in (panel.chosen() | self.chosen()).items()}
        days = {name: limits[name] for name in ("min_days", "max_days")}
        return panel.model_copy(update={"preset": preset} | chosen | days)
