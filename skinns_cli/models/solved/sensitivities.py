"""A solved network's prices and Greeks on a large book, read from a table of its surface."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.models.base import Side
from skinns_cli.models.solved.clock import clock_time
from skinns_cli.models.solved.surface import VolatilityEncoding, outputs_at, volatility_of
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import Sensitivities, put_sensitivities, theta_with_carry
from skinns_cli.pricing.volatility_surface import surface_sensitivities

_STEP = 1e-6  # of the maturity; at a knot it gives the mean of the clock's two speeds


@torch.no_grad()
def solved_sensitivities(
    state: Mapping[str, Tensor], contracts: Contracts, side: Side
) -> Sensitivities:
    """Of flat contracts, for a network whose only inputs are the distance and the term."""
    network, encoding = Network([state], "silu"), VolatilityEncoding(state["level"])

    def volatility(points: Contracts) -> Tensor:
        inputs = encoding.features(Contracts(*(field[None, None] for field in points)))
        return volatility_of(outputs_at(network, inputs), encoding.level).flatten()

    if "clock" in state:
        calls = _on_clock(volatility, contracts, state["clock"])
    else:
        calls = surface_sensitivities(volatility, contracts)
    return calls if side == "call" else put_sensitivities(calls, contracts)


def _on_clock(
    volatility: Callable[[Contracts], Tensor], contracts: Contracts, knots: Tensor
) -> Sensitivities:
    """A single day's surface is smooth in its clock's time, and has kinks in maturity."""
    moneyness, maturity, rate, dividend_yield = contracts
    sooner, time, later = (
        clock_time(knots, maturity[None, None] * (1 + step)).flatten()
        for step in (-_STEP, 0, _STEP)
    )
    pace = maturity / time  # so that the discount and the forward stay as they are
    timed = Contracts(moneyness, time, rate * pace, dividend_yield * pace)
    price, delta, gamma, theta = surface_sensitivities(volatility, timed)
    growth = (
        theta_with_carry(timed, price, delta, theta) * (later - sooner) / (2 * _STEP * maturity)
    )
    return Sensitivities(price, delta, gamma, theta_with_carry(contracts, price, delta, growth))
