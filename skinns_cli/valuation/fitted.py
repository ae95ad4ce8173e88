"""A fit with all that it needs to price a book, and to be judged."""

from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from skinns_cli.market.panel import Panel
from skinns_cli.market.reading.books import OptionBook
from skinns_cli.market.settings import DateOrder
from skinns_cli.market.sources import Source
from skinns_cli.models.base import Context, Convergence, Fit, Model
from skinns_cli.models.extent import training_days
from skinns_cli.study.stored import StoredFit
from skinns_cli.valuation.accuracy import Accuracy
from skinns_cli.valuation.judgement import Losses, faults
from skinns_cli.valuation.last_day import LastDay
from skinns_cli.valuation.price import price_table


@dataclass(frozen=True, eq=False)
class FittedModel:
    model: Model
    fit: Fit  # with its `training_extent`
    context: Context
    panel: Panel
    date_order: DateOrder | None = None
    saved_losses: Losses | None = None  # a saved fit's part of the panel does not record them

    @staticmethod
    def of(stored: StoredFit) -> "FittedModel":
        """The stored tensors, joined again with what the fit's tables hold."""
        tables = {name: table.drop(["window"]).to_pydict() for name, table in stored.fits.tables()}
        statistics, training = tables.get("statistics", {}), tables.get("training")
        fit = replace(
            stored.fit,
            parameters=tables.get("parameters", {}),
            statistics=dict(zip(*(statistics.get(c, ()) for c in ("name", "value")), strict=True)),
            convergence=training and Convergence(*(training[c][0] for c in Convergence._fields)),
        )
        spec = stored.spec
        return FittedModel(
            spec.model(), fit, spec.context(), stored.panel, stored.listing.date_order
        )

    @cached_property
    def last_day(self) -> LastDay:
        return LastDay(self.model, self.fit, self.context, self.panel)

    @cached_property
    def accuracy(self) -> Accuracy | None:
        return Accuracy.of(self.last_day)

    @property
    def lost(self) -> Losses:
        days = training_days(self.fit)
        return self.saved_losses or Losses(self.panel.lost(*days), self.panel.rows_read(*days))

    @cached_property
    def warnings(self) -> list[str]:
        """What is wrong with the fit; empty for a sound one."""
        return list(faults(self.model, self.fit, self.accuracy, self.lost))

    def price(self, contracts: Source | OptionBook) -> pd.DataFrame:
        """`price_table`, whose notes end with the error of a span's last day and any warnings."""
        priced = price_table(
            self.model,
            self.fit,
            self.context,
            contracts,
            panel=self.panel,
            date_order=self.date_order,
        )
        first, last = training_days(self.fit)
        if first < last and self.accuracy:
            priced.attrs["notes"].append(
                f"The fit is to the quotes of {first} to {last}. On the last day it errs by "
                f"{self.accuracy.described()}."
            )
        priced.attrs["warnings"] = [*self.warnings, *priced.attrs["warnings"]]
        priced.attrs["notes"] += [f"Warning: {warning}" for warning in priced.attrs["warnings"]]
        return priced
