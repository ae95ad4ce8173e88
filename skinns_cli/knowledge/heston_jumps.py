"""Heston with compensated double-exponential jumps (the paper's equations 47-52)."""

from torch import Tensor

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.heston import Heston
from skinns_cli.pricing.heston import kou_log_characteristic


class HestonJumps(Heston):
    name = "HSVJ"
    parameters = (
        *Heston.parameters,
        Parameter("lambda", 0.3, 0.001, 20.0),  # jumps a year
        Parameter("p", 0.3, 0.0, 1.0),  # the share of them that go up
        Parameter("eta1", 25.0, 2.0, 200.0),  # one over the mean upward jump
        Parameter("eta2", 12.0, 1.0, 200.0),
    )

    def log_characteristic(self, u: Tensor, maturity: Tensor, phi: Phi) -> Tensor:
        jumps = kou_log_characteristic(u, maturity, phi)
        return super().log_characteristic(u, maturity, phi) + jumps
