"""Path-dependent volatility: the index's own returns set the level of an SSVI surface.

After Guyon and Lekeufack (2023), volatility now is a constant, less a multiple of the trend, plus
a multiple of realised volatility. Long-run volatility follows a power of the same formula, taken
over a longer past. At every state the surface is SSVI's, and so is free of static arbitrage.
"""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import softplus

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.ssvi import Ssvi
from skinns_cli.pricing.contracts import Contracts

# Three months cannot tell these two from the level, so they are not learned.
_CONSTANT, _REALISED_SLOPE = 0.057, 0.82
_FLOOR, _FLOOR_SHARPNESS = 0.04, 50
_USUAL_VOLATILITY = 0.17


class PathVolatility(Ssvi):
    name = "Path"
    features = ("trend", "realised", "slow_trend", "slow_realised")
    parameters = (
        Parameter("level", 0.92, 0.2, 5.0, prior=0.031),  # volatility now, over the path's
        Parameter("trend_slope", 0.105, 0.0, 0.4, prior=0.05),
        Parameter("long_run", 0.175, 0.02, 2.0, prior=0.045),  # at the usual volatility
        Parameter("pass_through", 0.7, 0.0, 1.0, prior=0.1),  # its elasticity in the slow path's
        Parameter("kappa", 6.0, 0.2, 50.0, prior=0.055),
        Parameter("rho", -0.6, -0.99, 0.99, prior=0.12),
        Parameter("gamma", 0.45, 0.0, 0.5, prior=0.15),
        Parameter("eta_share", 0.5, 0.0, 1.0, prior=0.25),
    )

    def volatility(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        surface = super().volatility(contracts)

        def implied(phi: Phi) -> Tensor:
            now = _path_volatility(phi["trend_slope"], phi["trend"], phi["realised"])
            slow = _path_volatility(phi["trend_slope"], phi["slow_trend"], phi["slow_realised"])
            long_run = phi["long_run"] * (slow / _USUAL_VOLATILITY) ** phi["pass_through"]
            return surface(phi | {"v0": (phi["level"] * now).square(), "v_long": long_run.square()})

        return implied


def _path_volatility(trend_slope: Tensor, trend: Tensor, log_realised: Tensor) -> Tensor:
    linear = _CONSTANT - trend_slope * trend + _REALISED_SLOPE * log_realised.exp()
    return _FLOOR + softplus(linear - _FLOOR, _FLOOR_SHARPNESS)
