"""How a network is shaped and trained."""

from typing import Annotated, Literal

from pydantic import Field

from skinns_cli.common.settings import Settings, choice, paper


class TrainingSettings(Settings):
    layers: int = paper(3, "Hidden layers.", ge=1, le=32)
    width: int = paper(32, "Units in each hidden layer.", ge=1, le=2048)
    steps: int = paper(500, "Adam steps; the paper's epochs, read as full-batch.", ge=1, le=10**7)
    learning_rate: float = paper(1e-3, "Adam's rate for the network.", gt=0)
    final_rate_share: float = paper(
        1.0, "The network's rate falls along a cosine to this share; 1 keeps it.", ge=0, le=1
    )
    phi_learning_rate: float = choice(
        0.03, "Adam's first rate for phi, on its unconstrained scale. It decays.", ge=0
    )
    batch_size: Annotated[int, Field(ge=1, le=10**6)] | Literal["full"] = choice(
        512, "Rows drawn from the whole sample for each step; `full` uses every row."
    )
    averaged_share: float = choice(
        0.02,
        "The fit is the mean of this last share of the steps, which removes sampling jitter.",
        ge=0,
        le=1,
    )
    seed: int = choice(0, "Seeds the initial weights and every random draw.", ge=0, lt=2**32)
