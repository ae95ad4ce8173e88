"""How much work goes into the pre-trained networks."""

from typing import Literal

from skinns_cli.common.settings import Settings, choice, paper


class SurrogateSettings(Settings):
    heston_labels: int = paper(5_000_000, "Monte Carlo prices for Heston.", ge=1, le=10**9)
    non_affine_labels: int = choice(
        5_000_000, "The same for the non-affine model. The paper has 50 million.", ge=1, le=10**9
    )
    steps: int = choice(40_000, "Adam steps for each 6x64 network.", ge=1, le=10**8)
    surfaces: int = choice(100_000, "Simulated surfaces for each autoencoder.", ge=1, le=10**8)
    autoencoder_steps: int = choice(16_000, "Adam steps for each autoencoder.", ge=1, le=10**8)
    autoencoder_form: Literal["decoder", "whole"] = choice(
        "decoder",
        "The knowledge is the decoder of a learned code (equation 63), or the whole autoencoder "
        "applied to the network's own surface (equation 62).",
    )
    seed: int = choice(0, "Seeds the labels and the initial weights.", ge=0, lt=2**32)
