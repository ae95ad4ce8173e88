"""The second loss of a solved network whose phi, if it has one, moves with the weights."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.estimation.objective import Error
from skinns_cli.estimation.parameters import Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.collocation import Axis, collocate
from skinns_cli.models.guidance import Block, Grid, Problem
from skinns_cli.models.settings import OptionTraining
from skinns_cli.models.solved.pooling import Pool, sums_by
from skinns_cli.models.solved.sample import Sample
from skinns_cli.models.solved.surface import VolatilityEncoding
from skinns_cli.pricing.contracts import Contracts

LONGEST_BUMPED_PHI = 64  # beyond this length, a backward pass is cheaper than bumping each entry


# Over the standard region, the theory counts for this share of the quotes where there are some,
# and for this many quotes in a cell that is far from any.
_AMONG_QUOTES, _AWAY_FROM_QUOTES = 0.01, 0.1
_NEAR = (0.5, 1.0)  # how far a quote reaches, in cells of maturity and of strike


def theory_shares(pool: Pool, counts: Tensor, settings: OptionTraining) -> Tensor:
    """The theory's weight in each cell [windows, 1, cells], for `counts` [windows] of quotes.

    Along the strikes it follows the quotes' weight. The surface is then one mixture of the quotes'
    density and the theory's. A mixture that changed with the strike would have humps of its own.
    """
    if settings.collocation == "data":
        return pool.shares
    shares, counts = pool.shares.view(-1, *pool.shape), counts[:, None, None]
    down, across = (_nearness(n, width, shares) for n, width in zip(pool.shape, _NEAR, strict=True))
    remoteness = (shares == 0) / (1 + counts * (down @ shares @ across))
    if settings.collocation == "standard":
        weights = _AMONG_QUOTES * shares + _AWAY_FROM_QUOTES / counts * remoteness
    else:
        maturity = pool.centres.maturity  # a row's span of maturities is in proportion to it
        within_row = (shares / shares.sum(2, keepdim=True)).nan_to_num() + remoteness / pool.shape[
            1
        ]
        weights = (shares + within_row * maturity / maturity.sum(1, keepdim=True)) / 2
    return weights.view_as(pool.shares)


def _nearness(count: int, width: float, like: Tensor) -> Tensor:
    """[count, count]: a normal kernel whose deviation is `width` cells."""
    steps = torch.arange(count).to(like) / width
    return (-(steps[:, None] - steps).square() / 2).exp()


class VolatilityBlock(Block):
    """Residuals are price errors. Outputs and phi come with a leading axis of candidates."""

    def __init__(self, problem: Problem, sample: Sample, pilot: Network) -> None:
        """`pilot` gives the volatility at which a point's vega is taken."""
        self._problem, self._sample, self._pilot = problem, sample, pilot

    def grids(self, maturities: Axis = None, moneyness: Axis = None) -> list[Grid]:
        """One grid: the quotes' cells at fewer maturities, or points on a knowledge's own axes."""
        settings = self._problem.settings
        rows, columns = settings.cell_maturities // 2 + 1, settings.cell_strikes
        pool = self._sample.pool_of((rows, columns))
        weights = theory_shares(pool, self._sample.counts, settings)
        if maturities is None and moneyness is None:
            points, scales = pool.centres, self._sample.scales(pool, self._pilot)
        else:
            points = self._on_axes((rows, columns), maturities, moneyness)
            cell = pool.locate(points)  # the points in a cell share its weight
            crowds = sums_by(cell, torch.ones_like(cell).double(), rows * columns)
            weights, scales = (
                (weights / crowds).gather(2, cell),
                self._sample.scales_at(points, self.states(points), self._pilot),
            )
        return [
            Grid(points, (scales * (weights * weights.shape[2]).sqrt()).view_as(points.moneyness))
        ]

    def _on_axes(self, shape: tuple[int, int], maturities: Axis, moneyness: Axis) -> Contracts:
        problem, most = self._problem, self._problem.settings.max_quotes
        histories = [
            replace(h, quotes=h.quotes[:: math.ceil(len(h.quotes) / most)])
            for h in problem.histories
        ]
        sides = dict(zip(("collocation_maturities", "collocation_strikes"), shape, strict=True))
        sets = collocate(
            histories,
            problem.settings.model_copy(update=sides),
            maturities,
            moneyness,
            problem.side,
        )
        return sets[0].to(problem.device, torch.float64)

    def _at(self, points: Contracts) -> VolatilityEncoding:
        return self._sample.encoding.at(self.states(points))

    def features(self, points: Contracts) -> Tensor:
        return self._at(points).features(points)

    def call_pricer(self, points: Contracts) -> Callable[[Tensor], Tensor]:
        price = self._at(points).pricer(points)
        return lambda outputs: price(outputs).view(-1, *points.moneyness.shape)

    def error(self, grid: Grid) -> Error:
        price, scales = self.call_pricer(grid.points), 1.0 if grid.scales is None else grid.scales
        return lambda outputs, calls: ((price(outputs) - calls) * scales).view_as(outputs)

    def pricer(self, knowledge: Knowledge, points: Contracts) -> Callable[[Phi], Tensor]:
        return candidate_pricer(knowledge, points)

    def transform(
        self, build: Callable[[Contracts], Callable[[Tensor], Tensor]], points: Contracts
    ) -> Callable[[Tensor], Tensor]:
        built = _for_candidates(build, points)
        return lambda prices: built(len(prices))(prices.flatten(0, 1)).view_as(prices)

    def phi_slopes(self, knowledge: Knowledge, grid: Grid) -> Callable[[Phi], Tensor] | None:
        if knowledge.parameter_count <= LONGEST_BUMPED_PHI or grid.scales is None:
            return None
        slopes = _in_plain_mode(knowledge.jacobian, grid.points)
        factors = -grid.scales.flatten(1)[:, None]
        return lambda phi: slopes(phi) * factors


def candidate_pricer(knowledge: Knowledge, points: Contracts) -> Callable[[Phi], Tensor]:
    """g at these points, for phi with a leading axis of candidates."""
    pricer = _for_candidates(partial(_in_plain_mode, knowledge.pricer), points)

    def price(phi: Phi) -> Tensor:
        count = max((len(value) for value in phi.values()), default=1)
        prices = pricer(count)({name: value.flatten(0, 1) for name, value in phi.items()})
        return prices.unflatten(0, (count, -1))

    return price


def _in_plain_mode(
    build: Callable[[Contracts], Callable[[Phi], Tensor]], points: Contracts
) -> Callable[[Phi], Tensor]:
    """`build(points)` outside inference mode, as knowledge may use autograd or cache tensors."""
    with torch.inference_mode(False), torch.no_grad():
        # A field that all windows share stays shared, which a pricer may exploit.
        shared = (field[:1] if field.stride(0) == 0 else field for field in points)
        function = build(
            Contracts(*(a.clone().expand_as(b) for a, b in zip(shared, points, strict=True)))
        )

    def call(phi: Phi) -> Tensor:
        with torch.inference_mode(False), torch.no_grad():
            return function({name: value.clone() for name, value in phi.items()})

    return call


def _for_candidates(build: Callable[[Contracts], Any], points: Contracts) -> Callable[[int], Any]:
    """`build` for a given number of copies of the points, laid along the windows' axis."""

    @cache
    def built(count: int) -> Any:
        return build(Contracts(*(f.expand(count, *f.shape).flatten(0, 1) for f in points)))

    return built
