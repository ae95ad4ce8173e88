"""A solved network gives log volatility, and f is the Black-Scholes price at that volatility.

Its coordinates are the distance u = asinh(k / (level sqrt(T))), where k = ln(K/F) and `level` is
the window's typical volatility, and the term t = ln(T / 3 months). The rate and the yield act
only through the forward and the discount.

Daily features are further inputs. If the theory reads them, the network starts from the theory's
surface at a calibrated phi and not from a flat one, and `level` is that surface's on each day.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from skinns_cli.estimation.network import Network
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.features import DailyStates, FeatureScaling
from skinns_cli.models.passes import tangent_outputs
from skinns_cli.models.solved.clock import clock_time
from skinns_cli.pricing.black_scholes import black_scholes_pricer, floored_call
from skinns_cli.pricing.contracts import Contracts

# So large a factor lets the weights stay near their start, where the network is nearly linear.
OUTPUT_SCALE = 30.0
MIDDLE_MATURITY = 0.25

# An input is scale * reach * tanh(coordinate / reach). So volatility levels off far from the
# quotes, and the tails are lognormal. A larger scale lets the surface bend more along that axis.
_REACH = 3.0
DISTANCE_SCALE, _TERM_SCALE = 1.5, 0.2
_SHORTEST = 1e-6
_ROWS_IN_CACHE = 1024


@dataclass(frozen=True)
class VolatilityEncoding:
    """Between contracts [windows, ...] and the inputs and outputs of each window's network."""

    level: Tensor  # [windows, 1, 1], or [windows, 1, rows] if it follows the states
    clock: Tensor | None = None  # the knots [windows, 2, knots] of a single day's variance clock
    scaling: FeatureScaling | None = None  # if the network has daily features
    theory: Knowledge | None = None
    first_phi: Tensor | None = None  # [windows, size], if the network starts from the theory
    states: Tensor | None = None

    def at(self, states: Tensor) -> "VolatilityEncoding":
        """The encoding of rows with these features [windows, features, rows]."""
        if not states.shape[1]:
            return self
        placed = replace(self, states=states)
        at_the_money = Contracts(*states.new_tensor([1, MIDDLE_MATURITY, 0, 0]))
        return replace(placed, level=placed._start(at_the_money))

    def _start(self, points: Contracts) -> Tensor:
        """The volatility that outputs of zero give. The theory's features are the first states."""
        if self.first_phi is None:
            return self.level
        assert self.states is not None and self.theory is not None
        names = (parameter.name for parameter in self.theory.parameters)
        phi = dict(zip(names, self.first_phi[..., None].split(1, 1), strict=True))
        phi |= zip(self.theory.features, self.states.split(1, 1), strict=False)
        return self.theory.volatility(points)(phi)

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
        level = self.level.view_as(distance) if self.level.shape[2] > 1 else self.level
        log_moneyness = distance.sinh() * level * maturity.sqrt()
        moneyness = (log_moneyness + (rate - dividend_yield) * maturity).exp()
        return Contracts(moneyness, maturity, rate, dividend_yield)

    def features(self, points: Contracts) -> Tensor:
        """The network's inputs [windows, 2 + features, rows]."""
        return self.inputs(*self.coordinates(points))

    def inputs(self, distance: Tensor, term: Tensor) -> Tensor:
        """The same, from the coordinates."""
        if self.scaling is None or self.states is None:
            return network_inputs(distance, term)
        daily = self.scaling.inputs(self.states).expand(-1, -1, distance.shape[2])
        return torch.cat([network_inputs(distance, term), daily], 1)

    def start(self, points: Contracts) -> Tensor:
        """The volatility at outputs of zero, which broadcasts against [windows, 1, rows]."""
        if self.states is not None:
            return self._start(_flattened(points))
        if self.clock is None:
            return self.level
        maturity = _as_rows(points.maturity.clamp(min=_SHORTEST), points)
        return self.level * (self.time(points) / maturity).sqrt()

    def pricer(self, points: Contracts) -> Callable[[Tensor], Tensor]:
        """From outputs [..., windows, 1, rows] to the calls' prices over spot, in that shape."""
        price, start = black_scholes_pricer(_flattened(points)), self.start(points)
        return lambda outputs: price(volatility_of(outputs, start))

    def state(self) -> dict[str, Tensor]:
        """What `restored` needs of one window's encoding, besides the features' scaling."""
        parts = {"level": self.level, "clock": self.clock, "first_phi": self.first_phi}
        return {name: part.clone() for name, part in parts.items() if part is not None}

    @staticmethod
    def restored(state: Mapping[str, Tensor], theory: Knowledge | None) -> "VolatilityEncoding":
        scaling = FeatureScaling.restored(state) if "feature_gain" in state else None
        daily = (scaling, theory, state.get("first_phi"))
        return VolatilityEncoding(state["level"], state.get("clock"), *daily)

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
    columns = (DISTANCE_SCALE * squashed(distance), _TERM_SCALE * squashed(term))
    return torch.cat(columns, 1)


def squashed(coordinate: Tensor) -> Tensor:
    return _REACH * (coordinate / _REACH).tanh()


def unsquashed(place: Tensor) -> Tensor:
    return _REACH * (place / _REACH).atanh()


def outputs_at(network: Network, inputs: Tensor) -> Tensor:
    """The network's outputs, a few rows at a time so that its layers stay in cache."""
    return torch.cat([network(rows) for rows in inputs.split(_ROWS_IN_CACHE, 2)], 2)


def solved_calls(
    state: Mapping[str, Tensor],
    contracts: Contracts,
    states: DailyStates | None = None,
    theory: Knowledge | None = None,
) -> Tensor:
    """Call prices [rows] of flat contracts, from one window's weights and `level`."""
    encoding = VolatilityEncoding.restored(state, theory)
    if states is not None:
        encoding = encoding.at(states.following(contracts.moneyness)[None])
    points = contracts.at((None, None))
    outputs = tangent_outputs(Network([state], "silu"), encoding.features(points))
    return floored_call(points, volatility_of(outputs, encoding.start(points))).flatten()


def _flattened(points: Contracts) -> Contracts:
    return Contracts(*(_as_rows(field, points) for field in points))


def _as_rows(values: Tensor, points: Contracts) -> Tensor:
    return values.expand_as(points.moneyness).flatten(1)[:, None]
