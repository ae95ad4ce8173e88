"""Prices and Greeks of many calls, interpolated in a table of a few.

Over the discounted spot, a frozen model's call depends only on k = ln(K/F) and the maturity T. The
table's rows are even in ln T and its columns in asinh(k / (knee sqrt(T))), whatever the model, so
a contract's place in it is worked out once. Each contract reads the 6 x 6 patch around it.

Sixth differences of the table bound the error in every cell, even one that holds a kink or a step.
Contracts in a cell that fails are given the model's own values.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import theta_with_carry
from skinns_cli.pricing.interpolation import STENCIL, lagrange_polynomials

Values = Callable[[Contracts], Tensor]
"""From flat calls to [fields, rows]: the price, and then perhaps delta, gamma and theta."""

_KNEE = 0.06
_REACH = STENCIL // 2  # grid points that are kept before a cell; one more follows it
_OVERLAP = 2 * _REACH + 1  # columns around the forward, which hold both puts and calls
_ERROR_SHARE = 0.1  # of a sixth difference, at a step; a smooth function errs by far less
_GREEK_TOLERANCE = 0.01  # of the largest gamma or theta at that maturity
_ROWS_AT_ONCE = 1 << 11  # so that their patches stay in the cache
_LEAST_CONTRACTS = 10_000  # fewer are priced directly in the time that a table takes
_PAYS_FROM = 1.5  # contracts for each entry
_INVERTIBLE = 1e-5  # of spot; the table's error would show in the volatility of a smaller price
_RELATIVE_TOLERANCE = 0.01  # of a price far from the money, so that it keeps its volatility


class Grid(NamedTuple):
    """A table's steps, and the errors that it may have."""

    row_step: float
    column_step: float
    price_tolerance: float  # of spot
    delta_tolerance: float
    least_price: float = 1.0  # down to this, a price is also held to a share of itself


class _Cells(NamedTuple):
    """Where contracts lie. A line is a distinct maturity."""

    row: Tensor  # [lines]
    row_weights: Tensor  # [lines, stencil]
    line: Tensor  # [contracts], as are the rest
    column: Tensor  # negative below the forward
    offset: Tensor  # within the column
    discounted_spot: Tensor
    forward: Tensor  # what turns the option that is out of the money into the call


class Places:
    """Flat contracts that have not expired, and their places on a grid once those are needed."""

    def __init__(self, contracts: Contracts, grid: Grid, inverted: Tensor | None = None) -> None:
        """`inverted` are the rows whose implied volatilities will be read, even of tiny prices."""
        self.contracts, self.grid = contracts, grid
        self.inverted = contracts.maturity.new_zeros(0).long() if inverted is None else inverted

    def __len__(self) -> int:
        return len(self.contracts.moneyness)

    @cached_property
    def cells(self) -> _Cells:
        contracts = self.contracts
        maturities, line = contracts.maturity.unique(return_inverse=True)
        down = maturities.log() / self.grid.row_step
        distance = contracts.log_moneyness() * contracts.maturity.rsqrt() / _KNEE
        # asinh, written out because torch does not vectorise it.
        along = (distance.abs() + (distance.square() + 1).sqrt()).log().copysign(distance)
        along /= self.grid.column_step
        row, column = down.floor(), along.floor()
        return _Cells(
            row.long(),
            torch.linalg.vander(down - row, N=STENCIL) @ _polynomials(along),
            line.int(),
            column.short(),
            along - column,
            contracts.discounted_spot(),
            contracts.forward_value() * (column < 0),
        )

    @cached_property
    def corners(self) -> tuple[int, ...]:
        """The first and the last row, and then column."""
        return tuple(int(end) for end in (*self.cells.row.aminmax(), *self.cells.column.aminmax()))


def tabulated(values: Values, wanted: Sequence[Places]) -> "Table | None":
    """One table for all these contracts, or None if they are too few to pay for it."""
    if (count := sum(map(len, wanted))) < _LEAST_CONTRACTS:
        return None
    tops, bottoms, lefts, rights = zip(*(p.corners for p in wanted if len(p)), strict=True)
    rows = range(min(tops) - _REACH, max(bottoms) + _REACH + 2)
    columns = range(min(*lefts, -1) - _REACH, max(*rights, 0) + _REACH + 2)
    pays = count >= _PAYS_FROM * len(rows) * len(columns)
    return Table(values, wanted[0], rows, columns) if pays else None


class Table:
    """It holds puts below the forward and calls above, so that small prices keep their digits."""

    def __init__(self, values: Values, like: Places, rows: range, columns: range) -> None:
        self._values, self._first_row, self._first_column = values, rows[0], columns[0]
        grid, new = like.grid, like.contracts.maturity.new_tensor
        maturity = (new(rows) * grid.row_step).exp()[:, None]
        moneyness = (_KNEE * maturity.sqrt() * (new(columns) * grid.column_step).sinh()).exp()
        zero = torch.zeros_like(moneyness)
        nodes = Contracts(*(f.flatten() for f in (moneyness, maturity + zero, zero, zero)))
        calls = values(nodes).unflatten(1, moneyness.shape)
        middle = columns.index(0)
        puts = calls[..., : middle + _REACH + 1].clone()
        puts[0] -= 1 - moneyness[:, : puts.shape[2]]
        puts[1:2] -= 1
        table = torch.cat([puts, calls[..., middle - _REACH :]], 2)
        self._is_rough = _rough_cells(table, grid)
        self._is_rough[:, middle - _REACH : middle - _REACH + _OVERLAP] = False  # none lies here
        self._table = table.nan_to_num(0, 0, 0).permute(1, 2, 0).contiguous()

    def at(self, places: Places) -> Tensor:
        """[fields, contracts], for one of the sets that the table was made for."""
        cells, contracts = places.cells, places.contracts
        is_put = (cells.column < 0).int()
        row = cells.row - (self._first_row + _REACH)
        column = cells.column - _OVERLAP * is_put + (_OVERLAP - self._first_column - _REACH)
        found = self._interpolated(cells, row, column)
        direct = places.inverted[found[0, places.inverted] < _INVERTIBLE]
        found[0].clamp_(min=0)
        found[1:2] += is_put
        found *= cells.discounted_spot
        found[0] += cells.forward
        if len(found) > 3:
            found[3] = theta_with_carry(contracts, found[0], found[1], -found[3])
        if self._is_rough.any():
            cell = row.index_select(0, cells.line) * self._is_rough.shape[1] + column
            rough = self._is_rough.flatten().index_select(0, cell).nonzero()[:, 0]
            direct = torch.cat([direct, rough]).unique()
        if len(direct):
            found[:, direct] = self._values(contracts.at(direct))
        return found

    def _interpolated(self, cells: _Cells, row: Tensor, column: Tensor) -> Tensor:
        """[fields, contracts], given each line's row and each contract's column among the cells."""
        fields, offset = self._table.shape[2], cells.offset
        along = self._runs(cells, row, column)
        to_powers = _polynomials(offset).kron(torch.eye(fields).to(offset))
        found = offset.new_empty(fields, len(offset))
        for first in range(0, len(offset), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            *lower, value = (to_powers @ along(part).T).unflatten(0, (STENCIL, fields))
            for coefficient in reversed(lower):
                value = coefficient.addcmul_(value, offset[part])
            found[:, part] = value
        return found

    def _runs(self, cells: _Cells, row: Tensor, column: Tensor) -> Callable[[slice], Tensor]:
        """Some contracts' patches [contracts, stencil * fields], interpolated to their maturity."""
        height, width, fields = self._table.shape
        rows = row[:, None] + torch.arange(1, STENCIL + 1, device=row.device)

        def runs_at(table: Tensor, starts: Tensor) -> Tensor:
            return table.flatten().unfold(0, STENCIL * fields, fields)[1:].index_select(0, starts)

        def from_patches(part: slice) -> Tensor:
            line = cells.line[part]
            starts = rows.index_select(0, line) * width + column[part, None]
            patches = runs_at(self._table, starts.flatten()).unflatten(0, starts.shape)
            return (cells.row_weights.index_select(0, line)[:, None] @ patches)[:, 0]

        if len(row) * width > 2 * STENCIL * len(column):
            return from_patches
        # Few maturities are distinct, so each is worth a whole row of its own.
        shares = cells.row_weights.new_zeros(len(row), height).scatter_(1, rows, cells.row_weights)
        lines, starts = shares @ self._table.flatten(1), cells.line * width + column
        return lambda part: runs_at(lines, starts[part])


def _rough_cells(table: Tensor, grid: Grid) -> Tensor:
    """[rows, columns] of cells: whether any field [fields, rows, columns] may err by too much."""
    inner = slice(_REACH, -_REACH)
    down, along = table.diff(STENCIL, 1)[:, :, inner], table.diff(STENCIL, 2)[:, inner]
    errors, sizes = _ERROR_SHARE * (down.abs() + along.abs()), table[:, inner, inner].abs()
    allowed = (_GREEK_TOLERANCE * sizes.nan_to_num().amax(2, True)).expand_as(sizes).clone()
    allowed[0] = (_RELATIVE_TOLERANCE * sizes[0] + grid.least_price).clamp(max=grid.price_tolerance)
    allowed[1:2] = grid.delta_tolerance
    fails = ~(errors <= allowed).all(0)
    if not table.isfinite().all():  # a difference along one axis misses the patch's corners
        is_missing = (~table.isfinite()).any(0, True).float()
        fails |= max_pool2d(is_missing, STENCIL + 1, 1)[0] > 0
    return fails[1:, 1:] | fails[1:, :-1] | fails[:-1, 1:] | fails[:-1, :-1]


def _polynomials(like: Tensor) -> Tensor:
    return like.new_tensor(lagrange_polynomials())
