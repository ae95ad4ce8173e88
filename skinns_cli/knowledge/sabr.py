"""Dynamic SABR, with a nu and a rho for each of 360 days (the paper's equations 26-37)."""

from collections.abc import Callable

from torch import Tensor

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.pricing.black_scholes import black_scholes_pricer, floor_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.sabr import sabr_averager, sabr_volatility

_STEPS = 360


class Sabr(Knowledge):
    name = "SABR"
    parameters = (
        Parameter("alpha", 0.2, 0.01, 3.0, volatility_power=1),
        Parameter("beta", 0.7, 0.0, 1.0),
        Parameter("nu", (0.8,) * _STEPS, 0.01, 10.0),
        Parameter("rho", (-0.5,) * _STEPS, -0.99, 0.99),
    )

    def pricer(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        call = black_scholes_pricer(contracts)
        average = sabr_averager(contracts.maturity, _STEPS)

        def price(phi: Phi) -> Tensor:
            averages = average(phi["nu"], phi["rho"])
            volatility = sabr_volatility(contracts, phi["alpha"], phi["beta"], averages)
            return call(floor_volatility(volatility))

        return price

    def statistics(self, phi: Phi) -> dict[str, Tensor]:
        return {f"mean_{name}": phi[name].mean((1, 2)) for name in ("nu", "rho")}
