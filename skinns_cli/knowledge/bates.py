"""Bates (1996): Heston's stochastic volatility with compensated lognormal jumps."""

from torch import Tensor

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.heston import Heston
from skinns_cli.pricing import complex_math


class Bates(Heston):
    name = "Bates"
    parameters = (
        *Heston.parameters,
        Parameter("lambda", 0.3, 0.001, 10.0),  # jumps a year
        Parameter("jump_mean", -0.08, -0.5, 0.3),  # of the log price
        Parameter("jump_deviation", 0.1, 0.03, 0.5),
    )

    def log_characteristic(self, u: Tensor, maturity: Tensor, phi: Phi) -> Tensor:
        iu, mean, half_variance = 1j * u, phi["jump_mean"], phi["jump_deviation"] ** 2 / 2
        jump = complex_math.expm1(iu * (mean + iu * half_variance))
        compensated = jump - iu * (mean + half_variance).expm1()
        return super().log_characteristic(u, maturity, phi) + phi["lambda"] * maturity * compensated
