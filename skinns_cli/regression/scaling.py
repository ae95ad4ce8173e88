"""The units in which the network sees x and y."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from skinns_cli.regression.observations import RegressionSample

_MOST_VARIATION = 0.5  # a nearly constant column's deviation, as a share of its mean
# The most by which it moves g, and y - g, in deviations of y. The second limit is looser for a
# column that g uses, since the theory then vouches that the column hardly matters.
_MOST_IN_G, _MOST_IN_RESIDUAL, _MOST_IN_RESIDUAL_IF_USED = 0.15, 0.2, 0.6
_LEAST_VARIATION = 0.1  # it is shrunk no further, so that a real effect can still be learned
_ROWS = 4096
_BINS = 8


@dataclass(frozen=True)
class Scaling:
    """`centre` and `scale` are [features + 1], with y last. The limits are [features]."""

    centre: Tensor
    scale: Tensor
    lower: Tensor  # infinite unless the column is nearly constant
    upper: Tensor

    @staticmethod
    def of(sample: RegressionSample, g: Callable[[Tensor], Tensor], seed: int) -> "Scaling":
        """Standardise each column, unless it is nearly constant.

        Over a short sample, a column such as an interest rate mostly tells the date. Standardised,
        its next small move would look vast. So it is measured against its mean, and is kept within
        the range of the data and the collocation points.
        """
        features = sample.columns.features
        both = torch.column_stack([sample.x[:, features], sample.y])
        spread, centre = torch.std_mean(both, dim=0)
        scale = spread.where(spread > 1e-12 * centre.abs(), 1)
        variation = (spread / centre.abs()).nan_to_num(0)
        some = torch.randperm(len(both), generator=torch.Generator().manual_seed(seed))[:_ROWS]
        x, y = sample.x[some], sample.y[some]
        lower, upper = torch.tensor([[-torch.inf], [torch.inf]]).double().repeat(1, len(features))
        for place, column in enumerate(features):
            if variation[place] < _MOST_VARIATION and _has_little_effect(x, y, g, column):
                points = sample.x if sample.points is None else sample.points
                seen = torch.cat([sample.x[:, column], points[:, column]])
                lower[place], upper[place] = seen.aminmax()
                scale[place] /= variation[place].clamp(min=_LEAST_VARIATION)
        return Scaling(centre, scale, lower, upper)

    def inputs(self, features: Tensor) -> Tensor:
        """From [rows, features] to the network's inputs [1, features, rows]."""
        limited = features.clamp(self.lower, self.upper)
        return ((limited - self.centre[:-1]) / self.scale[:-1]).T[None]

    def outputs(self, y: Tensor) -> Tensor:
        return (y - self.centre[-1]) / self.scale[-1]

    def y(self, outputs: Tensor) -> Tensor:
        return outputs.double() * self.scale[-1] + self.centre[-1]


def _has_little_effect(x: Tensor, y: Tensor, g: Callable[[Tensor], Tensor], column: int) -> bool:
    """Whether the column's variation hardly moves g, and explains little of what g leaves."""
    values, held, theory = x[:, column], x.clone(), g(x)
    held[:, column] = values.median()
    edges = values.quantile(torch.linspace(0, 1, _BINS + 1).double()[1:-1])
    bins = torch.bucketize(values.contiguous(), edges)
    explained = (bins.bincount(y - theory) / bins.bincount())[bins]
    in_g, in_residual = (torch.stack([g(held) - theory, explained]).std(1) / y.std()).tolist()
    limit = _MOST_IN_RESIDUAL_IF_USED if in_g else _MOST_IN_RESIDUAL
    return in_g < _MOST_IN_G and in_residual < limit
