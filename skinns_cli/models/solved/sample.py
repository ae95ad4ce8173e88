"""One window's quotes as the solver sees them: pooled into cells, around the current fit.

A cell's target is the network's own price at its centre plus the mean error of its quotes, as in
a calibration. So the curvature of prices within a cell biases nothing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.market.thinning import spread
from skinns_cli.models.base import as_calls
from skinns_cli.models.guidance import Problem
from skinns_cli.models.loss import quote_scales, typical_volatility
from skinns_cli.models.solved.clock import variance_clock
from skinns_cli.models.solved.pooling import Pool
from skinns_cli.models.solved.surface import (
    OUTPUT_SCALE,
    VolatilityEncoding,
    outputs_at,
)
from skinns_cli.pricing.black_scholes import black_scholes_vega, implied_volatility
from skinns_cli.pricing.contracts import Contracts

_PILOT_QUOTES = 128
_GOLDEN_STEP = (5**0.5 - 1) / 2
# A day's own error persists, so more days do not average it away. A quote's error does average.
_OWN_ERROR_FACTOR = 40
# The days' errors bend the surface only so far as days quote different cells, as thin days do.
_THIN_DAY, _LEAST_THINNESS = 150, 0.05
_LEAST_NOISE = 3e-13  # a variance; with less ridge, rounding would spoil the steps


class Pooled(NamedTuple):
    """The quotes' errors under one fit. Variances are of errors over spot, times their scales."""

    table: Tensor  # [cells, 4]: the network's inputs, the target price and its error's scale
    within_cells: float  # the part of the mean squared error that the cells leave out
    mean_square: float
    noise: float  # the variance that phi's priors are weighed against
    bending_noise: float  # the part that can bend the surface; the ridge is in proportion to it


class Sample:
    def __init__(self, problem: Problem, window: int, padded: bool) -> None:
        """With `padded`, empty cells are kept, so that every window has the same number."""
        quotes, features = problem.histories[window].quotes, problem.features[window]
        side, settings = problem.side, problem.settings
        count = len(quotes)
        if count > settings.max_quotes:
            quotes = quotes[spread(len(quotes), settings.max_quotes)]
        contracts, self._calls = as_calls(quotes, side)
        self._scales = quote_scales(contracts, self._calls, settings.loss)
        self._day = torch.from_numpy(np.cumsum(np.r_[False, quotes.date[1:] != quotes.date[:-1]]))
        thinness = _LEAST_THINNESS + _THIN_DAY * (int(self._day[-1]) + 1) / count
        # Daily features tell the days apart, however many quotes they have.
        self._thinness = max(thinness, 1) if features.names else thinness
        # A walk by the golden ratio cannot fall into step with the days or the expiries.
        self._few = (np.arange(_PILOT_QUOTES) * _GOLDEN_STEP % 1 * len(quotes)).astype(int)
        self._few_contracts = Contracts(*(field[self._few] for field in contracts))
        self._implied = implied_volatility(self._few_contracts, self._calls[self._few])
        level = typical_volatility(self._few_contracts, self._implied)
        has_clock = self._day[-1] == 0 and not features.names
        clock = variance_clock(contracts, self._calls, float(level)) if has_clock else None
        first_phi = None if problem.first_phi is None else problem.first_phi[window, None].cpu()
        daily = (features.scaling, problem.knowledge, first_phi)
        self.encoding = VolatilityEncoding(level.view(1, 1, 1), clock, *daily)

        points = Contracts(*(field[None, None] for field in contracts))
        shape = (settings.cell_maturities, settings.cell_strikes)
        group = features.groups(quotes.date) if features.names else None
        encoding = self.encoding.at(features.on(quotes.date)[None])
        self._pool = Pool(replace(encoding, clock=None), points, shape, group)
        self._inputs = encoding.inputs(*self._pool.coordinates)
        if clock is not None:
            self._inputs = encoding.features(points)
        self._few_starts = encoding.start(points).flatten().expand(len(quotes))[self._few]
        self._price = encoding.pricer(points)
        counts = self._pool.counts.flatten()
        self._kept = (counts >= (0 if padded else 1)).nonzero()[:, 0]
        self._shares = counts[self._kept] / len(quotes)
        self.centres = Contracts(*(self._in_cells(f)[None, None] for f in self._pool.centres()))
        self.states = self._pool.states()[:, :, self._kept]
        self._cell_inputs = self.encoding.at(self.states).features(self.centres)
        self._cell_price = self.encoding.at(self.states).pricer(self.centres)
        self._cell_scales = 1 / self._in_cells(self._pool.mean(1 / self._scales))

    def pilot_table(self) -> Tensor:
        """A few quotes [rows, 4]: inputs, the output that prices each, and d error / d output."""
        outputs = (self._implied / self._few_starts).log() / OUTPUT_SCALE
        vega = black_scholes_vega(self._few_contracts, self._implied)
        slopes = OUTPUT_SCALE * self._implied * vega * self._scales[self._few]
        return torch.column_stack([self._inputs[0, :, self._few].T, outputs, slopes]).nan_to_num()

    def pooled(self, network: Network) -> Pooled:
        """The cells around the fit that `network` holds, for this window alone."""
        # Float32 halves the cost of this pass, and moves a price by less than 0.01 basis points.
        single = Network([{name: part.float() for name, part in network.state(0).items()}], "silu")
        prices = self._price(outputs_at(single, self._inputs.float()).double()).flatten()
        errors = (self._calls - prices) * self._scales
        means = self._in_cells(self._pool.mean(errors))
        targets = self._cell_price(network(self._cell_inputs)).flatten() + means / self._cell_scales
        scales = self._cell_scales * (self._shares * len(self._shares)).sqrt()
        mean_square = float(errors.square().mean())
        daily = self._day.bincount(errors - errors.mean()).square() / self._day.bincount()
        common, own = float(daily.sum()), _OWN_ERROR_FACTOR * mean_square
        return Pooled(
            torch.column_stack([self._cell_inputs[0].T, targets, scales]),
            max(mean_square - float(self._shares @ means.square()), 0),
            mean_square,
            max((common + own) / len(errors), _LEAST_NOISE),
            max((self._thinness * common + own) / len(errors), _LEAST_NOISE),
        )

    def _in_cells(self, grid: Tensor) -> Tensor:
        return grid.flatten()[self._kept]
