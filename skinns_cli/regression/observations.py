"""A user's arrays and frames, checked once and turned into float64 tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from skinns_cli.common.errors import UserError, suggestion

Features: TypeAlias = pd.DataFrame | Mapping[str, ArrayLike] | ArrayLike

_FEWEST_ROWS = 5
_DATE_TYPES = {"date", "datetime", "datetime64", "period"}


@dataclass(frozen=True)
class InputColumns:
    """The columns of x, and which of them the network sees."""

    names: Sequence[Any]  # positions, if x was an array
    is_named: bool
    features: list[int]  # the positions of the network's inputs

    @staticmethod
    def of(x: Features, theory_only: Any) -> "InputColumns":
        if isinstance(x, pd.DataFrame | Mapping):
            names, is_named = list(x), True
            if not names or len({*map(str, names)}) < len(names):
                raise UserError(f"x has the columns {names}. Give each a name of its own.")
        else:
            shape = _numbers(x, "x").shape
            names, is_named = list(range(shape[1] if len(shape) > 1 else 1)), False
        hidden = list(theory_only) if pd.api.types.is_list_like(theory_only) else [theory_only]
        for name in hidden:
            if name not in names:
                hint = suggestion(str(name), map(str, names))
                raise UserError(f"theory_only names {name!r}, which is not a column of x. {hint}")
        features = [place for place, name in enumerate(names) if name not in hidden]
        if not features:
            raise UserError("The network has no column of x to see. Give it at least one.")
        return InputColumns(names, is_named, features)

    def table(self, x: Features, role: str) -> Tensor:
        """[rows, columns]. Named columns are found by name, and others are ignored."""
        if self.is_named and isinstance(x, pd.DataFrame | Mapping):
            return _named(x, self.names, role)
        values, width = _numbers(x, role), len(self.names)
        values = values[:, None] if values.dim() == 1 and width == 1 else values
        if values.dim() != 2 or values.shape[1] != width:
            raise UserError(f"{role} has shape {tuple(values.shape)}. Give [rows, {width}].")
        return values

    def feature_table(self, x: Features) -> Tensor:
        """[rows, features]. Named columns that only g sees may be absent."""
        if self.is_named and isinstance(x, pd.DataFrame | Mapping):
            return _named(x, [self.names[place] for place in self.features], "x")
        return self.table(x, "x")[:, self.features]

    def as_given(self, table: Tensor) -> Any:
        """What g receives: columns [rows] by name, or else the table [rows, columns]."""
        return dict(zip(self.names, table.T, strict=True)) if self.is_named else table


@dataclass(frozen=True)
class RegressionSample:
    columns: InputColumns
    x: Tensor  # [rows, columns]
    y: Tensor  # [rows]
    weight: Tensor  # [rows], positive with a mean of one
    cluster: Tensor  # [rows], numbered from 0 without gaps
    in_time_order: bool | None  # whether clusters are successive periods; None if unknown
    points: Tensor | None  # of collocation [points, columns], if they are not the rows of x

    @staticmethod
    def of(
        x: Features, y: Any, weights: Any, clusters: Any, points: Features | None, theory_only: Any
    ) -> "RegressionSample":
        _check_alignment(x=x, y=y, weights=weights, clusters=clusters)
        columns = InputColumns.of(x, theory_only)
        table, target = columns.table(x, "x"), _column(y, "y")
        if len(table) != len(target) or len(table) < _FEWEST_ROWS:
            raise UserError(
                f"x has {len(table)} rows and y has {len(target)}. "
                f"Give the same number, and at least {_FEWEST_ROWS}."
            )
        collocation = None if points is None else columns.table(points, "collocation")
        if collocation is not None and not len(collocation):
            raise UserError("collocation has no rows. Give some, or leave it out.")
        weight, (cluster, is_timed) = _weights(weights, len(table)), _clusters(clusters, len(table))
        return RegressionSample(columns, table, target, weight, cluster, is_timed, collocation)

    @property
    def clusters(self) -> int:
        return int(self.cluster.max()) + 1

    def where(self, is_kept: Tensor) -> "RegressionSample":
        """The same sample with fewer rows."""
        weight = self.weight[is_kept] / self.weight[is_kept].mean()
        cluster = self.cluster[is_kept].unique(return_inverse=True)[1]
        return replace(self, x=self.x[is_kept], y=self.y[is_kept], weight=weight, cluster=cluster)


def _named(x: Any, names: Sequence[Any], role: str) -> Tensor:
    """Names are compared as text, which is how a saved fit holds them."""
    given = {str(name): name for name in x}
    if missing := [name for name in names if str(name) not in given]:
        raise UserError(f"{role} has no column {missing[0]!r}, which the fit had. Add it.")
    columns = [_column(x[given[str(name)]], f"{role}[{name!r}]") for name in names]
    if len({len(values) for values in columns}) > 1:
        raise UserError(f"The columns of {role} differ in length. Give each row whole.")
    return torch.stack(columns, dim=1)


def _column(values: Any, role: str) -> Tensor:
    numbers = _numbers(values, role)
    if numbers.dim() == 0 or numbers.numel() != len(numbers):
        raise UserError(f"{role} has shape {tuple(numbers.shape)}. Give one number a row.")
    return numbers.flatten()


def _weights(weights: Any, rows: int) -> Tensor:
    weight = torch.ones(rows).double() if weights is None else _column(weights, "weights")
    if len(weight) != rows:
        raise UserError(f"weights has {len(weight)} values. Give {rows}, one a row.")
    if weight.min() < 0:
        row = int(weight.argmin())
        raise UserError(f"weights is {weight[row]:g} in row {row}. Give 0 or more.")
    if weight.count_nonzero() < _FEWEST_ROWS:
        raise UserError(f"weights leaves too few rows. Make at least {_FEWEST_ROWS} positive.")
    return weight / weight.mean()


def _clusters(clusters: Any, rows: int) -> tuple[Tensor, bool | None]:
    """Each row's cluster, and whether they are in order of time.

    Dates are numbered in order of time, and other labels in order of first appearance. Without
    labels, each row is an independent cluster.
    """
    if clusters is None:
        return torch.arange(rows), False
    if np.shape(clusters) != (rows,):
        raise UserError(f"clusters has shape {np.shape(clusters)}. Give {rows} labels, one a row.")
    codes, labels = pd.factorize(pd.Series(clusters))
    if codes.min() < 0:
        raise UserError(f"clusters has no label in row {codes.argmin()}. Fill or drop that row.")
    if pd.api.types.infer_dtype(np.asarray(labels)) in _DATE_TYPES:
        return torch.tensor(np.asarray(labels).argsort().argsort()[codes]), True
    return torch.tensor(codes), None


def _check_alignment(**inputs: Any) -> None:
    """Rows are paired by position, which differing pandas indices would contradict."""
    indices = {k: v.index for k, v in inputs.items() if isinstance(v, pd.DataFrame | pd.Series)}
    for role, index in indices.items():
        if not index.equals(next(iter(indices.values()))):
            raise UserError(f"{role} and {next(iter(indices))} differ in their index. Align them.")


def _numbers(values: Any, role: str) -> Tensor:
    try:
        array = np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        numbers = torch.from_numpy(np.array(array, dtype=np.float64, order="C"))
    except (TypeError, ValueError) as error:
        raise UserError(f"{role} is not all real numbers ({error}). Convert or drop it.") from None
    if not numbers.isfinite().all():
        row = int(torch.atleast_1d(~numbers.isfinite()).nonzero()[0, 0])
        raise UserError(f"{role} is missing or infinite in row {row}. Fill or drop that row.")
    return numbers
