"""A fitted option model, as users hold it: its prices, density, parameters, pictures and file."""

import pickle
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skinns_cli.api import description
from skinns_cli.api.saving import Origin, from_saved, to_saved
from skinns_cli.common.errors import UserError
from skinns_cli.common.saved import SavedFit
from skinns_cli.common.summary import Summary
from skinns_cli.estimation.threads import one_thread
from skinns_cli.extensions.user_model import UserModel
from skinns_cli.market.panel import Panel
from skinns_cli.market.sources import Source
from skinns_cli.market.underlying import UNNAMED
from skinns_cli.models.base import Fit, History
from skinns_cli.study.stored import StoredFit
from skinns_cli.valuation.delta_grid import delta_grid
from skinns_cli.valuation.density import density
from skinns_cli.valuation.fitted import FittedModel
from skinns_cli.valuation.moments import moments

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(repr=False, eq=False)
class OptionFit:
    """What `fit_options`, `load_fit` and a study's `model` return."""

    KIND = "options"

    name: str
    _origin: Origin
    _fitted: FittedModel
    _history: History | None  # what it was fitted to; a saved fit does not keep that
    notes: list[str] = field(default_factory=list)  # on how the quotes were read

    @staticmethod
    def of(stored: StoredFit) -> "OptionFit":
        origin = Origin(stored.spec, stored.split.train.first, stored.split.last_day)
        return OptionFit(stored.listing.model, origin, FittedModel.of(stored), stored.history())

    @property
    def params(self) -> pd.Series:
        """The structural parameters by name; empty for a model without any."""
        return description.parameter_table(self._fitted.fit)["value"]

    @property
    def forwards(self) -> pd.DataFrame:
        """The last training day's expiries, with their maturities, forwards and rates."""
        return self._current().last_day.forwards()

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the fit; empty for a sound one."""
        return self._current().warnings

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What the summary prints above its table."""
        assert self._history is not None
        return description.facts(self._current(), self._history)

    def price(self, contracts: Source | str) -> pd.DataFrame:
        """A row for each contract, as `skinns price` gives it. See also its `attrs["notes"]`."""
        return self._current().price(contracts)

    def density(self, maturity: float) -> pd.Series:
        """The risk-neutral density of the underlying, `maturity` years after the last day.

        It is indexed by the underlying's level, and `attrs["forward"]` is the forward.
        """
        return density(self._current().last_day, maturity)

    @one_thread()
    def grid(self) -> pd.DataFrame:
        """The last day's volatilities by days and delta, as in OptionMetrics' `vsurfd`."""
        return self._dated(delta_grid(self._current().last_day.smiles))

    @one_thread()
    def moments(self) -> pd.DataFrame:
        """The last day's log contract, and the variance, skewness and kurtosis of log returns."""
        return self._dated(moments(self._current().last_day.smiles))

    def summary(self) -> Summary:
        """A DataFrame of the parameters and their errors, which prints as a regression table."""
        return self._summary(description.parameter_table(self._with_errors))

    def plot(self) -> "Figure":
        """The last training day's smiles against its quotes, the surface and the density."""
        from skinns_cli.api.plots import fit_figure

        return fit_figure(self.name, self._current().last_day)

    def save(self, path: Path | str) -> None:
        """Write one file, from which `load_fit` gives the same prices anywhere."""
        if isinstance(self._fitted.model, UserModel):
            raise UserError(f"{self.name} is your own class, which only pickle could save.")
        fitted = replace(self._current(), fit=self._with_errors)
        details, arrays = to_saved(self._origin, fitted)
        own = {"name": self.name, "facts": self.facts, "notes": self.notes}
        SavedFit(self.KIND, own | details, arrays).write(path)

    @staticmethod
    def restored(saved: SavedFit) -> "OptionFit":
        fit = OptionFit(saved.details["name"], *from_saved(saved), None, saved.details["notes"])
        fit.facts = saved.details["facts"]
        return fit

    def __repr__(self) -> str:
        return repr(self._summary(self.params.to_frame()))

    def _repr_html_(self) -> str:
        return self._summary(self.params.to_frame())._repr_html_()

    def __getstate__(self) -> bytes:
        """Pickled here, as a process pool would leave tensors in memory that dies with a worker.

        Users' classes cannot be imported by name, so the model is rebuilt from its file.
        """
        fitted = self._fitted
        fit = Fit(fitted.fit.tensors) if isinstance(fitted.model, UserModel) else fitted.fit
        parts = (fit, replace(fitted.context, shared={}), fitted.panel, fitted.date_order)
        return pickle.dumps((vars(self) | {"_fitted": None}, parts))

    def __setstate__(self, state: bytes) -> None:
        attributes, (fit, context, *market) = pickle.loads(state)
        vars(self).update(attributes)
        model = self._origin.spec.model()
        if isinstance(model, UserModel):
            assert self._history is not None
            fit = replace(model.fit([self._history], context)[0], tensors=fit.tensors)
        self._fitted = FittedModel(model, fit, context, *market)

    @cached_property
    @one_thread()
    def _with_errors(self) -> Fit:
        """The fit with its standard errors, which are computed when they are first needed."""
        fit, spec = self._fitted.fit, self._origin.spec
        if self._history is None or not fit.parameters or "inference" in fit.parameters:
            return fit
        model = replace(spec, settings=spec.settings.model_copy(update={"inference": True})).model()
        return model.inferred([self._history], [fit], self._fitted.context)[0]

    def _summary(self, parameters: pd.DataFrame) -> Summary:
        fitted, level = self._current(), self._origin.spec.settings.standard_errors.level
        warnings = [f"Warning: {warning}" for warning in fitted.warnings]
        return Summary(
            parameters, self.name, self.facts, level, description.tenors(fitted), warnings
        )

    def _dated(self, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        underlying, date = self._fitted.panel.summary.named().name, self._fitted.last_day.date
        underlying = underlying or UNNAMED
        return pd.DataFrame({"underlying": underlying, "date": date, **columns})

    def _current(self) -> FittedModel:
        """A study's fit reads the panel in its folder, which another command may have replaced."""
        panel = self._fitted.panel
        if panel.folder and Panel(panel.folder).summary.hash != panel.summary.hash:
            raise UserError(f"{panel.folder} has been replaced. Load the fit again.")
        return self._fitted
