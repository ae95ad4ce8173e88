"""The benchmarks' penalties: boundary values, no-arbitrage shape, and the Black-Scholes PDE."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from skinns_cli.estimation.objective import Draw, Squares, in_turn, mean_square
from skinns_cli.estimation.parameters import Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.models.guidance import Block, Grid
from skinns_cli.pricing.contracts import Contracts

# Wide enough for float32, and a sixth of the narrowest smile.
_MONEYNESS_STEP, _MATURITY_STEP = 0.004, 0.5 / DAYS_A_YEAR
_STENCIL = ((0, -1, 1, 0), (0, 0, 0, 1))  # in those steps
# A derivative counts as the price error that it makes over a typical distance.
_TYPICAL_MONEYNESS, _TYPICAL_MATURITY = 0.1, 0.25
_SHAPE_WEIGHT = 0.2  # about the least that removes most violations; more costs pricing accuracy
_FAR_STRIKE = 2.0


class Derivatives(NamedTuple):
    """A call's price over spot, its two derivatives in moneyness, and that in maturity."""

    price: Tensor
    slope: Tensor
    curvature: Tensor
    growth: Tensor


class _Violations(Squares):
    """Adam descends the sum of each kind's norm. The solver minimises the squares themselves."""

    def loss(self, drawn: Tensor) -> Tensor:
        # The gradient of a norm, unlike that of its square, stays large for small violations.
        norms = [(mean_square(kind) + 1e-12).sqrt() for kind in drawn.unbind(1)]
        return _SHAPE_WEIGHT * torch.stack(norms).sum(0)


def boundary(block: Block, _: Knowledge | None) -> Squares:
    """The distance from a call's limits: at expiry, at a zero strike and at a far strike."""

    def draw(grid: Contracts) -> Draw:
        moneyness, maturity, rate, dividend_yield = torch.broadcast_tensors(*grid)
        far = (moneyness.amax((1, 2), keepdim=True) * 1.1).clamp(min=_FAR_STRIKE)
        # C/K is unbounded at a zero strike, so that target stops just short of it.
        near = 0.05 if block.per_strike else 0.0
        at_expiry = (moneyness, torch.zeros_like(maturity), rate, dividend_yield)
        at_near = (torch.full_like(moneyness, near), maturity, rate, dividend_yield)
        at_far = (far.expand_as(moneyness), maturity, rate, dividend_yield)
        points = Contracts(
            *(
                torch.cat([expiry[:, ::4].flatten(1), low[..., 0], high[..., 0]], dim=1)
                for expiry, low, high in zip(at_expiry, at_near, at_far, strict=True)
            )
        )
        error, limits = block.error(Grid(points, None)), points.forward_value().relu()
        return block.features(points), lambda f, _: error(f, limits)

    draws = [draw(grid.points) for grid in block.grids()]
    return Squares(in_turn(draws), period=len(draws))


def shape(block: Block, _: Knowledge | None) -> Squares:
    """Equation 64: a call falls with the strike, is convex in it, and grows with maturity."""

    def violations(call: Derivatives, _points: Contracts, _phi: Phi) -> list[Tensor]:
        return [
            call.slope.relu() * _TYPICAL_MONEYNESS,
            (-call.curvature).relu() * _TYPICAL_MONEYNESS**2,
            (-call.growth).relu() * _TYPICAL_MATURITY,
        ]

    draws = _derivative_draws(block, violations)
    return _Violations(in_turn(draws), period=len(draws), stencil=len(_STENCIL[0]))


def black_scholes_equation(block: Block, _: Knowledge | None) -> Squares:
    """Equation 67 for C = S f(K/S, T), with dividends and a learned volatility."""

    def imbalance(call: Derivatives, points: Contracts, phi: Phi) -> list[Tensor]:
        moneyness, _, rate, dividend_yield = points
        diffusion = (phi["sigma"] * moneyness).square() / 2 * call.curvature
        drift = (rate - dividend_yield) * moneyness * call.slope + dividend_yield * call.price
        return [(diffusion - drift - call.growth) * _TYPICAL_MATURITY]

    draws = _derivative_draws(block, imbalance)
    return Squares(in_turn(draws), period=len(draws), uses_phi=True, stencil=len(_STENCIL[0]))


def _derivative_draws(
    block: Block, penalties: Callable[[Derivatives, Contracts, Phi], list[Tensor]]
) -> list[Draw]:
    """Residuals of finite differences at four nearby points, which need no second autograd."""

    def draw(grid: Grid, start: int) -> Draw:
        # Every other strike, as each point costs four evaluations.
        points = Contracts(*(f[..., start::2] for f in torch.broadcast_tensors(*grid.points)))
        moneyness, maturity, rate, dividend_yield = (field[:, None] for field in points)
        steps = moneyness.new_tensor(_STENCIL)[..., None, None]
        stencil = Contracts(
            moneyness + steps[0] * _MONEYNESS_STEP,
            maturity + steps[1] * _MATURITY_STEP,
            rate,
            dividend_yield,
        )
        call_prices = block.call_pricer(stencil)
        unit = block.unit if grid.scales is None else block.unit / grid.scales[..., start::2]

        def residuals(outputs: Tensor, phi: Phi) -> Tensor:
            middle, below, above, later = call_prices(outputs).unbind(-3)
            call = Derivatives(
                middle,
                (above - below) / (2 * _MONEYNESS_STEP),
                (above + below - 2 * middle) / _MONEYNESS_STEP**2,
                (later - middle) / _MATURITY_STEP,
            )
            return torch.stack([p / unit for p in penalties(call, points, phi)], -3).flatten(-2)

        return block.features(stencil), residuals

    grids = block.grids()
    return [draw(grid, start) for start in (0, 1) for grid in grids]
