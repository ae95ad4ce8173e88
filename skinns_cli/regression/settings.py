"""The settings of `fit`."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from skinns_cli.common.settings import choice
from skinns_cli.estimation.network import Activation
from skinns_cli.estimation.recipes import RecipeName, RecipeSettings


class FitSettings(RecipeSettings):
    """The study's training settings, with defaults that suit any data."""

    own_keys: ClassVar[Mapping[RecipeName, tuple[str, ...]]] = {
        **RecipeSettings.own_keys,
        "solved": (*RecipeSettings.own_keys["solved"], "ridge"),
    }

    activation: Activation = choice("silu", "Of the hidden layers.")
    ridge: Annotated[float, Field(gt=0)] | Literal["validated"] = choice(
        "validated", "The pull on the weights, or its choice on held-out rows."
    )
    max_iterations: int = choice(200, "The most steps on all the rows.", ge=1, le=100_000)
    tolerance: float = choice(
        1e-3, "Stop when a step changes the objective by less than this share.", gt=0, lt=1
    )
    steps: int = choice(1000, "Adam steps; phi is held for the first half.", ge=2, le=10**7)
    learning_rate: float = choice(0.01, "Adam's first rate for the network.", gt=0)
    final_rate_share: float = choice(0.02, "The rate falls along a cosine to this.", ge=0, le=1)
    phi_learning_rate: float = choice(0.003, "In units that move g by y's deviation.", ge=0)
