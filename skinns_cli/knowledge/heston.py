"""Heston's stochastic volatility (the paper's equations 38-46)."""

from collections.abc import Sequence

from torch import Tensor

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.fourier import FourierKnowledge
from skinns_cli.pricing.heston import heston_log_characteristic


class Heston(FourierKnowledge):
    name = "HSV"
    parameters: Sequence[Parameter] = (
        Parameter("v0", 0.04, 0.001, 2.0, volatility_power=2),
        Parameter("theta", 0.04, 0.001, 2.0, volatility_power=2),
        Parameter("kappa", 2.0, 0.05, 50.0),
        Parameter("sigma", 0.5, 0.02, 10.0, volatility_power=1),
        Parameter("rho", -0.6, -0.99, 0.99),
    )

    def log_characteristic(self, u: Tensor, maturity: Tensor, phi: Phi) -> Tensor:
        return heston_log_characteristic(u, maturity, phi)
