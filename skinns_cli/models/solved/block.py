"""The collocation points of the solved recipe, and g's values and derivatives there."""

import math
from collections.abc import Callable, Sequence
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
from skinns_cli.models.loss import vega_scales
from skinns_cli.models.solved.pooling import Pool
from skinns_cli.models.solved.surface import VolatilityEncoding, volatility_of
from skinns_cli.pricing.contracts import Contracts

# The theory is smoother than the quotes, so its cells can be wider.
_COLLOCATION_SHARE = 0.75
_LONGEST_BUMPED_PHI = 64  # beyond this length, a backward pass is cheaper than bumping each entry


class VolatilityBlock(Block):
    """Residuals are price errors. Outputs and phi come with a leading axis of candidates."""

    def __init__(self, problem: Problem, encoding: VolatilityEncoding, pilot: Network) -> None:
        """`pilot` gives the volatility at which a point's vega is taken."""
        self._problem, self._encoding, self._pilot = problem, encoding, pilot

    def grids(self, maturities: Axis = None, moneyness: Axis = None) -> list[Grid]:
        """One grid: the paper's points pooled into cells, or one set on a knowledge's own axes."""
        problem, settings = self._problem, self._problem.settings
        strides = (math.ceil(len(h.quotes) / settings.max_quotes) for h in problem.histories)
        histories = [
            replace(h, quotes=h.quotes[::k])
            for h, k in zip(problem.histories, strides, strict=True)
        ]
        sides = (settings.cell_maturities, settings.cell_strikes)
        rows, columns = (max(2, round(side * _COLLOCATION_SHARE)) for side in sides)
        if maturities is None and moneyness is None:
            points, scales = self._pooled(collocate(histories, settings), (rows, columns))
        else:
            size = {"collocation_maturities": rows, "collocation_strikes": columns}
            sized = settings.model_copy(update=size)
            points = collocate(histories, sized, maturities, moneyness)[0]
            scales = torch.ones_like(points.moneyness)
        points, scales = points.to(problem.device, torch.float64), scales.to(self._encoding.level)
        if settings.loss == "vega":
            start = self._at(points).start(points)
            volatility = volatility_of(self._pilot(self.features(points)), start)
            scales = scales * vega_scales(points, volatility.view_as(scales))
        return [Grid(points, scales)]

    def _pooled(
        self, sets: Sequence[Contracts], shape: tuple[int, int]
    ) -> tuple[Contracts, Tensor]:
        """The centres of the cells that hold all the sets, and the roots of their weights."""
        whole = (torch.broadcast_tensors(*points) for points in sets)
        fields = [torch.cat(field, 1).flatten(1).double() for field in zip(*whole, strict=True)]
        windows = []
        for slot, level in enumerate(self._encoding.level.cpu().split(1)):
            points = Contracts(*(field[slot, None, None] for field in fields))
            pool = Pool(VolatilityEncoding(level), points, shape)
            scales = (pool.counts / pool.counts.mean()).sqrt()
            windows.append((*pool.centres(one_maturity_a_row=True), scales))
        *centres, scales = map(torch.cat, zip(*windows, strict=True))
        return Contracts(*centres), scales

    def _at(self, points: Contracts) -> VolatilityEncoding:
        return self._encoding.at(self.states(points))

    def features(self, points: Contracts) -> Tensor:
        return self._at(points).features(points)

    def call_pricer(self, points: Contracts) -> Callable[[Tensor], Tensor]:
        price = self._at(points).pricer(points)
        return lambda outputs: price(outputs).view(-1, *points.moneyness.shape)

    def error(self, grid: Grid) -> Error:
        price, scales = self.call_pricer(grid.points), 1.0 if grid.scales is None else grid.scales
        return lambda outputs, calls: ((price(outputs) - calls) * scales).view_as(outputs)

    def pricer(self, knowledge: Knowledge, points: Contracts) -> Callable[[Phi], Tensor]:
        pricer = _for_candidates(partial(_in_plain_mode, knowledge.pricer), points)

        def price(phi: Phi) -> Tensor:
            count = max((len(value) for value in phi.values()), default=1)
            prices = pricer(count)({name: value.flatten(0, 1) for name, value in phi.items()})
            return prices.unflatten(0, (count, -1))

        return price

    def transform(
        self, build: Callable[[Contracts], Callable[[Tensor], Tensor]], points: Contracts
    ) -> Callable[[Tensor], Tensor]:
        built = _for_candidates(build, points)
        return lambda prices: built(len(prices))(prices.flatten(0, 1)).view_as(prices)

    def phi_slopes(self, knowledge: Knowledge, grid: Grid) -> Callable[[Phi], Tensor] | None:
        if knowledge.parameter_count <= _LONGEST_BUMPED_PHI or grid.scales is None:
            return None
        slopes = _in_plain_mode(knowledge.jacobian, grid.points)
        factors = -grid.scales.flatten(1)[:, None]
        return lambda phi: slopes(phi) * factors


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
