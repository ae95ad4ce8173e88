"""A block's quotes as the solver sees them: pooled into cells, around the current fit.

A cell's target is the network's own price at its centre plus the mean error of its quotes, as in
a calibration. So the curvature of prices within a cell biases nothing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.market.quotes import Quotes
from skinns_cli.market.thinning import spread
from skinns_cli.models.base import parity_gap
from skinns_cli.models.guidance import Problem
from skinns_cli.models.level import scattered_rows
from skinns_cli.models.loss import typical_volatility, vega_scales
from skinns_cli.models.solved.clock import variance_clock
from skinns_cli.models.solved.pooling import Pool, Region, sums_by
from skinns_cli.models.solved.surface import (
    OUTPUT_SCALE,
    VolatilityEncoding,
    outputs_at,
    volatility_of,
)
from skinns_cli.pricing.black_scholes import black_scholes_vega, implied_volatility
from skinns_cli.pricing.contracts import Contracts

# The noise that could bend a surface has two parts. The quotes' own errors average out, though
# a network can hide those of a few quotes. The days' errors bend it only so far as days quote
# different cells, as thin days and trending markets do. That is measured on cells of a fixed size.
_OWN_ERROR_FACTOR, _HIDDEN_QUOTES = 24, 20
_DAYS_ERROR_FACTOR, _DAYS_CELLS = 500, (8, 14)
_LEAST_NOISE = 3e-13  # a variance; with less ridge, rounding would spoil the steps


class Pooled(NamedTuple):
    """The quotes' errors under one fit. Variances are of errors over spot, times their scales."""

    targets: Tensor  # the cells' prices [windows, 1, cells]; the other fields are [windows]
    within_cells: Tensor  # the part of the mean squared error that the cells leave out
    mean_square: Tensor
    noise: Tensor  # the variance that phi's priors are weighed against
    bending_noise: Tensor  # the part that can bend the surface; the ridge is in proportion to it

    def where(self, is_new: Tensor, old: "Pooled") -> "Pooled":
        targets = self.targets.where(is_new[:, None, None], old.targets)
        return Pooled(
            targets, *(a.where(is_new, b) for a, b in zip(self[1:], old[1:], strict=True))
        )


class Sample:
    """Tensors are [windows, 1, rows] or [windows, 1, cells], on the problem's device."""

    def __init__(self, problem: Problem) -> None:
        settings, device, self._loss = problem.settings, problem.device, problem.settings.loss
        counts = [min(len(h.quotes), settings.max_quotes) for h in problem.histories]
        # A batch is padded to a fixed length, so that no neighbour can change a window's digits.
        length = counts[0] if len(counts) == 1 else settings.max_quotes
        tables, dates = zip(
            *(_table(h.quotes, n, length) for h, n in zip(problem.histories, counts, strict=True)),
            strict=True,
        )
        *fields, prices, day, self._weights = (
            torch.from_numpy(np.stack(tables)).to(device).split(1, 1)
        )
        self._points, self._day = Contracts(*fields), day.long()
        self._calls = prices - parity_gap(self._points, problem.side)
        days = [int(table[-2, -1]) + 1 for table in tables]
        self._days = max(days)
        self._day_shares = sums_by(self._day, self._weights, self._days).gather(2, self._day)
        self.counts = prices.new_tensor(counts)
        self._has_features = bool(problem.feature_names)

        self._few = torch.from_numpy(np.stack([scattered_rows(n) for n in counts]))[:, None].to(
            device
        )
        self._few_points = Contracts(*map(self._of_few, self._points))
        has_clock = [n == 1 and not problem.feature_names for n in days]
        if self._loss == "vega" or any(has_clock):
            implied = implied_volatility(self._points, self._calls)
            self._few_implied = self._of_few(implied)
        else:
            self._few_implied = implied_volatility(self._few_points, self._of_few(self._calls))
        self._scales = (
            vega_scales(self._points, implied) if self._loss == "vega" else torch.ones_like(prices)
        )
        level = typical_volatility(self._few_points, self._few_implied)

        self.encodings = []  # each window's own, on the CPU
        for slot, own in enumerate(level.cpu().split(1)):
            clock = None
            if has_clock[slot]:
                rows = (slot, 0, slice(counts[slot]))
                quoted = self._points.at(rows).to("cpu", torch.float64)
                clock = variance_clock(quoted, implied[rows].cpu(), float(own))
            first_phi = None if problem.first_phi is None else problem.first_phi[slot, None].cpu()
            self.encodings.append(VolatilityEncoding(own, clock, first_phi=first_phi))
        self.encoding = replace(
            VolatilityEncoding.joined(self.encodings, device),
            scaling=problem.scaling,
            theory=problem.knowledge,
            first_phi=problem.first_phi,
        )

        windows = list(zip(problem.features, dates, strict=True))
        placed, group = self.encoding, None
        if problem.feature_names:
            placed = placed.at(torch.stack([f.on(on) for f, on in windows]).to(device))
            group = torch.stack([f.groups(on) for f, on in windows])[:, None].to(device)
        self._calendar = replace(placed, clock=None)
        coordinates = self._calendar.coordinates(self._points)
        self._region = Region(*coordinates, settings if problem.guidance else None)
        self._inputs = (
            placed.inputs(*coordinates) if placed.clock is None else placed.features(self._points)
        )
        self._few_starts = self._of_few(placed.start(self._points).expand_as(prices))
        self._price = placed.pricer(self._points)

        self.pool = self.pool_of((settings.cell_maturities, settings.cell_strikes), group)
        is_usual = group is None and self.pool.shape == _DAYS_CELLS
        self._days_pool = self.pool if is_usual else self.pool_of(_DAYS_CELLS)
        cells = self.encoding.at(self.pool.states)
        self.inputs, self.price = cells.features(self.pool.centres), cells.pricer(self.pool.centres)

    def pool_of(self, shape: tuple[int, int], group: Tensor | None = None) -> Pool:
        return Pool(self._calendar, self._points, self._weights, self._region, shape, group)

    def pilot_table(self) -> Tensor:
        """A few quotes [windows, columns, rows]: inputs, the output that prices each, and
        d error / d output."""
        outputs = (self._few_implied / self._few_starts).log() / OUTPUT_SCALE
        vega = black_scholes_vega(self._few_points, self._few_implied)
        slopes = OUTPUT_SCALE * self._few_implied * vega * self._of_few(self._scales)
        return torch.cat([self._of_few(self._inputs), outputs, slopes], 1).nan_to_num()

    def scales(self, pool: Pool, pilot: Network) -> Tensor:
        """The factor on each cell's error. Without quotes, vega is that of the `pilot`."""
        unquoted = self.scales_at(pool.centres, pool.states, pilot)
        if self._loss == "price":
            return unquoted
        return (1 / pool.mean(1 / self._scales)).where(pool.shares > 0, unquoted)

    def scales_at(self, points: Contracts, states: Tensor, pilot: Network) -> Tensor:
        """The same, [windows, 1, rows], for points that have no quotes."""
        if self._loss == "price":
            return torch.ones_like(points.moneyness).flatten(1)[:, None]
        encoding = self.encoding.at(states)
        volatility = volatility_of(pilot(encoding.features(points)), encoding.start(points))
        return vega_scales(points, volatility.view_as(points.moneyness)).view_as(volatility)

    def pooled(self, network: Network, scales: Tensor) -> Pooled:
        """The cells around the fit that `network` holds, given their `scales`."""
        # Float32 halves the cost of this pass, and moves a price by less than 0.01 basis points.
        prices = self._price(outputs_at(network.to(torch.float32), self._inputs.float()).double())
        errors = (self._calls - prices) * self._scales
        means, weighted = self.pool.mean(errors), errors * self._weights
        mean_square = (weighted * errors).sum((1, 2))
        deviations = weighted - self._weights * weighted.sum(2, keepdim=True)
        daily = sums_by(self._day, deviations, self._days).gather(2, self._day) / self._day_shares
        common = (self._weights * daily.square()).sum((1, 2))
        in_cells = (self._days_pool.shares * self._days_pool.mean(daily).square()).sum((1, 2))
        bending = _DAYS_ERROR_FACTOR * in_cells.square() / (common + _LEAST_NOISE)
        if self._has_features:  # they tell the days apart, whichever cells those quote
            bending = bending.maximum(common)
        own = (
            _OWN_ERROR_FACTOR
            * mean_square
            / self.counts
            * (1 + (_HIDDEN_QUOTES / self.counts) ** 2)
        )
        return Pooled(
            self.price(network(self.inputs)) + means / scales,
            (mean_square - (self.pool.shares * means.square()).sum((1, 2))).relu(),
            mean_square,
            (common + own).clamp(min=_LEAST_NOISE),
            (bending + own).clamp(min=_LEAST_NOISE),
        )

    def _of_few(self, values: Tensor) -> Tensor:
        return values.take_along_dim(self._few, 2)


def _table(quotes: Quotes, count: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` evenly spaced quotes and their dates. The last is repeated without any weight.

    The table is [7, length]: the contract, the price over spot, the day's number and the weight.
    """
    rows = spread(len(quotes), count)[np.arange(length).clip(max=count - 1)]
    spot, dates = quotes.spot[rows], quotes.date[rows]
    terms = (column[rows] for column in (quotes.maturity, quotes.rate, quotes.dividend_yield))
    day = np.cumsum(np.r_[False, dates[1:] != dates[:-1]])
    weights = (np.arange(length) < count) / count
    return np.stack(
        [quotes.strike[rows] / spot, *terms, quotes.mid[rows] / spot, day, weights]
    ), dates
