"""Black-Scholes-Merton: one constant volatility."""

from collections.abc import Callable

from torch import Tensor

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.pricing.black_scholes import black_scholes_pricer
from skinns_cli.pricing.contracts import Contracts


class BlackScholes(Knowledge):
    name = "BSM"
    is_surface = True
    parameters = (Parameter("sigma", 0.2, 0.01, 3.0, volatility_power=1),)

    def pricer(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        price = black_scholes_pricer(contracts)
        return lambda phi: price(phi["sigma"])
