"""Structural parameters, and the smooth map that keeps them inside their bounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

Phi = dict[str, Tensor]
"""Parameters by name in natural units, each [windows, 1, size] so that it broadcasts."""

_AT_BOUND = 0.01  # share of the range, on the scale that the optimiser sees


@dataclass(frozen=True)
class Parameter:
    """A scalar, or a vector if `start` is a sequence. Either bound may be infinite."""

    name: str
    start: float | Sequence[float]
    lower: float = -math.inf
    upper: float = math.inf
    # The standard deviation of a prior about the start, as a share of the range. The solved
    # recipe and the models of the index's path use it.
    prior: float = math.inf
    # The power of volatility that it grows with: 1 for a volatility, and 2 for a variance.
    volatility_power: float = 0

    def __post_init__(self) -> None:
        if not all(self.lower < start < self.upper for start in self.starts):
            raise ValueError(
                f"parameter {self.name}: start {self.start} must lie strictly between "
                f"{self.lower} and {self.upper}"
            )

    def stretched(self, factor: float) -> "Parameter":
        """For a volatility `factor` times the usual. The start moves, and the bounds only widen."""
        scale = factor**self.volatility_power
        starts = [start * scale for start in self.starts]
        return replace(
            self,
            start=starts if isinstance(self.start, Sequence) else starts[0],
            lower=min(self.lower, self.lower * scale),
            upper=max(self.upper, self.upper * scale),
        )

    @property
    def starts(self) -> list[float]:
        return list(self.start) if isinstance(self.start, Sequence) else [self.start]

    @property
    def labels(self) -> list[str]:
        if not isinstance(self.start, Sequence):
            return [self.name]
        digits = len(str(len(self.start)))
        return [f"{self.name}_{index + 1:0{digits}}" for index in range(len(self.start))]


class ParameterSpace:
    """Maps unconstrained vectors [windows, size] to natural units and back.

    Two finite bounds give a logistic map, on a log scale if the lower is positive. One bound
    gives an exponential, and none the identity.
    """

    def __init__(
        self,
        parameters: Sequence[Parameter],
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.parameters = tuple(parameters)
        self.labels = [label for parameter in parameters for label in parameter.labels]
        self._sizes = [len(parameter.starts) for parameter in parameters]
        rows = [(start, p.lower, p.upper, p.prior) for p in parameters for start in p.starts]
        table = torch.tensor(rows, dtype=dtype, device=device).reshape(-1, 4)
        self.start, self.lower, self.upper, self.prior = table.T
        has_lower, has_upper = self.lower.isfinite(), self.upper.isfinite()
        self._boxed = has_lower & has_upper
        logarithmic = self._boxed & (self.lower > 0)
        self._exponential = logarithmic | (has_lower ^ has_upper)
        low = torch.where(logarithmic, self.lower.log(), self.lower)
        high = torch.where(logarithmic, self.upper.log(), self.upper)
        self._offset = torch.where(self._boxed, low, 0)
        self._span = torch.where(self._boxed, high - low, 1)
        self._origin = torch.where(has_lower, self.lower, self.upper).where(
            has_lower ^ has_upper, 0
        )
        self._direction = torch.where(has_upper & ~has_lower, -1, 1).to(dtype)
        self._any_bound = bool((has_lower | has_upper).any())

    def natural(self, raw: Tensor) -> Tensor:
        if not self._any_bound:
            return raw
        scaled = torch.addcmul(self._offset, self._span, raw.sigmoid().where(self._boxed, raw))
        grown = scaled.where(self._exponential, 0).exp()
        return torch.addcmul(self._origin, self._direction, grown).where(self._exponential, scaled)

    def raw(self, natural: Tensor) -> Tensor:
        share = self._share(natural)
        return share.logit(eps=1e-6).where(self._boxed, share)

    def at_bound(self, natural: Tensor) -> Tensor:
        share = self._share(natural)
        return self._boxed & ((share < _AT_BOUND) | (share > 1 - _AT_BOUND))

    def split(self, natural: Tensor) -> Phi:
        pieces = natural.unsqueeze(-2).split(self._sizes, dim=-1) if self._sizes else ()
        return {p.name: piece for p, piece in zip(self.parameters, pieces, strict=True)}

    def _share(self, natural: Tensor) -> Tensor:
        logarithm = ((natural - self._origin) * self._direction).log()
        return (logarithm.where(self._exponential, natural) - self._offset) / self._span
