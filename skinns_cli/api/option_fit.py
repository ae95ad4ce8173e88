"""A fitted option model: its prices, density, parameters, pictures and file."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skinns_cli.common.config import validated
from skinns_cli.common.errors import UserError
from skinns_cli.common.saved import SavedFit
from skinns_cli.common.summary import Summary
from skinns_cli.estimation.network import as_state
from skinns_cli.estimation.threads import one_thread
from skinns_cli.extensions.user_files import UserFile
from skinns_cli.extensions.user_model import UserModel
from skinns_cli.market.excerpt import excerpt
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DateOrder
from skinns_cli.models import extent
from skinns_cli.models.base import Context, Fit, History
from skinns_cli.models.settings import ModelSettings
from skinns_cli.study.catalogue import ModelSpec
from skinns_cli.study.market_view import MarketView
from skinns_cli.study.stored import StoredFit
from skinns_cli.valuation.density import density
from skinns_cli.valuation.price import price_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BASIS_POINT = 1e-4
_MONTHS_LOOKED_BACK = 2  # more than any model's `lookback_days`


@dataclass(repr=False, eq=False)
class OptionFit:
    """What `fit_options`, `load_fit` and a study's `model` return."""

    KIND = "options"

    name: str
    facts: dict[str, Any]  # what the summary prints above its table
    notes: list[str]  # on how the quotes were read
    _spec: ModelSpec
    _context: Context
    _fit: Fit
    _panel: Panel
    _months: np.ndarray  # the first of training, and the last of testing or else of training
    _date_order: DateOrder | None
    _history: History | None = None  # the training data, until the standard errors are known
    _scratch: TemporaryDirectory | None = field(default=None)  # holds a panel of its own

    @staticmethod
    def of(stored: StoredFit) -> "OptionFit":
        spec, split, fit = stored.spec, stored.split, stored.fit
        tables = {name: table.to_pandas() for name, table in stored.fits.tables()}
        if "parameters" in tables:
            columns = tables["parameters"].drop(columns="window")
            fit = replace(fit, parameters={name: columns[name].to_numpy() for name in columns})
        if "statistics" in tables:
            fit = replace(fit, statistics=dict(tables["statistics"][["name", "value"]].to_numpy()))
        panel = stored.panel
        history, (first, last) = stored.history(), extent.training_days(fit)
        facts: dict[str, Any] = {"From": str(first), "Through": str(last)}
        facts |= {"Quotes": len(history.quotes), "Side": panel.summary.side}
        network = stored.listing.network
        if recipe := network.get("recipe"):
            facts["Recipe"] = recipe
        for training in tables.get("training", pd.DataFrame()).to_dict("records"):
            if np.isfinite(training["rmse"]):
                facts["RMSE in sample"] = f"{training['rmse'] / _BASIS_POINT:.3g} bp of spot"
            if training["iterations"] and (recipe == "solved" or not network):
                facts["Converged"] = "yes" if training["converged"] else "no"
        return OptionFit(
            stored.listing.model,
            facts,
            [],
            spec,
            spec.context(),
            fit,
            panel,
            np.array([split.train.first, split.last_day], "M8[M]"),
            stored.listing.date_order,
            None if "inference" in fit.parameters else history,
        )

    @property
    def params(self) -> pd.Series:
        """The structural parameters by name; empty for a model without any."""
        columns = self._fit.parameters
        labels = pd.Index(columns.get("parameter", []), name="parameter")
        return pd.Series(columns.get("value", []), labels, float, "value")

    def price(self, contracts: pd.DataFrame | Path | str) -> pd.DataFrame:
        """A row for each contract, as `skinns price` gives it. See also its `attrs["notes"]`."""
        return price_table(
            self._spec.model(),
            self._fit,
            self._context,
            contracts,
            panel=self._market().folder,
            date_order=self._date_order,
        )

    def density(self, maturity: float) -> pd.Series:
        """The risk-neutral density of the index `maturity` years after the last training day.

        It is indexed by the index's level, and `attrs["forward"]` is the forward.
        """
        return density(self._calls, maturity)

    @one_thread()
    def summary(self) -> Summary:
        """A DataFrame of the parameters and their errors, which prints as a regression table."""
        if self._history is not None:
            settings = self._spec.settings.model_copy(update={"inference": True})
            model = replace(self._spec, settings=settings).model()
            (self._fit,) = model.inferred([self._history], [self._fit], self._context)
            self._history = None
        table = pd.DataFrame(dict(self._fit.parameters) or {"parameter": [], "value": []})
        level = self._spec.settings.standard_errors.level
        return Summary(table.set_index("parameter"), self.name, self.facts, level)

    def plot(self) -> "Figure":
        """The last training day's smiles against its quotes, the surface and the density."""
        from skinns_cli.api.plots import fit_figure

        day = extent.training_days(self._fit)[1]
        quotes = MarketView(self._market()).month(day.astype("M8[M]"))
        return fit_figure(self.name, quotes[quotes.date == day], self._spec.side, self._calls)

    def save(self, path: Path | str) -> None:
        """Write one file, from which `load_fit` gives the same prices anywhere."""
        parameters, spec, model = self.summary(), self._spec, self._spec.model()
        if isinstance(model, UserModel):
            raise UserError(f"{self.name} is your own class, which only pickle could save.")
        first, last = self._months
        if model.needs.lookback_days or model.needs.information == "today":
            files = excerpt(self._market(), first - _MONTHS_LOOKED_BACK, last, None)
        else:
            files = excerpt(self._market(), first, last, extent.training_days(self._fit)[1])
        groups = {f"weights/{name}": state for name, state in self._context.weights.items()}
        arrays = {f"panel/{name}": np.frombuffer(file, np.uint8) for name, file in files.items()}
        for group, state in (groups | {"fit": self._fit.tensors}).items():
            arrays |= {f"{group}/{name}": tensor.numpy() for name, tensor in state.items()}
        details = {
            "name": self.name,
            "facts": self.facts,
            "notes": self.notes,
            "base": spec.base,
            "version": model.version,
            "settings": spec.settings.model_dump(mode="json"),
            "side": spec.side,
            "source": spec.source and [str(spec.source.path), spec.source.hash],
            "parameters": parameters.reset_index().filter(self._fit.parameters).to_dict("list"),
            "months": [str(month) for month in self._months],
            "date_order": self._date_order,
        }
        SavedFit(self.KIND, details, arrays).write(path)

    @staticmethod
    def restored(saved: SavedFit) -> "OptionFit":
        details = saved.details
        source = details["source"] and UserFile(Path(details["source"][0]), details["source"][1])
        settings = validated(ModelSettings, details["settings"], "The saved fit")
        spec = ModelSpec(details["base"], settings, details["side"], source)
        model = spec.model()
        if not model.first_readable_version <= details["version"] <= model.version:
            raise UserError(f"This skinns has another version of {spec.base}. Fit it again.")
        scratch = TemporaryDirectory(prefix="skinns-")
        for name, content in saved.group("panel").items():
            Path(scratch.name, Path(name).name).write_bytes(content.tobytes())

        weights = {n: as_state(saved.group(f"weights/{n}")) for n in model.needs.surrogates}
        return OptionFit(
            details["name"],
            details["facts"],
            details["notes"],
            spec,
            Context(spec.side, weights=weights),
            Fit(as_state(saved.group("fit")), details["parameters"]),
            Panel(Path(scratch.name)),
            np.array(details["months"], "M8[M]"),
            details["date_order"],
            _scratch=scratch,
        )

    def __repr__(self) -> str:
        return repr(Summary(self.params.to_frame(), self.name, self.facts))

    def _repr_html_(self) -> str:
        return Summary(self.params.to_frame(), self.name, self.facts)._repr_html_()

    def _market(self) -> Panel:
        if Panel(self._panel.folder).summary.hash != self._panel.summary.hash:
            raise UserError(f"{self._panel.folder} has been replaced. Load the fit again.")
        return self._panel

    def _calls(self, moneyness: np.ndarray, maturity: np.ndarray) -> pd.DataFrame:
        """`price` of calls at these strikes over spot, in the market of the last training day."""
        if not self._spec.model().prices:
            raise UserError(f"{self.name} gives hedges only. Choose a model that prices.")
        dates = np.full(len(moneyness), extent.training_days(self._fit)[1])
        spot = self._market().market(dates[:1], [0])[0][0]
        columns = {"date": dates, "strike": moneyness * spot, "maturity": maturity, "side": "call"}
        return self.price(pd.DataFrame(columns))
