"""A solved network gives log volatility, and f is the Black-Scholes price at that volatility.

Its coordinates are the distance u = asinh(k / (level sqrt(T))), where k = ln(K/F) and `level` is
the window's typical volatility, and the term t = ln(T / 3 months). The rate and the yield act
only through the forward and the discount.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from skinns_cli.estimation.network import Network
from skinns_cli.models.base import Prediction, Side, for_side
from skinns_cli.models.solved.clock import clock_time
from skinns_cli.pricing.black_scholes import (
    black_scholes_call,
    black_scholes_delta,
    black_scholes_pricer,
    black_scholes_vega,
)
from skinns_cli.pricing.contracts import Contracts

# So large a factor lets the weights stay near their start, where the network is nearly linear.
OUTPUT_SCALE = 30.0
MIDDLE_MATURITY = 0.25

# An input is scale * reach * tanh(coordinate / reach). So volatility levels off far from the
# quotes, and the tails are lognormal. A larger scale lets the surface bend more along that axis.
_REACH = 3.0
_DISTANCE_SCALE, _TERM_SCALE = 1.5, 0.2
_SHORTEST = 1e-6
_ROWS_AT_ONCE, _ROWS_IN_CACHE = 1 << 13, 1024


@dataclass(frozen=True)
class VolatilityEncoding:
    """Between contracts [windows, ...] and the inputs and outputs of each window's network."""

    level: Tensor  # [windows, 1, 1]
    clock: Tensor | None = None  # the knots [windows, 2, knots] of a single day's variance clock

    def time(self, points: Contracts) -> Tensor:
        """The T of the coordinates, [windows, 1, rows]: the maturity, or its time on the clock."""
        maturity = _as_rows(points.maturity.clamp(min=_SHORTEST), points)
        return maturity if self.clock is None else clock_time(self.clock, maturity)

    def coordinates(self, points: Contracts) -> tuple[Tensor, Tensor]:
        """The distance u and the term t, each [windows, 1, rows]."""
        time = self.time(points)
        scaled = _as_rows(points.log_moneyness(), points) * time.rsqrt()
        return (scaled / self.level).asinh(), (time / MIDDLE_MATURITY).log()

    def contracts(
        self, distance: Tensor, term: Tensor, rate: Tensor, dividend_yield: Tensor
    ) -> Contracts:
        """The inverse of `coordinates` without a clock, for any shape [windows, a, b]."""
        maturity = MIDDLE_MATURITY * term.exp()
        log_moneyness = distance.sinh() * self.level * maturity.sqrt()
        moneyness = (log_moneyness + (rate - dividend_yield) * maturity).exp()
        return Contracts(moneyness, maturity, rate, dividend_yield)

    def features(self, points: Contracts) -> Tensor:
        """The network's inputs [windows, 2, rows]."""
        return network_inputs(*self.coordinates(points))

    def start(self, points: Contracts) -> Tensor:
        """The volatility at outputs of zero, which broadcasts against [windows, 1, rows]."""
        if self.clock is None:
            return self.level
        maturity = _as_rows(points.maturity.clamp(min=_SHORTEST), points)
        return self.level * (self.time(points) / maturity).sqrt()

    def pricer(self, points: Contracts) -> Callable[[Tensor], Tensor]:
        """From outputs [..., windows, 1, rows] to the calls' prices over spot, in that shape."""
        price = black_scholes_pricer(Contracts(*(_as_rows(field, points) for field in points)))
        start = self.start(points)
        return lambda outputs: price(volatility_of(outputs, start))

    def state(self) -> dict[str, Tensor]:
        """What `predict_solved` needs of one window's encoding."""
        clock = {} if self.clock is None else {"clock": self.clock.clone()}
        return {"level": self.level.clone()} | clock

    @staticmethod
    def joined(windows: Sequence["VolatilityEncoding"], device: str) -> "VolatilityEncoding":
        level = torch.cat([window.level for window in windows]).to(device)
        if all(window.clock is None for window in windows):
            return VolatilityEncoding(level)
        calendar = windows[0].level.new_ones(1, 2, 2)
        clocks = [calendar if window.clock is None else window.clock for window in windows]
        most = max(clock.shape[2] for clock in clocks)
        padded = [pad(clock, (0, most - clock.shape[2]), "replicate") for clock in clocks]
        return VolatilityEncoding(level, torch.cat(padded).to(device))


def volatility_of(outputs: Tensor, start: Tensor) -> Tensor:
    return start * (OUTPUT_SCALE * outputs).exp()


def network_inputs(distance: Tensor, term: Tensor) -> Tensor:
    """[windows, 2, rows], from coordinates [windows, 1, rows]."""
    columns = (_DISTANCE_SCALE * squashed(distance), _TERM_SCALE * squashed(term))
    return torch.cat(columns, 1)


def squashed(coordinate: Tensor) -> Tensor:
    return _REACH * (coordinate / _REACH).tanh()


def outputs_at(network: Network, inputs: Tensor) -> Tensor:
    """The network's outputs, a few rows at a time so that its layers stay in cache."""
    return torch.cat([network(rows) for rows in inputs.split(_ROWS_IN_CACHE, 2)], 2)


@torch.no_grad()
def predict_solved(state: Mapping[str, Tensor], contracts: Contracts, side: Side) -> Prediction:
    """Prices and deltas [rows] of flat contracts, from one window's weights and `level`."""
    network, encoding = (
        Network([state], "silu"),
        VolatilityEncoding(state["level"], state.get("clock")),
    )

    def calls(points: Contracts) -> tuple[Tensor, Tensor]:
        distance, term = encoding.coordinates(points)
        pieces = network_inputs(distance, term).split(_ROWS_IN_CACHE, 2)
        parts = zip(*(_outputs_and_slopes(network, piece) for piece in pieces), strict=True)
        outputs, slopes = (torch.cat(part, 2) for part in parts)
        volatility = volatility_of(outputs, encoding.start(points))
        spread = encoding.level * encoding.time(points).sqrt() * distance.cosh()
        input_slope = _DISTANCE_SCALE / (spread * (distance / _REACH).cosh().square())
        skew = OUTPUT_SCALE * volatility * slopes[:, :1] * input_slope  # d volatility / dk
        # Rounding could otherwise leave a put a hair below zero.
        price = black_scholes_call(points, volatility).maximum(points.forward_value().relu())
        delta = black_scholes_delta(points, volatility)
        return price.flatten(), (delta - black_scholes_vega(points, volatility) * skew).flatten()

    chunks = zip(*(field[None, None].split(_ROWS_AT_ONCE, 2) for field in contracts), strict=True)
    columns = zip(*(calls(Contracts(*chunk)) for chunk in chunks), strict=True)
    return for_side(Prediction(*map(torch.cat, columns)), contracts, side)


def _outputs_and_slopes(network: Network, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """`Network.value_and_slopes` for SiLU with one exponential a unit, not two."""
    slopes, one = [], inputs.new_ones(())
    for weight, bias in network.layers[:-1]:
        linear = torch.baddbmm(bias, weight, inputs)
        gate = linear.sigmoid()
        inputs = linear.mul_(gate)
        slopes.append(torch.lerp(inputs, one, gate, out=gate))
    weight, bias = network.layers[-1]
    signal = weight.mT
    for slope, (below, _) in zip(slopes[::-1], network.layers[-2::-1], strict=True):
        signal = torch.bmm(below.mT, slope.mul_(signal))
    return torch.baddbmm(bias, weight, inputs), signal


def _as_rows(values: Tensor, points: Contracts) -> Tensor:
    return values.expand_as(points.moneyness).flatten(1)[:, None]
