"""Simulated price surfaces, and the autoencoders that learn them (the paper's equation 8)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.network import Network, State
from skinns_cli.estimation.objective import Draw, Term, mean_square
from skinns_cli.estimation.parameters import Parameter
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.knowledge.autoencoder import (
    ENCODER_LAYERS,
    MATURITIES,
    MONEYNESS,
    SURFACE_SCALE,
    encode,
)
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.black_scholes import BlackScholes
from skinns_cli.knowledge.heston import Heston
from skinns_cli.knowledge.heston_jumps import HestonJumps
from skinns_cli.pricing.black_scholes import black_scholes_call
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.surrogates.labels import draw_parameters
from skinns_cli.surrogates.pretraining import Pretraining, deep_state, error_summary

Basket = Sequence[tuple[Knowledge, Sequence[Parameter]]]

_CARRY = Parameter("carry", 0.01, -0.04, 0.07)
_HESTON = (
    Parameter("v0", 0.04, 0.004, 0.6),
    Parameter("theta", 0.04, 0.01, 0.4),
    Parameter("kappa", 2.0, 0.3, 10.0),
    Parameter("sigma", 0.5, 0.1, 3.5),
    Parameter("rho", -0.6, -0.95, 0.0),
)
_JUMPS = (
    Parameter("lambda", 0.3, 0.05, 2.0),
    Parameter("p", 0.3, 0.0, 0.5),
    Parameter("eta1", 25.0, 10.0, 60.0),
    Parameter("eta2", 12.0, 4.0, 40.0),
)
BLACK_SCHOLES_ALONE: Basket = [(BlackScholes(), [Parameter("sigma", 0.2, 0.05, 0.9)])]
MIXTURE: Basket = [*BLACK_SCHOLES_ALONE, (Heston(), _HESTON), (HestonJumps(), _HESTON + _JUMPS)]

_NOISE = 3e-4  # of spot, on every price
_CENTRAL_VOLATILITY = 0.3  # of the surface from which the others are measured
_HIDDEN = (128, 64)
_POINTS = len(MATURITIES) * len(MONEYNESS)
_SURFACES_AT_ONCE, _FRESH_SURFACES = 64, 3072


def mesh(carry: Tensor) -> Contracts:
    """One surface's contracts for each `carry` [surfaces, 1, 1]."""
    maturity = torch.tensor(MATURITIES).expand(len(carry), -1)[..., None]
    moneyness = torch.tensor(MONEYNESS).expand(len(carry), len(MATURITIES), -1)
    return Contracts(moneyness, maturity, carry, torch.zeros_like(carry))


def draw_surfaces(basket: Basket, count: int, random: np.random.Generator) -> Tensor:
    """[count, maturities, strikes], from the basket's models in turn."""
    parts = []
    for turn in range(-(-count // _SURFACES_AT_ONCE)):
        knowledge, box = basket[turn % len(basket)]
        phi = draw_parameters([_CARRY, *box], (_SURFACES_AT_ONCE, 1, 1), random)
        parts.append(knowledge.pricer(mesh(phi.pop("carry")))(phi))
    return torch.cat(parts)[:count]


@dataclass(frozen=True, kw_only=True)
class SurfacePretraining(Pretraining):
    code: int
    basket: Basket
    learning_rate: float = 4e-3
    batch_size: int = 128
    examples_in_memory: int = 200_000

    def start(self) -> State:
        state = deep_state([_POINTS, *_HIDDEN, self.code, *_HIDDEN[::-1], _POINTS], self.seed)
        # The code starts where SiLU is nearly linear, so that no two surfaces get the same code.
        state[f"weight_{ENCODER_LAYERS - 1}"] /= 2.4
        state[f"bias_{ENCODER_LAYERS - 1}"] += 3
        state[f"weight_{ENCODER_LAYERS}"] /= 2.4
        state[f"bias_{ENCODER_LAYERS}"] -= 3 * state[f"weight_{ENCODER_LAYERS}"].sum(1, True)
        return state

    def table(self, rows: int, random: np.random.Generator) -> Tensor:
        surfaces = draw_surfaces(self.basket, rows, random)
        return _standardised(_with_noise(surfaces, random))

    def term(self, rows: RowSampler) -> Term:
        def draw() -> Draw:
            batch = rows.draw()
            return batch, lambda f, _: mean_square(f - batch)

        return Term(draw)

    def finished(self, state: State) -> tuple[State, dict[str, float]]:
        random = self.fresh_random()
        state = state | {"origin": _flat_surface(_CENTRAL_VOLATILITY)[0]}
        codes = encode(state, draw_surfaces(self.basket, _FRESH_SURFACES, random))
        low, high = codes.aminmax(dim=0)
        centre, reach = (high + low) / 2, ((high - low) / 2).clamp(min=1e-6)
        start = ((encode(state, _flat_surface(0.2))[0] - centre) / reach).clamp(-0.9, 0.9)
        state |= {"centre": centre, "reach": reach, "start": start}
        # The error is that of reconstructing clean surfaces from noisy ones.
        clean = draw_surfaces(self.basket, _FRESH_SURFACES, random)
        rebuilt = Network([state], "silu")(_standardised(_with_noise(clean, random)).T[None])
        return state, error_summary((rebuilt[0].T - _standardised(clean)) * SURFACE_SCALE)


def _with_noise(surfaces: Tensor, random: np.random.Generator) -> Tensor:
    noise = torch.from_numpy(random.standard_normal(surfaces.shape, dtype=np.float32))
    return noise.mul_(_NOISE).add_(surfaces)


def _flat_surface(volatility: float) -> Tensor:
    return black_scholes_call(mesh(torch.full((1, 1, 1), 0.01)), volatility)


def _standardised(surfaces: Tensor) -> Tensor:
    return (surfaces - _flat_surface(_CENTRAL_VOLATILITY)).div_(SURFACE_SCALE).flatten(1)
