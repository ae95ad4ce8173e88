"""How losses are tested and summarised. Changing these refits nothing."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, field_validator

from skinns_cli.common.settings import Settings, choice, paper

Share = Annotated[float, Field(gt=0, lt=1)]


class EvaluationSettings(Settings):
    baseline: str = paper("NN", "The model that gains and the VIX regressions are measured from.")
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
        12, "The fewest windows on which a verdict or a confidence set is given.", ge=3
    )
    confidence: Share = choice(0.9, "Coverage of the model confidence set.")
    replications: int = choice(
        2000, "Bootstrap draws for the model confidence set.", ge=100, le=50_000
    )
    seed: NonNegativeInt = choice(0, "Seed of that bootstrap.")
    era_starts: tuple[int, ...] = choice(
        (2003, 2008, 2011, 2020), "Years in which a new era begins, by test month."
    )

    @field_validator("volatility_quantiles")
    @classmethod
    def _ascending(cls, quantiles: tuple[float, float]) -> tuple[float, float]:
        if quantiles[0] >= quantiles[1]:
            raise ValueError("give the lower quantile first, such as [0.2, 0.8]")
        return quantiles
