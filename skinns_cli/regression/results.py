"""A fitted regression: its predictions, its parameters with their errors, and its file."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.common.saved import SavedFit
from skinns_cli.common.summary import Summary
from skinns_cli.estimation.inference.estimate import Inference
from skinns_cli.estimation.inference.settings import InferenceSettings
from skinns_cli.estimation.network import Network, as_state
from skinns_cli.estimation.threads import one_thread
from skinns_cli.regression.observations import Features, InputColumns
from skinns_cli.regression.scaling import Scaling

_ROWS_AT_ONCE = 1 << 12
_TITLE = "SKINN regression"


@dataclass(frozen=True)
class Predictor:
    """The network f, in the units of x and y."""

    columns: InputColumns
    scaling: Scaling
    network: Network

    @torch.no_grad()
    def __call__(self, features: Tensor) -> Tensor:
        """From [rows, features] to f [rows]."""
        parts = (self.scaling.inputs(part) for part in features.split(_ROWS_AT_ONCE))
        outputs = [self.network(part.to(self.network.values))[0, 0] for part in parts]
        return self.scaling.y(torch.cat(outputs))


@dataclass(frozen=True)
class FitStatistics:
    """How a fit went. Errors are in sample and weighted."""

    rows: int
    clusters: int
    recipe: str
    iterations: int
    converged: bool  # never under the paper's recipe, which has no rule for stopping
    rmse: float
    theory_rmse: float  # of g alone


@dataclass(frozen=True, repr=False, eq=False)
class Skinn:
    """A fitted model, as `fit` and `load_fit` return it."""

    KIND = "regression"

    phi: dict[str, Any]  # the trained parameters by name: floats, or lists for vectors
    params: pd.Series  # the same, with one labelled number for each element
    knowledge_weight: float
    statistics: FitStatistics
    _predictor: Predictor
    _infer: Callable[[InferenceSettings], Inference] | None  # None without the data and g
    _inferences: dict[InferenceSettings, Inference] = field(default_factory=dict)

    @one_thread()
    def predict(self, x: Features) -> NDArray[np.float64]:
        """The network's value for each row."""
        return self._predictor(self._predictor.columns.feature_table(x)).numpy()

    @one_thread()
    def inference(self, settings: InferenceSettings | None = None) -> Inference:
        """The estimate of phi and its covariance, for intervals and `wald` tests."""
        settings = settings or InferenceSettings()
        if settings not in self._inferences:
            if self._infer is None:
                raise UserError(
                    f"This fit was saved without standard errors for {settings}, and a file holds "
                    "neither the data nor g. Fit again, and ask for them before `save`."
                )
            self._inferences[settings] = self._infer(settings)
        return self._inferences[settings]

    def summary(self, settings: InferenceSettings | None = None) -> Summary:
        """A DataFrame with a row for each parameter, which prints as a regression table."""
        found = self.inference(settings)
        table = self.params.to_frame().assign(**found.columns(torch.tensor(self.params.to_numpy())))
        method = (settings or InferenceSettings()).method
        allowance = "" if found.influence is None else ", persistent"
        return Summary(table, _TITLE, self._facts() | {"Errors": method + allowance}, found.level)

    def cov_params(self, settings: InferenceSettings | None = None) -> pd.DataFrame:
        """The covariance of the estimate, empty for the parameters that have no standard error."""
        found, labels = self.inference(settings), self.params.index
        covariance = pd.DataFrame(np.nan, labels, labels)
        if (is_ok := found.is_ok).any():
            covariance[:] = found.covariance.where(is_ok & is_ok[:, None], torch.nan).numpy()
        return covariance

    def save(self, path: Path | str) -> None:
        """Write one file for `load_fit`, with the default standard errors and any asked for."""
        self.inference()
        columns, network = self._predictor.columns, self._predictor.network
        groups = {"network": network.state(0), "scaling": asdict(self._predictor.scaling)}
        for number, found in enumerate(self._inferences.values()):
            groups[f"inference {number}"] = found.state()
        details = {
            "phi": self.phi,
            "params": self.params.to_dict(),
            "knowledge_weight": self.knowledge_weight,
            "statistics": asdict(self.statistics),
            "columns": asdict(columns) | {"names": [*map(str, columns.names)]},
            "activation": network.activation,
            "inferences": [settings.model_dump() for settings in self._inferences],
        }
        arrays = {f"{g}/{k}": v.numpy() for g, group in groups.items() for k, v in group.items()}
        SavedFit(self.KIND, details, arrays).write(path)

    @staticmethod
    def restored(saved: SavedFit) -> "Skinn":
        details, labels = saved.details, list(saved.details["params"])
        network = Network([as_state(saved.group("network"))], details["activation"])
        scaling = Scaling(**as_state(saved.group("scaling")))
        inferences = {}
        for number, settings in enumerate(details["inferences"]):
            state = as_state(saved.group(f"inference {number}"))
            inferences[InferenceSettings(**settings)] = Inference.restored(labels, state)
        return Skinn(
            details["phi"],
            labelled(details["params"]),
            details["knowledge_weight"],
            FitStatistics(**details["statistics"]),
            Predictor(InputColumns(**details["columns"]), scaling, network),
            None,
            inferences,
        )

    def __repr__(self) -> str:
        return repr(Summary(self.params.to_frame(), _TITLE, self._facts()))

    def _repr_html_(self) -> str:
        return Summary(self.params.to_frame(), _TITLE, self._facts())._repr_html_()

    def _facts(self) -> dict[str, object]:
        statistics, columns = self.statistics, self._predictor.columns
        ending = "converged" if statistics.converged else "not converged"
        facts: dict[str, object] = {
            "Rows": statistics.rows,
            "Clusters": statistics.clusters,
            "Features": len(columns.features),
            "Lambda": self.knowledge_weight,
            "Recipe": statistics.recipe,
            "Steps": f"{statistics.iterations}" + f", {ending}" * (statistics.recipe == "solved"),
            "RMSE of f": statistics.rmse,
            "RMSE of g": statistics.theory_rmse,
        }
        limits = zip(columns.features, self._predictor.scaling.lower, strict=True)
        if held := [str(columns.names[place]) for place, lower in limits if lower.isfinite()]:
            facts["Nearly constant"] = ", ".join(held) if len(held) < 5 else f"{len(held)} columns"
        return facts


def labelled(values: Mapping[str, float]) -> pd.Series:
    return pd.Series(values, name="value", dtype=float).rename_axis("parameter")
