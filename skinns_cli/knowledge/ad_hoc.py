"""Ad hoc Black-Scholes: volatility is quadratic in K/S and maturity (equations 23-25).

The paper's regressors 1, m, m², T, T² and mT are nearly collinear, which stalls gradient descent.
Phi holds the same polynomial on centred and scaled regressors, and `reported` gives the paper's.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.pricing.black_scholes import black_scholes_pricer, floor_volatility
from skinns_cli.pricing.contracts import Contracts

_UNIT = 0.1  # of volatility, for each unit of a parameter
_STRIKE_SCALE = 0.25
_MATURITY_CENTRE, _MATURITY_SCALE = 0.25, 0.5


class AdHocBlackScholes(Knowledge):
    name = "ABSM"
    parameters = tuple(
        Parameter(f"alpha{i}", 0.0 if i else 0.2 / _UNIT, volatility_power=1) for i in range(6)
    )

    def pricer(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        call = black_scholes_pricer(contracts)
        m = (contracts.moneyness - 1) / _STRIKE_SCALE
        t = (contracts.maturity - _MATURITY_CENTRE) / _MATURITY_SCALE

        def price(phi: Phi) -> Tensor:
            a0, a1, a2, a3, a4, a5 = (phi[parameter.name] for parameter in self.parameters)
            polynomial = a0 + t * (a3 + t * a4) + m * (a1 + t * a5 + m * a2)
            return call(floor_volatility(_UNIT * polynomial))

        return price

    def reported(self, natural: Tensor) -> Tensor:
        a0, a1, a2, a3, a4, a5 = (_UNIT * natural).unbind(-1)
        a1, a2 = a1 / _STRIKE_SCALE, a2 / _STRIKE_SCALE**2
        a3, a4 = a3 / _MATURITY_SCALE, a4 / _MATURITY_SCALE**2
        a5 = a5 / (_STRIKE_SCALE * _MATURITY_SCALE)
        centre = _MATURITY_CENTRE
        intercept = a0 - a1 + a2 + centre * (a5 - a3 + centre * a4)
        slopes = (a1 - 2 * a2 - centre * a5, a2, a3 - 2 * centre * a4 - a5, a4, a5)
        return torch.stack([intercept, *slopes], dim=-1)
