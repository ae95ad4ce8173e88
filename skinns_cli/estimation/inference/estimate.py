"""An estimate of phi with its covariance: standard errors, intervals and Wald tests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import torch
from scipy.special import fdtrc, stdtrit
from torch import Tensor
from torch.autograd.functional import jacobian

from skinns_cli.common.errors import UserError, suggestion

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
    """`estimate` is [size] and `covariance` [size, size]. Only the `ok` entries mean anything."""

    labels: Sequence[str]
    verdicts: Sequence[Verdict]
    estimate: Tensor
    covariance: Tensor
    clusters: int
    level: float
    autocorrelation: float = float("nan")  # of neighbouring clusters' effects on the estimate

    @staticmethod
    def refused(labels: Sequence[str], verdict: Verdict) -> "Inference":
        nothing = torch.zeros(len(labels), dtype=torch.float64)
        return Inference(labels, [verdict] * len(labels), nothing, nothing.new_zeros(0, 0), 0, 0.95)

    @property
    def is_ok(self) -> Tensor:
        return torch.tensor([verdict == Verdict.OK for verdict in self.verdicts], dtype=torch.bool)

    @property
    def std_error(self) -> Tensor:
        """Of `estimate`; NaN unless the verdict is `ok`."""
        if not self.is_ok.any():
            return torch.full_like(self.estimate, torch.nan)
        return self.covariance.diagonal().sqrt().where(self.is_ok, torch.nan)

    @property
    def interval(self) -> tuple[Tensor, Tensor]:
        reach = self.std_error * float(stdtrit(self.clusters - 1, (1 + self.level) / 2))
        return self.estimate - reach, self.estimate + reach

    def columns(self, value: Tensor) -> dict[str, Any]:
        """The table's columns beside `value`, which is where the optimiser left phi.

        That is not the minimum, so its own error includes its distance from `estimate`.
        """
        lower, upper = self.interval
        numbers = {
            "std_error": self.std_error.hypot(value - self.estimate),
            "estimate": self.estimate.where(self.is_ok, torch.nan),
            "estimate_std_error": self.std_error,
            "interval_lower": lower,
            "interval_upper": upper,
        }
        verdicts = [verdict.value for verdict in self.verdicts]
        return {name: column.numpy() for name, column in numbers.items()} | {"inference": verdicts}

    def transformed(self, function: Callable[[Tensor], Tensor]) -> "Inference":
        """For as many other parameters, by the delta method."""
        if not self.is_ok.any():
            return self
        slopes = jacobian(function, self.estimate)
        verdicts = [
            next((self.verdicts[at] for at in ((row != 0) & ~self.is_ok).nonzero()), Verdict.OK)
            for row in slopes
        ]
        covariance = slopes @ self.covariance @ slopes.T
        estimate = function(self.estimate)
        return replace(self, verdicts=verdicts, estimate=estimate, covariance=covariance)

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
        unit_slopes = torch.nn.functional.normalize(slopes, dim=1)
        if torch.linalg.matrix_rank(unit_slopes) < count:
            raise UserError("The restrictions repeat each other, or one restricts nothing.")
        statistic = float(gap @ torch.linalg.solve(slopes @ self.covariance @ slopes.T, gap))
        freedom = self.clusters - count
        ratio = statistic * freedom / (count * (self.clusters - 1))
        return WaldTest(statistic, count, float(fdtrc(count, freedom, ratio)))

    def state(self) -> dict[str, Tensor]:
        """Everything but the labels, as tensors that a fit can store."""
        scalars = [self.clusters, self.level, self.autocorrelation]
        return {
            "inference_verdicts": torch.tensor([*map(list(Verdict).index, self.verdicts)]),
            "inference_estimate": self.estimate,
            "inference_covariance": self.covariance,
            "inference_scalars": torch.tensor(scalars, dtype=torch.float64),
        }

    @staticmethod
    def restored(labels: Sequence[str], state: Mapping[str, Tensor]) -> "Inference":
        verdicts = [list(Verdict)[code] for code in state["inference_verdicts"].tolist()]
        clusters, *scalars = state["inference_scalars"].tolist()
        estimate, covariance = state["inference_estimate"], state["inference_covariance"]
        return Inference(labels, verdicts, estimate, covariance, int(clusters), *scalars)
