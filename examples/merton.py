"""Merton's jump-diffusion, as an example of knowledge that a user adds.

A characteristic function is all it takes: prices, deltas, calibration and a SKINN follow from it.
"""

import torch
from torch import Tensor

from skinns_cli.api import FourierKnowledge, Parameter, Phi


class Merton(FourierKnowledge):
    name = "Merton"
    parameters = (  # name, start, lower bound, upper bound
        Parameter("sigma", 0.15, 0.03, 2.0),
        Parameter("lambda", 0.5, 0.001, 10.0),  # jumps a year
        Parameter("jump_mean", -0.1, -0.8, 0.5),  # of the log price
        Parameter("jump_deviation", 0.1, 0.02, 0.8),
    )

    def log_characteristic(self, u: Tensor, maturity: Tensor, phi: Phi) -> Tensor:
        iu = 1j * u
        mean, variance = phi["jump_mean"], phi["jump_deviation"] ** 2
        diffusion = phi["sigma"] ** 2 / 2 * iu * (iu - 1)
        jump = torch.exp(iu * mean + iu * iu * variance / 2) - 1
        compensator = iu * torch.expm1(mean + variance / 2)  # keeps the forward a martingale
        return maturity * (diffusion + phi["lambda"] * (jump - compensator))
