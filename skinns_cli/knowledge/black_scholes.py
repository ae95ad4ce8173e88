"""Black-Scholes-Merton: one constant volatility."""

from collections.abc import Callable

from torch import Tensor

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.pricing.black_scholes import (
    black_scholes_call,
    black_scholes_delta,
    black_scholes_pricer,
)
from skinns_cli.pricing.contracts import Contracts


class BlackScholes(Knowledge):
    name = "BSM"
    parameters = (Parameter("sigma", 0.2, 0.01, 3.0, volatility_power=1),)

    def pricer(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        price = black_scholes_pricer(contracts)
        return lambda phi: price(phi["sigma"])

    def quote(self, contracts: Contracts, phi: Phi) -> tuple[Tensor, Tensor]:
        sigma = phi["sigma"].reshape(())
        return black_scholes_call(contracts, sigma), black_scholes_delta(contracts, sigma)
