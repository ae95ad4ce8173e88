"""Equation 13 for one sample, in units that do not depend on those of x, y or phi."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network
from skinns_cli.estimation.objective import Draw, Squares
from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.regression.observations import RegressionSample
from skinns_cli.regression.scaling import Scaling
from skinns_cli.regression.settings import FitSettings
from skinns_cli.regression.theory import Theory


@dataclass(frozen=True)
class Optimum:
    """Where an optimiser ended."""

    network: Network
    moves: Phi
    iterations: int
    converged: bool


@dataclass(frozen=True)
class Recipe:
    """One way to minimise the objective, and what it needs of the problem."""

    minimise: Callable[["RegressionProblem"], Optimum]
    dtype: torch.dtype  # of the network's inputs
    most_calibrated: int  # a longer phi starts where it is declared


class RegressionProblem:
    """Optimisers see phi as `moves` from its least-squares value, scaled by their effect on g.

    The tables `data` and `points` are [rows, columns + 2]. After the columns of x come y, which is
    unused at collocation points, and the root of the row's weight.
    """

    def __init__(
        self,
        sample: RegressionSample,
        theory: Theory,
        weight: float,
        settings: FitSettings,
        recipe: Recipe,
    ) -> None:
        self.sample, self.theory, self.weight, self.settings = sample, theory, weight, settings
        self.recipe = recipe
        space, size = theory.space, len(theory.space.labels)
        self.is_calibrated = 0 < size <= recipe.most_calibrated
        self._origin, self._units = space.raw(space.start), torch.ones_like(space.start)
        if self.is_calibrated:
            self._origin, self._units = theory.calibrated(sample, settings.seed)
        # The network knows nothing of a column that only g sees, so a joint fit would take that
        # column's effect out of g. Phi then stays at its least-squares value.
        is_held = self.is_calibrated and len(sample.columns.features) < sample.x.shape[1]
        self.parameters = [Parameter("moves", [0.0] * size)] if size and not is_held else []
        with torch.no_grad():
            self.scaling = Scaling.of(sample, lambda x: theory(x, self.phi({})), settings.seed)
        self.sizes = [len(sample.columns.features), *[settings.width] * settings.layers, 1]
        self.data = self.points = torch.column_stack([sample.x, sample.y, sample.weight.sqrt()])
        if sample.points is not None:
            self.points = torch.nn.functional.pad(sample.points, (0, 2), value=1.0)

    def optimum(self) -> Optimum:
        return self.recipe.minimise(self)

    def phi(self, moves: Phi) -> Tensor:
        """[size] in natural units, or [candidates, size] if `moves` has that leading axis."""
        raw = self._origin + self._units * moves["moves"][..., 0, 0, :] if moves else self._origin
        return self.theory.space.natural(raw)

    def terms(
        self, data: Callable[[], Tensor], points: Callable[[], Tensor], learns_phi: bool = True
    ) -> list[Squares]:
        """The data term and the knowledge term, on the rows that each callable gives."""

        def data_draw() -> Draw:
            rows = data()
            return self._inputs(rows), lambda f, _: self._residuals(f, rows[:, -2], rows)

        def knowledge_draw() -> Draw:
            rows = points()

            def residuals(f: Tensor, moves: Phi) -> Tensor:
                phi = self.phi(moves if learns_phi else {})
                g = self.theory.of_each(rows[:, :-2], torch.atleast_2d(phi))
                return self._residuals(f, g.view(*phi.shape[:-1], 1, 1, -1), rows)

            return self._inputs(rows), residuals

        uses_phi = learns_phi and bool(self.parameters)
        return [Squares(data_draw), Squares(knowledge_draw, self.weight, uses_phi=uses_phi)]

    @cached_property
    def minibatch_terms(self) -> list[Squares]:
        """The terms on a new batch of rows at each draw."""

        def batches(table: Tensor, stream: int) -> Callable[[], Tensor]:
            size = self.settings.batch_size
            size = "full" if size == "full" or len(table) <= size else size
            sampler = RowSampler([table], size, [(self.settings.seed, stream)])
            return lambda: sampler.draw()[0].T

        return self.terms(batches(self.data, 0), batches(self.points, 1))

    @torch.no_grad()
    def floor(self, rows: Tensor) -> float:
        """The least objective of any f, if these rows are both the data and the points; else 0."""
        if self.sample.points is not None or (self.parameters and not self.is_calibrated):
            return 0.0
        g = self.scaling.outputs(self.theory(rows[:, :-2], self.phi({})))
        error = self._residuals(g, rows[:, -2], rows).square().mean()
        return float(error) * self.weight / (1 + self.weight)

    def _inputs(self, rows: Tensor) -> Tensor:
        return self.scaling.inputs(rows[:, self.sample.columns.features]).to(self.recipe.dtype)

    def _residuals(self, f: Tensor, target: Tensor, rows: Tensor) -> Tensor:
        return (f - self.scaling.outputs(target).to(f)) * rows[:, -1].to(f)
