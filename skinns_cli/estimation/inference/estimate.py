"""An estimate of phi with its covariance: standard errors, intervals and Wald tests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

import torch
from scipy.special import fdtrc, stdtrit
from torch import Tensor
from torch.autograd.functional import jacobian

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.estimation.inference.persistence import persistence

Hypothesis = Mapping[str, float] | Callable[[dict[str, Tensor]], Tensor | Sequence[Tensor]]
"""Values by name, or a function of the parameters whose results are all zero under the null."""


class Verdict(StrEnum):
    """Why a parameter has a standard error, or has none. Stored fits rely on the order."""

    OK = "ok"
    AT_BOUND = "at bound"
    UNIDENTIFIED = "unidentified"
    NOT_CONVERGED = "not converged"
    TOO_MANY_PARAMETERS = "too many parameters"
    TOO_FEW_CLUSTERS = "too few clusters"
    UNAVAILABLE = "unavailable"


class WaldTest(NamedTuple):
    statistic: float  # asymptotically chi-squared
    restrictions: int
    p_value: float  # from Hotelling's F, as the covariance rests on few clusters


@dataclass(frozen=True)
class Inference:
    """The sampling distribution of an estimate of phi. Only the `ok` entries mean anything."""

    labels: Sequence[str]
    verdicts: Sequence[Verdict]
    estimate: Tensor  # [size]
    cluster_covariance: Tensor  # [size, size], if the clusters were independent
    clusters: int
    level: float
    autocorrelation: float = float("nan")  # of the clusters' influence; the largest in phi
    # Each cluster's effect on the estimate [clusters, size], by time. None if they are independent.
    influence: Tensor | None = field(default=None, repr=False)
    bounds: Tensor | None = field(default=None, repr=False)  # [2, size]: where intervals are cut

    @staticmethod
    def refused(labels: Sequence[str], verdict: Verdict) -> "Inference":
        """No numbers, with the same reason for every parameter."""
        zeros = torch.zeros(len(labels), dtype=torch.float64)
        return Inference(labels, [verdict] * len(labels), zeros, zeros.new_zeros(0, 0), 0, 0.95)

    @property
    def is_ok(self) -> Tensor:
        return torch.tensor([verdict == Verdict.OK for verdict in self.verdicts], dtype=torch.bool)

    @property
    def covariance(self) -> Tensor:
        """[size, size], allowing for errors that persist."""
        return self._combined(torch.eye(len(self.cluster_covariance)).double())[0]

    @property
    def std_error(self) -> Tensor:
        """Of `estimate`; NaN unless the verdict is `ok`."""
        if not self.is_ok.any():
            return torch.full_like(self.estimate, torch.nan)
        return self.covariance.diagonal().sqrt().where(self.is_ok, torch.nan)

    @property
    def degrees_of_freedom(self) -> Tensor:
        """Of each parameter's t statistic; NaN unless the verdict is `ok`."""
        if not self.is_ok.any():
            return torch.full_like(self.estimate, torch.nan)
        return self._combined(torch.eye(len(self.labels)).double())[1].where(self.is_ok, torch.nan)

    @property
    def interval(self) -> tuple[Tensor, Tensor]:
        """The lower and upper ends [size] of the confidence intervals."""
        critical = stdtrit(self.degrees_of_freedom.numpy(), (1 + self.level) / 2)
        half_width = self.std_error * torch.from_numpy(critical)
        ends = torch.stack([self.estimate - half_width, self.estimate + half_width])
        lower, upper = ends if self.bounds is None else ends.clamp(*self.bounds)
        return lower, upper

    def columns(self, value: Tensor) -> dict[str, Any]:
        """The columns of a table of parameters, given the `value` at which training left phi.

        Training may stop short of the minimum, so the error of `value` includes that distance. It
        is also widened for the degrees of freedom that persistence costs, as it has no interval.
        """
        lower, upper = self.interval
        freedom = self.degrees_of_freedom
        widening = stdtrit(freedom.numpy(), 0.975) / stdtrit(self.clusters - 1, 0.975)
        numbers = {
            "std_error": (self.std_error * torch.from_numpy(widening)).hypot(value - self.estimate),
            "estimate": self.estimate.where(self.is_ok, torch.nan),
            "estimate_std_error": self.std_error,
            "interval_lower": lower,
            "interval_upper": upper,
            "degrees_of_freedom": freedom,
        }
        verdicts = [verdict.value for verdict in self.verdicts]
        return {name: column.numpy() for name, column in numbers.items()} | {"inference": verdicts}

    def transformed(self, function: Callable[[Tensor], Tensor]) -> "Inference":
        """The inference for `function` of phi, from [size] to [size], by the delta method."""
        if not self.is_ok.any():
            return self
        slopes = jacobian(function, self.estimate)
        verdicts = [
            next((self.verdicts[at] for at in ((row != 0) & ~self.is_ok).nonzero()), Verdict.OK)
            for row in slopes
        ]
        estimate, no_bounds = function(self.estimate), torch.tensor([[-torch.inf], [torch.inf]])
        is_same = (slopes == torch.eye(len(slopes))).all(1) & (estimate == self.estimate)
        return replace(
            self,
            verdicts=verdicts,
            estimate=estimate,
            bounds=None if self.bounds is None else self.bounds.where(is_same, no_bounds),
            cluster_covariance=slopes @ self.cluster_covariance @ slopes.T,
            influence=None if self.influence is None else self.influence @ slopes.T,
        )

    def wald(self, hypothesis: Hypothesis) -> WaldTest:
        """Test `{"sigma": 0.2}`, or `lambda p: p["alpha"] + p["beta"] - 1`, jointly."""

        def gaps(estimate: Tensor) -> Tensor:
            named = dict(zip(self.labels, estimate, strict=True))
            try:
                if callable(hypothesis):
                    found = hypothesis(named)
                else:
                    found = [named[name] - value for name, value in hypothesis.items()]
            except KeyError as error:
                hint = suggestion(str(error.args[0]), self.labels)
                raise UserError(f"The hypothesis names no parameter {error}. {hint}") from None
            if not isinstance(found, Tensor) and not found:
                raise UserError("The hypothesis is empty. Name a parameter and its value.")
            return (found if isinstance(found, Tensor) else torch.stack(list(found))).flatten()

        gap, slopes = gaps(self.estimate), jacobian(gaps, self.estimate)
        for at in ((slopes != 0).any(0) & ~self.is_ok).nonzero():
            label, verdict = self.labels[at], self.verdicts[at]
            raise UserError(f"{label} has no standard error ({verdict}). Leave it out of the test.")
        count = len(gap)
        if torch.linalg.matrix_rank(torch.nn.functional.normalize(slopes, dim=1)) < count:
            raise UserError("The restrictions repeat each other, or one restricts nothing.")
        # Persistence is measured one series at a time, so the series are made uncorrelated first.
        rotation = _principal_components(slopes @ self.cluster_covariance @ slopes.T)
        covariance, freedom = self._combined(rotation @ slopes)
        statistic = float(rotation @ gap @ torch.linalg.solve(covariance, rotation @ gap))
        hotelling = (self.clusters - count) / (self.clusters - 1)
        denominator = hotelling / float(freedom.reciprocal().mean())
        p_value = fdtrc(count, denominator, statistic * hotelling / count)
        return WaldTest(statistic, count, float(p_value))

    def state(self) -> dict[str, Tensor]:
        """Everything but the labels, as tensors that a fit can store."""
        scalars = [self.clusters, self.level, self.autocorrelation]
        optional = {"inference_influence": self.influence, "inference_bounds": self.bounds}
        return {
            "inference_verdicts": torch.tensor([*map(list(Verdict).index, self.verdicts)]),
            "inference_estimate": self.estimate,
            "inference_covariance": self.cluster_covariance,
            "inference_scalars": torch.tensor(scalars, dtype=torch.float64),
            **{name: tensor for name, tensor in optional.items() if tensor is not None},
        }

    @staticmethod
    def restored(labels: Sequence[str], state: Mapping[str, Tensor]) -> "Inference":
        """The inference whose `state` is among these tensors."""
        clusters, level, autocorrelation = state["inference_scalars"].tolist()
        return Inference(
            labels,
            [list(Verdict)[code] for code in state["inference_verdicts"].tolist()],
            state["inference_estimate"],
            state["inference_covariance"],
            int(clusters),
            level,
            autocorrelation,
            state.get("inference_influence"),
            state.get("inference_bounds"),
        )

    def _combined(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The covariance and the degrees of freedom of `weights` [count, size] times phi."""
        if self.influence is None:
            ones = weights.new_ones(len(weights))
            inflation, freedom = ones, ones * (self.clusters - 1)
        else:
            inflation, freedom = persistence(self.influence @ weights.T)
        inflated = inflation[:, None] * weights
        return inflated @ self.cluster_covariance @ inflated.T, freedom


def _principal_components(covariance: Tensor) -> Tensor:
    """Rows of weights that give the principal components of the standardised variables."""
    unit = covariance.diagonal().rsqrt()
    if not unit.isfinite().all():
        raise UserError("The fit has no error at all, so there is nothing to test.")
    return torch.linalg.eigh(unit * covariance * unit[:, None]).eigenvectors.T * unit
