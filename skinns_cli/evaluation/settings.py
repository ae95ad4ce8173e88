"""How losses are tested and summarised. Changing these refits nothing."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, ValidationInfo, field_validator, model_validator

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.common.settings import Settings, choice, paper

FEWEST_DAYS = 20  # for a test on daily figures
Share = Annotated[float, Field(gt=0, lt=1)]


class EvaluationSettings(Settings):
    baseline: str = paper("NN", "The model that gains and the VIX regressions are measured from.")
    start: str | None = choice(None, "The first test month to evaluate, such as 2008 or 2008-09.")
    end: str | None = choice(None, "The last test month to evaluate. A year means its December.")
    underlying: str | None = choice(
        None, "The underlying's name in captions, if not the one in the data.", max_length=80
    )
    stars: Literal["paper", "two-sided"] = paper(
        "paper", "Stars on tests: `paper`, one-sided in the direction of the data, or `two-sided`."
    )
    lags: NonNegativeInt | None = choice(
        None, "Bartlett lags of every test; null is the cube root of the windows, rounded up."
    )
    alternative_lags: tuple[NonNegativeInt, ...] = choice(
        (0, 2, 4, 8, 12, 24), "The lags tried in the table of sensitivity to the lag."
    )
    volatility_quantiles: tuple[Share, Share] = paper(
        (0.2, 0.8), "Quantiles of average VIX that part low, medium and high volatility."
    )
    significance: Share = paper(0.05, "The level at which the scorecard counts a test as passed.")
    verdict_windows: int = choice(
        12, "The fewest windows on which stars, a verdict or a confidence set are given.", ge=3
    )
    confidence: Share = choice(0.9, "Coverage of the model confidence set.")
    replications: int = choice(
        2000, "Bootstrap draws for the model confidence set.", ge=100, le=50_000
    )
    seed: NonNegativeInt = choice(0, "Seed of that bootstrap.")
    era_starts: tuple[int, ...] = choice(
        (2003, 2008, 2011, 2020), "Years in which a new era begins, by test month."
    )

    @property
    def verdict_days(self) -> int:
        """The fewest days on which a daily study's losses are tested."""
        return max(self.verdict_windows, FEWEST_DAYS)

    def check_baseline(self, models: list[str]) -> None:
        """A study may lack the default baseline, but one that the user names must be there."""
        if self.baseline not in (*models, EvaluationSettings().baseline):
            raise UserError(
                f"evaluation.baseline is '{self.baseline}', which is not a model of this study. "
                + suggestion(self.baseline, models)
            )

    @field_validator("start", "end", mode="before")
    @classmethod
    def _as_month(cls, value: Any, info: ValidationInfo) -> str | None:
        """A year, a month or a day, as the text YYYY-MM."""
        if value is None:
            return None
        pattern = r"([12]\d{3})(?:[-/](1[0-2]|0?[1-9])(?:[-/](?:3[01]|[0-2]?\d))?)?"
        if not (match := re.fullmatch(pattern, str(value).strip())):
            raise ValueError("Write a year, a month or a day, such as 2008, 2008-09 or 2008-09-15")
        return f"{match[1]}-{int(match[2] or (1 if info.field_name == 'start' else 12)):02}"

    @model_validator(mode="after")
    def _start_precedes_end(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError(f"start is {self.start}, which is after end, {self.end}. Swap them")
        return self

    @field_validator("volatility_quantiles")
    @classmethod
    def _ascending(cls, quantiles: tuple[float, float]) -> tuple[float, float]:
        if quantiles[0] >= quantiles[1]:
            raise ValueError("give the lower quantile first, such as [0.2, 0.8]")
        return quantiles
