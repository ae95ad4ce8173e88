"""How standard errors are computed."""

from typing import Literal

from skinns_cli.common.settings import Settings, choice, paper


class InferenceSettings(Settings):
    method: Literal["sandwich", "bootstrap"] = paper(
        "sandwich", "The clustered sandwich, or fitting phi again to resampled clusters."
    )
    draws: int = choice(200, "Resamples of the bootstrap.", ge=20, le=100_000)
    level: float = choice(0.95, "The confidence level of the intervals.", ge=0.5, lt=1)
