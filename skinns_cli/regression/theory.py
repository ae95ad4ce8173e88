"""A user's g(x; phi), in the forms that training, calibration and inference need."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.estimation.calibration import best_minimum, starting_points
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.estimation.parameters import Parameter, ParameterSpace
from skinns_cli.regression.observations import InputColumns, RegressionSample

G = Callable[[Any, dict[str, Tensor]], Tensor]
"""From x and the parameters by name, to one value a row. All are float64 tensors."""

_CALIBRATION = CalibrationSettings(tolerance=1e-9, max_iterations=200)
_DIFFERENCE = 1e-6


class Theory:
    """Tables are [rows, columns], and `natural` is phi [size] in its natural units."""

    def __init__(self, g: G, parameters: Sequence[Parameter], columns: InputColumns) -> None:
        if not isinstance(parameters, Sequence) or {*map(type, parameters)} - {Parameter}:
            raise UserError(f"parameters is {parameters!r:.200}. Give a list of Parameter.")
        names = [parameter.name for parameter in parameters]
        if len(set(names)) < len(names):
            raise UserError(f"The parameters are named {names}. Give each a name of its own.")
        self.space = ParameterSpace(parameters, dtype=torch.float64)
        self._g, self._columns = g, columns

    def named(self, natural: Tensor) -> dict[str, Tensor]:
        """Scalars, and vectors for the parameters that were declared as such."""
        pieces = self.space.split(natural)
        return {
            p.name: pieces[p.name][0] if isinstance(p.start, Sequence) else pieces[p.name][0, 0]
            for p in self.space.parameters
        }

    def __call__(self, table: Tensor, natural: Tensor) -> Tensor:
        return self._g(self._columns.as_given(table), self.named(natural)).reshape(-1).double()

    def of_each(self, table: Tensor, candidates: Tensor) -> Tensor:
        """g [count, rows] under each of `candidates` [count, size]."""
        return torch.stack([self(table, natural) for natural in candidates])

    def check(self, table: Tensor, role: str) -> None:
        """Refuse a g that fails on this table, which messages call `role`."""
        start = self.space.start.clone().requires_grad_()
        with torch.enable_grad():
            try:
                values = self._g(self._columns.as_given(table), self.named(start))
            except Exception as error:
                raise UserError(
                    f"g failed on {role} with {type(error).__name__}: {error} "
                    "(it gets torch tensors, so write it with torch's functions)."
                ) from error
            if not isinstance(values, Tensor) or values.shape[1:] not in ((), (1,)):
                shape = tuple(getattr(values, "shape", ()))
                found = f"{type(values).__name__} of shape {shape}"
                raise UserError(f"g returned a {found}. Return a torch tensor, one value a row.")
            if values.numel() != len(table):
                raise UserError(f"g returned {values.numel()} values for {len(table)} rows.")
            if not values.isfinite().all():
                row = int((~values.isfinite()).nonzero()[0, 0])
                raise UserError(
                    f"g is not finite in row {row} of {role} at the parameters' starts. "
                    "Change the starts, or drop the rows outside g's domain."
                )
            if len(start) and not values.requires_grad:
                raise UserError("g has no gradient in phi. Use phi's tensors, with torch alone.")

    @torch.no_grad()
    def calibrated(self, sample: RegressionSample, seed: int) -> tuple[Tensor, Tensor]:
        """Least-squares phi on the unconstrained scale, and steps there that move g by y's spread.

        With both, training does not depend on the units of x, y or phi.
        """
        space, size = self.space, len(self.space.labels)
        order = torch.randperm(len(sample.y), generator=torch.Generator().manual_seed(seed))
        rows = order[: _CALIBRATION.max_quotes]
        table, y, root = sample.x[rows], sample.y[rows], sample.weight[rows].sqrt()

        def residuals(candidates: Tensor) -> Tensor:
            return (self.of_each(table, candidates) - y) * root

        starts = starting_points(residuals, space, _CALIBRATION.starts, seed)
        raw = space.raw(best_minimum(residuals, space, starts, _CALIBRATION).phi)
        bumped = residuals(space.natural(raw + _DIFFERENCE * torch.eye(size + 1, size)))
        slopes = ((bumped[:-1] - bumped[-1]) / _DIFFERENCE).square().mean(1).sqrt()
        units = (y.std() / slopes).nan_to_num(1, 1)
        is_bounded = space.lower.isfinite() | space.upper.isfinite()
        return raw, units.clamp(max=1).where(is_bounded, units)
