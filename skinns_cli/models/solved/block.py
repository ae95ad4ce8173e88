"""The second loss of a solved network whose phi, if it has one, moves with the weights."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.estimation.objective import Error
from skinns_cli.estimation.parameters import Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.collocation import Axis, collocate
from skinns_cli.models.guidance import Block, Grid, Problem
from skinns_cli.models.solved.candidates import (
    LONGEST_BUMPED_PHI,
    candidate_pricer,
    for_candidates,
    in_plain_mode,
)
from skinns_cli.models.solved.pooling import sums_by
from skinns_cli.models.solved.sample import Sample
from skinns_cli.models.solved.surface import VolatilityEncoding
from skinns_cli.models.solved.theory_shares import theory_shares
from skinns_cli.pricing.contracts import Contracts

_OWN_STRIKES_SHARE = 0.75  # knowledge with axes of its own has more maturities, and fewer strikes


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
            points = self._on_axes(rows, columns, maturities, moneyness)
            scales = self._sample.scales_at(points, self.states(points), self._pilot)
            cell = pool.locate(points)  # the points in a cell share its weight
            crowds = sums_by(cell, torch.ones_like(scales), rows * columns)
            weights = (weights / crowds).gather(2, cell)
        scales = scales * (weights * weights.shape[2]).sqrt()
        return [Grid(points, scales.view_as(points.moneyness))]

    def _on_axes(self, rows: int, columns: int, maturities: Axis, moneyness: Axis) -> Contracts:
        problem, most = self._problem, self._problem.settings.max_quotes
        histories = [
            replace(h, quotes=h.quotes[:: math.ceil(len(h.quotes) / most)])
            for h in problem.histories
        ]
        strikes = round(columns * _OWN_STRIKES_SHARE)
        sides = {"collocation_maturities": rows, "collocation_strikes": strikes}
        sized = problem.settings.model_copy(update=sides)
        sets = collocate(histories, sized, maturities, moneyness, problem.side)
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
        built = for_candidates(build, points)
        return lambda prices: built(len(prices))(prices.flatten(0, 1)).view_as(prices)

    def phi_slopes(self, knowledge: Knowledge, grid: Grid) -> Callable[[Phi], Tensor] | None:
        if knowledge.parameter_count <= LONGEST_BUMPED_PHI or grid.scales is None:
            return None
        slopes = in_plain_mode(knowledge.jacobian, grid.points)
        factors = -grid.scales.flatten(1)[:, None]
        return lambda phi: slopes(phi) * factors
