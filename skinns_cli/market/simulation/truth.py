"""Markets that are exactly Black-Scholes or Heston, for recovering known parameters."""

import math
from collections.abc import Mapping

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats

_HESTON = ("v0", "theta", "kappa", "sigma", "rho")
_RANGES = {"v0": (0, 4), "theta": (0, 4), "kappa": (0, 100), "sigma": (0, 5), "rho": (-1, 1)}


class KnownSurface:
    """Has the methods of `JumpDiffusionSurface`, and ignores the state."""

    def __init__(self, truth: Mapping[str, float]) -> None:
        if set(truth) not in ({"sigma"}, set(_HESTON)):
            raise UserError(
                f"truth names {', '.join(truth) or 'no parameter'}. Give sigma alone for "
                f"Black-Scholes, or all of {', '.join(_HESTON)} for Heston."
            )
        for name, value in truth.items():
            lower, upper = _RANGES[name]
            if not lower < value < upper:
                raise UserError(
                    f"truth: {name} is {value}. Give a decimal between {lower} and {upper}."
                )
        self.truth = {name: float(value) for name, value in truth.items()}
        self.variance = self.truth.get("v0", self.truth["sigma"] ** 2)

    def calls(self, state: Floats, days: np.ndarray, row: np.ndarray, log_strike: Floats) -> Floats:
        import torch

        from skinns_cli.pricing.black_scholes import black_scholes_call
        from skinns_cli.pricing.contracts import Contracts
        from skinns_cli.pricing.heston import heston_call

        zero = np.zeros(())
        contracts = Contracts(
            *map(torch.tensor, (np.exp(log_strike), days[row] / DAYS_A_YEAR, zero, zero))
        )
        if "v0" in self.truth:
            return heston_call(*contracts, **self.truth).numpy()
        return black_scholes_call(contracts, self.truth["sigma"]).numpy()

    def vix(self, state: Floats) -> Floats:
        theta = self.truth.get("theta", self.variance)
        pull = self.truth.get("kappa", 1.0) * 30 / DAYS_A_YEAR
        average = theta - (self.variance - theta) * math.expm1(-pull) / pull
        return np.full(len(state), 100 * math.sqrt(average))
