"""Stochastic volatility priced by a frozen network (the paper's equations 53-57).

The network gives the implied volatility as a multiple of the root of the expected average
variance. It sees the contract and phi only through ratios that do not change with the unit of
time, which leaves it a nearly three-dimensional function to learn.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.pricing.black_scholes import black_scholes_pricer
from skinns_cli.pricing.contracts import Contracts

# The box that the networks are trained on.
HESTON_BOX = (
    Parameter("v0", 0.04, 0.002, 1.0, volatility_power=2),
    Parameter("theta", 0.04, 0.002, 1.2, volatility_power=2),
    Parameter("kappa", 2.0, 0.1, 20.0),
    Parameter("sigma", 0.5, 0.05, 4.0, volatility_power=1),
    Parameter("rho", -0.6, -0.98, 0.3),
)
NON_AFFINE_BOX = (*HESTON_BOX, Parameter("gamma", 0.6, 0.4, 1.1))
MATURITY_RANGE = (4 / DAYS_A_YEAR, 1.15)
FARTHEST = 30.0  # standard deviations from the forward
_WIDEST = 1.2  # no standard deviation in the box is larger

STRIKE_FEATURES = 2  # the first ones; the rest depend on maturity and phi alone
_OUTPUT_SCALE = 0.25


def expected_variance(maturity: Tensor, phi: Phi) -> tuple[Tensor, Tensor]:
    """The expected average variance, and the part of it that comes from v0."""
    reversion = phi["kappa"] * maturity
    v0_weight = torch.expm1(-reversion) / -reversion
    initial = phi["v0"] * v0_weight
    return initial + phi["theta"] * (1 - v0_weight), initial


def surrogate_inputs(log_moneyness: Tensor, maturity: Tensor, phi: Phi) -> tuple[Tensor, Tensor]:
    """Features [windows, features, rows], and the volatility that the output multiplies.

    Beyond the box the features stay at its edge, so implied volatility is flat there.
    """
    maturity = maturity.clamp(*MATURITY_RANGE)
    variance, initial = expected_variance(maturity, phi)
    volatility, root, reversion = variance.sqrt(), maturity.sqrt(), phi["kappa"] * maturity
    deviation = volatility * root
    diffusion = variance ** (phi["gamma"] - 1) if "gamma" in phi else 1 / volatility
    # About the standard deviation of the integrated variance, over its mean.
    roughness = phi["sigma"] * diffusion * root * (2 + (1 + reversion).square()).rsqrt()
    distance = (log_moneyness / deviation).clamp(-FARTHEST, FARTHEST)
    features = [
        _soft_log(distance),
        _soft_log(distance * (2 + 6 * roughness)) / 2,  # a rough variance sharpens the smile
        _soft_log(3 * roughness) - 1.2,
        2.5 * phi["rho"] + 1,
        3 * (1 - phi["rho"].square()).sqrt() - 2.3,
        reversion.log1p() - 0.8,
        2 * initial / variance - 1,
        3 * deviation.clamp(max=_WIDEST) - 1,
    ]
    if "gamma" in phi:
        features.append(4 * phi["gamma"] - 3)
    return torch.stack(torch.broadcast_tensors(*features), dim=1).flatten(2), volatility


def implied_by(outputs: Tensor, volatility: Tensor) -> Tensor:
    """The implied volatility that the network's outputs stand for."""
    return volatility * (_OUTPUT_SCALE * outputs).exp()


def _soft_log(x: Tensor) -> Tensor:
    """Odd, linear near zero and logarithmic far from it, at a tenth of the cost of `asinh`."""
    return x * (1 + x * x).rsqrt() * (1 + (1 + x * x).log() / 3)


@dataclass(frozen=True)
class Surrogate(Knowledge):
    """A pre-trained pricing network. The model that uses it fills in `weights`."""

    name: str
    parameters: Sequence[Parameter]
    weights: Mapping[str, Tensor] = field(default_factory=dict, repr=False, compare=False)

    def pricer(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        log_moneyness, call = contracts.log_moneyness(), black_scholes_pricer(contracts)
        state = {name: tensor.to(log_moneyness.dtype) for name, tensor in self.weights.items()}
        network = Network([state], "silu", log_moneyness.device)

        def price(phi: Phi) -> Tensor:
            features, volatility = surrogate_inputs(log_moneyness, contracts.maturity, phi)
            return call(implied_by(network(features).view(log_moneyness.shape), volatility))

        return price


HESTON_SURROGATE = Surrogate("DSNN-HSV", HESTON_BOX)
NON_AFFINE_SURROGATE = Surrogate("DSNN-NASV", NON_AFFINE_BOX)
