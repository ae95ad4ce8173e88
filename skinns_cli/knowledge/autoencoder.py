"""Knowledge that an autoencoder learned from simulated surfaces (the paper's equations 62, 63).

A surface is the calls on a fixed mesh, over the spot net of dividends. What is left of the rate
and the yield is then their difference, which the code has to carry.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import silu

from skinns_cli.estimation.network import Network, layers_of
from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.pricing.contracts import Contracts

MATURITIES = tuple(days / DAYS_A_YEAR for days in (10, 21, 35, 55, 80, 120, 170, 230, 295, 365))
MONEYNESS = (
    *(0.5, 0.65, 0.75, 0.82, 0.87, 0.91, 0.94, 0.965, 0.985, 1.0),
    *(1.015, 1.03, 1.05, 1.075, 1.1, 1.14, 1.19, 1.26, 1.36, 1.5),
)
ENCODER_LAYERS = 3
SURFACE_SCALE = 0.03  # the networks see (surface - origin) / SURFACE_SCALE


@dataclass(frozen=True)
class Autoencoder(Knowledge):
    """Phi is the code, scaled so that the training surfaces span -1 to 1.

    Besides the layers, `weights` holds the `origin` surface, the code's `centre` and `reach`, and
    the code of an ordinary market as `start`. With `whole`, equation 62 applies and phi is empty.
    """

    name: str
    size: int
    whole: bool = False
    weights: Mapping[str, Tensor] = field(default_factory=dict, repr=False, compare=False)

    maturities = MATURITIES
    moneyness = MONEYNESS

    @property
    def parameters(self) -> Sequence[Parameter]:  # type: ignore[override]
        start = self.weights["start"].tolist() if self.weights else [0.0] * self.size
        return () if self.whole else (Parameter("code", start, -1.0, 1.0),)

    def pricer(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        """The decoder, for contracts on the mesh."""
        decoder, to_prices = self._layers(contracts, ENCODER_LAYERS), self._to_prices(contracts)
        centre, reach = (self.weights[name].to(contracts.moneyness) for name in ("centre", "reach"))
        return lambda phi: to_prices(decoder(centre.addcmul(reach, phi["code"]).mT))

    def reconstructor(self, contracts: Contracts) -> Callable[[Tensor], Tensor]:
        """The decoder after the encoder, from prices on the mesh to prices on the mesh."""
        network, to_prices = self._layers(contracts, 0), self._to_prices(contracts)
        origin, unit = self.weights["origin"].to(contracts.moneyness), contracts.discounted_spot()
        return lambda prices: to_prices(
            network(((prices / unit - origin) / SURFACE_SCALE).flatten(1)[..., None])
        )

    def _layers(self, contracts: Contracts, first: int) -> Callable[[Tensor], Tensor]:
        """The layers from `first` on, as a function of inputs [windows, features, 1]."""
        like = contracts.moneyness
        if like.shape[1:] != (len(MATURITIES), len(MONEYNESS)):
            raise ValueError(f"{self.name} prices its own mesh, not {tuple(like.shape)} contracts")
        state = layers_of(self.weights, range(first, 2 * ENCODER_LAYERS))
        network = Network([state], "silu", like.device).to(like.dtype)
        if like.dtype == torch.float32:  # the paper's recipe, whose digits rest on this layout
            return network
        # The solver passes hundreds of bumped copies of each window, which one product serves.
        return lambda inputs: network(inputs.transpose(0, 2)).transpose(0, 2)

    def _to_prices(self, contracts: Contracts) -> Callable[[Tensor], Tensor]:
        unit = contracts.discounted_spot()
        offset, scale = self.weights["origin"].to(unit) * unit, SURFACE_SCALE * unit
        return lambda outputs: offset.addcmul(scale, outputs.reshape(offset.shape))


def encode(state: Mapping[str, Tensor], surfaces: Tensor) -> Tensor:
    """Unscaled codes [rows, size] of surfaces [rows, maturities, strikes]."""
    hidden = ((surfaces - state["origin"]) / SURFACE_SCALE).flatten(1).T
    for layer in range(ENCODER_LAYERS):
        hidden = silu(state[f"weight_{layer}"] @ hidden + state[f"bias_{layer}"])
    return hidden.T


AE_BSM = Autoencoder("AE-BSM", 2)
AE_MIX = Autoencoder("AE-MIX", 50)
