"""Martingale option pricing: free probabilities of 200 states at ten tenors (equations 58-61).

Phi holds logits, tenor by tenor. Below the lowest state a call is a forward on the fitted
distribution, and above the highest it is worthless. Between tenors, and from the payoff at expiry
to the first, the expected payoff is linear in maturity; after the last it is constant.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.pricing.contracts import Contracts

_TENORS, _STATES = 10, 200
_LOWEST, _HIGHEST = 0.5, 1.5
_SPACING = (_HIGHEST - _LOWEST) / (_STATES - 1)
_MATURITIES = tuple((tenor + 1) / _TENORS for tenor in range(_TENORS))


def _lognormal_logits(volatility: float) -> list[float]:
    log_state = np.log(np.linspace(_LOWEST, _HIGHEST, _STATES))
    variance = volatility**2 * np.array(_MATURITIES)[:, None]
    density = np.exp(-((log_state + variance / 2) ** 2) / (2 * variance) - log_state)
    # The floor keeps the tails within reach of a few hundred steps.
    return np.log(density / density.sum(1, keepdims=True) + 1e-5).ravel().tolist()


class Martingale(Knowledge):
    name = "MOPA"
    parameters = (Parameter("q", _lognormal_logits(0.2)),)
    maturities = _MATURITIES
    learning_rate_scale = 2.0  # the logits of the tails start far from their fitted values

    def pricer(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        """Expected payoffs are linear between states, so interpolating a table of them is exact."""
        moneyness, maturity, discount = torch.broadcast_tensors(
            contracts.moneyness, contracts.maturity, contracts.discount()
        )
        depth = (_HIGHEST - moneyness.clamp(_LOWEST, _HIGHEST)) / _SPACING
        state, state_weights = _neighbours(depth, _STATES)
        tenor, tenor_weights = _neighbours((maturity * _TENORS).clamp(1, _TENORS) - 1, _TENORS)
        progress = (maturity * _TENORS).clamp(max=1)
        indices = (tenor[:, :, None] * _STATES + state[:, None]).flatten(1)
        weights = (tenor_weights[:, :, None] * state_weights[:, None]).flatten(1, 2)
        weights = weights * (discount * progress * _SPACING)[:, None]
        constant = discount * torch.lerp(
            (1 - moneyness).relu(), (_LOWEST - moneyness).relu(), progress
        )

        def price(phi: Phi) -> Tensor:
            downward = _probabilities(phi["q"][:, 0]).flip(-1)
            tail = downward.cumsum(-1)
            table = (tail.cumsum(-1) - tail).flatten(1)
            return constant + (table.gather(1, indices).view_as(weights) * weights).sum(1)

        return price

    def jacobian(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        """A logit's slope is its probability times its payoff's excess over the tenor's mean."""
        fields = torch.broadcast_tensors(*contracts[:2], contracts.discount())
        moneyness, maturity, discount = (field.flatten(1)[:, None, None] for field in fields)
        tenors = torch.arange(1, _TENORS + 1).to(maturity)[:, None, None]
        shares = (1 - ((maturity * _TENORS).clamp(max=_TENORS) - tenors).abs()).relu()
        states = torch.linspace(_LOWEST, _HIGHEST, _STATES, dtype=torch.float64).to(maturity)
        payoffs = (states[:, None] - moneyness).relu() * (discount * shares)

        def slopes(phi: Phi) -> Tensor:
            q = _probabilities(phi["q"][:, 0])
            return (payoffs - q[:, :, None] @ payoffs).mul_(q[..., None]).flatten(1, 2)

        return slopes

    def reported(self, natural: Tensor) -> Tensor:
        return _probabilities(natural).flatten(-2)

    def statistics(self, phi: Phi) -> dict[str, Tensor]:
        """The variance of S_T/S at each tenor."""
        q = _probabilities(phi["q"][:, 0])
        states = torch.linspace(_LOWEST, _HIGHEST, _STATES, device=q.device, dtype=q.dtype)
        deviations = states - (q * states).sum(-1, keepdim=True)
        variances = (q * deviations**2).sum(-1).unbind(-1)
        return {f"variance_{tenor + 1:02}": value for tenor, value in enumerate(variances)}


def _probabilities(logits: Tensor) -> Tensor:
    return logits.unflatten(-1, (_TENORS, _STATES)).softmax(-1)


def _neighbours(position: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Indices and weights of linear interpolation, with a new second dimension of two."""
    before = position.detach().nan_to_num().long().clamp(max=count - 2)
    share = position - before
    return torch.stack([before, before + 1], dim=1), torch.stack([1 - share, share], dim=1)
