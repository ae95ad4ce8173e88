"""A block's quotes as the solver sees them: pooled into cells, around the current fit.

A cell's target is the network's own price at its centre plus the mean error of its quotes, as in
a calibration. So the curvature of prices within a cell biases nothing.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.models.guidance import Problem
from skinns_cli.models.loss import typical_volatility, vega_scales
from skinns_cli.models.solved.clock import variance_clock
from skinns_cli.models.solved.noise import NOISE_CELLS, noise_of
from skinns_cli.models.solved.pooling import Pool, Region
from skinns_cli.models.solved.rows import Rows
from skinns_cli.models.solved.surface import (
    OUTPUT_SCALE,
    VolatilityEncoding,
    outputs_at,
    volatility_of,
)
from skinns_cli.pricing.black_scholes import black_scholes_vega, implied_volatility
from skinns_cli.pricing.contracts import Contracts


class Pooled(NamedTuple):
    """The quotes' errors under one fit. Variances are of errors over spot, times their scales."""

    targets: Tensor  # the cells' prices [windows, 1, cells]; the other fields are [windows]
    within_cells: Tensor  # the part of the mean squared error that the cells leave out
    mean_square: Tensor
    noise: Tensor  # the two fields of `Noise`
    bending_noise: Tensor

    def where(self, is_new: Tensor, old: "Pooled") -> "Pooled":
        variances = (a.where(is_new, b) for a, b in zip(self[1:], old[1:], strict=True))
        return Pooled(self.targets.where(is_new[:, None, None], old.targets), *variances)


class Sample:
    """Tensors are [windows, 1, rows] or [windows, 1, cells], on the problem's device."""

    def __init__(self, problem: Problem) -> None:
        self._problem, settings = problem, problem.settings
        self._rows = rows = Rows.of(problem)
        self.counts = rows.calls.new_tensor(rows.counts)
        self._few_points = Contracts(*map(rows.at_few, rows.points))
        self._few_implied = implied_volatility(self._few_points, rows.at_few(rows.calls))
        self._scales = torch.ones_like(rows.calls)
        if settings.loss == "vega":
            self._scales = vega_scales(rows.points, self._implied)

        levels = typical_volatility(self._few_points, self._few_implied).cpu().split(1)
        self.encodings = [self._own_encoding(slot, level) for slot, level in enumerate(levels)]
        self.encoding = replace(
            VolatilityEncoding.joined(self.encodings, problem.device),
            scaling=problem.scaling,
            theory=problem.knowledge,
            first_phi=problem.first_phi,
        )
        at_rows, group = self._with_features()
        self._calendar = replace(at_rows, clock=None)  # cells are laid out in calendar time
        coordinates = self._calendar.coordinates(rows.points)
        self._region = Region(*coordinates, settings if problem.guidance else None)
        if at_rows.clock is not None:
            coordinates = at_rows.coordinates(rows.points)
        self._inputs, self._price = at_rows.inputs(*coordinates), at_rows.pricer(rows.points)
        self._few_starts = rows.at_few(at_rows.start(rows.points).expand_as(rows.calls))

        self.pool = self.pool_of((settings.cell_maturities, settings.cell_strikes), group)
        is_usual = group is None and self.pool.shape == NOISE_CELLS
        self._noise_cells = self.pool if is_usual else self.pool_of(NOISE_CELLS)
        cells = self.encoding.at(self.pool.states)
        self.inputs, self.price = cells.features(self.pool.centres), cells.pricer(self.pool.centres)

    @cached_property
    def _implied(self) -> Tensor:
        return implied_volatility(self._rows.points, self._rows.calls)

    def _own_encoding(self, slot: int, level: Tensor) -> VolatilityEncoding:
        """One window's, on the CPU. A single day has a clock."""
        problem, dates, clock = self._problem, self._rows.dates[slot], None
        if dates[0] == dates[-1] and not problem.feature_names:
            own = (slot, 0, slice(self._rows.counts[slot]))
            points = self._rows.points.at(own).to("cpu", torch.float64)
            clock = variance_clock(points, self._implied[own].cpu(), float(level))
        first_phi = None if problem.first_phi is None else problem.first_phi[slot, None].cpu()
        return VolatilityEncoding(level, clock, first_phi=first_phi)

    def _with_features(self) -> tuple[VolatilityEncoding, Tensor | None]:
        """The encoding at each row's features, and each row's group of like days."""
        if not self._problem.feature_names:
            return self.encoding, None
        windows = list(zip(self._problem.features, self._rows.dates, strict=True))
        states = torch.stack([features.on(dates) for features, dates in windows])
        groups = torch.stack([features.groups(dates) for features, dates in windows])
        device = self._problem.device
        return self.encoding.at(states.to(device)), groups[:, None].to(device)

    def pool_of(self, shape: tuple[int, int], group: Tensor | None = None) -> Pool:
        return Pool(
            self._calendar, self._rows.points, self._rows.weights, self._region, shape, group
        )

    def pilot_table(self) -> Tensor:
        """[windows, columns, few]: inputs, the output that prices each, d error / d output."""
        outputs = (self._few_implied / self._few_starts).log() / OUTPUT_SCALE
        vega = black_scholes_vega(self._few_points, self._few_implied)
        slopes = OUTPUT_SCALE * self._few_implied * vega * self._rows.at_few(self._scales)
        return torch.cat([self._rows.at_few(self._inputs), outputs, slopes], 1).nan_to_num()

    def scales(self, pool: Pool, pilot: Network) -> Tensor:
        """The factor on each cell's error. Without quotes, vega is that of the `pilot`."""
        unquoted = self.scales_at(pool.centres, pool.states, pilot)
        if self._problem.settings.loss == "price":
            return unquoted
        return (1 / pool.mean(1 / self._scales)).where(pool.shares > 0, unquoted)

    def scales_at(self, points: Contracts, states: Tensor, pilot: Network) -> Tensor:
        """The same, [windows, 1, rows], for points that have no quotes."""
        if self._problem.settings.loss == "price":
            return torch.ones_like(points.moneyness).flatten(1)[:, None]
        encoding = self.encoding.at(states)
        volatility = volatility_of(pilot(encoding.features(points)), encoding.start(points))
        return vega_scales(points, volatility.view_as(points.moneyness)).view_as(volatility)

    def pooled(self, network: Network, scales: Tensor) -> Pooled:
        """The cells around the fit that `network` holds, given their `scales`."""
        # Float32 halves the cost of this pass, and moves a price by about 0.01 basis points.
        prices = self._price(outputs_at(network.to(torch.float32), self._inputs.float()).double())
        errors = (self._rows.calls - prices) * self._scales
        means = self.pool.mean(errors)
        mean_square = (self._rows.weights * errors * errors).sum((1, 2))
        return Pooled(
            self.price(network(self.inputs)) + means / scales,
            (mean_square - (self.pool.shares * means.square()).sum((1, 2))).relu(),
            mean_square,
            *noise_of(errors, self._rows, self._noise_cells, bool(self._problem.feature_names)),
        )
