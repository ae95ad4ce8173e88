"""A user's arrays and frames, checked once and turned into float64 tensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from skinns_cli.common.errors import UserError

Features: TypeAlias = pd.DataFrame | Mapping[str, ArrayLike] | ArrayLike


@dataclass(frozen=True)
class Columns:
    """The columns of x: their names if it had any, and their number."""

    names: tuple[Any, ...] | None
    width: int

    @staticmethod
    def of(x: Features) -> "Columns":
        if isinstance(x, pd.DataFrame | Mapping):
            names: tuple[Any, ...] = tuple(x)
            if not names or len(set(names)) < len(names):
                raise UserError(f"x has the columns {list(names)}. Give each a name of its own.")
            return Columns(names, len(names))
        values = _numbers(x, "x")
        return Columns(None, values.shape[1] if values.dim() > 1 else 1)

    def table(self, x: Features, role: str) -> Tensor:
        """[rows, width]. Named columns are found by name, and others are ignored."""
        if self.names and isinstance(x, pd.DataFrame | Mapping):
            if missing := [name for name in self.names if name not in x]:
                raise UserError(f"{role} has no column {missing[0]!r}, which the fit had. Add it.")
            picked = [column(x[name], f"{role}[{name!r}]") for name in self.names]
            if len({len(values) for values in picked}) > 1:
                raise UserError(f"The columns of {role} differ in length. Give each row whole.")
            return torch.stack(picked, dim=1)
        values = _numbers(x, role)
        values = values[:, None] if values.dim() == 1 and self.width == 1 else values
        if values.dim() != 2 or values.shape[1] != self.width or not self.width:
            raise UserError(
                f"{role} has shape {tuple(values.shape)}. Give [rows, {self.width or 'features'}]."
            )
        return values

    def as_given(self, table: Tensor) -> Any:
        """What g receives: columns [rows] by name, or else the table [rows, width]."""
        return dict(zip(self.names, table.T, strict=True)) if self.names else table


def column(values: Any, role: str) -> Tensor:
    numbers = _numbers(values, role)
    if numbers.dim() == 0 or numbers.numel() != len(numbers):
        raise UserError(f"{role} has shape {tuple(numbers.shape)}. Give one number a row.")
    return numbers.flatten()


def cluster_numbers(clusters: Any, rows: int) -> Tensor:
    """Numbered from 0 in order of first appearance. Without any, each row is its own."""
    if clusters is None:
        return torch.arange(rows)
    if np.shape(clusters) != (rows,):
        raise UserError(f"clusters has shape {np.shape(clusters)}. Give {rows} labels, one a row.")
    codes = pd.factorize(pd.Series(clusters))[0]
    if codes.min() < 0:
        raise UserError(f"clusters has no label in row {codes.argmin()}. Fill or drop that row.")
    return torch.tensor(codes)


def check_alignment(**inputs: Any) -> None:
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
