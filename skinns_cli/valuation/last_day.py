"""A fit as of its last training day, at that day's spot, rates and forwards."""

from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.estimation.threads import one_thread
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.panel import Panel
from skinns_cli.market.parity import puts_as_calls
from skinns_cli.market.quotes import Floats, Quotes
from skinns_cli.models.base import Context, Fit, Model, Snapshot, all_on
from skinns_cli.models.extent import training_days
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.valuation.smiles import Smiles


class LastDay:
    def __init__(self, model: Model, fit: Fit, context: Context, panel: Panel) -> None:
        self.model, self._fit, self._context, self._panel = model, fit, context, panel
        self.date, self.side = training_days(fit)[1], context.side

    @cached_property
    def quotes(self) -> Quotes:
        """As the model saw them: European, and all of the fitted side."""
        quotes = self._panel.between(self.date, self.date)
        return puts_as_calls(quotes) if self._panel.summary.has_both_sides else quotes

    @cached_property
    def spot(self) -> float:
        return float(np.median(self.quotes.spot))

    def forwards(self) -> pd.DataFrame:
        """A row for each expiry that has quotes."""
        expiries = self.quotes[np.unique(self.quotes.maturity, return_index=True)[1]]
        names = ("expiry", "maturity", "forward", "rate")
        return pd.DataFrame({name: getattr(expiries, name) for name in names})

    def carry(self, maturity: Floats) -> tuple[Floats, Floats]:
        """The rates and the yields to these maturities."""
        return self._panel.market(np.full(len(maturity), self.date), maturity * DAYS_A_YEAR)[1:]

    def contracts(self, moneyness: ArrayLike, maturity: ArrayLike) -> Contracts:
        """Flat contracts, from strikes over spot and years that broadcast together."""
        strikes, years = (x.astype(float).ravel() for x in np.broadcast_arrays(moneyness, maturity))
        return Contracts(*map(torch.from_numpy, (strikes, years, *self.carry(years))))

    @one_thread()
    def calls(self, contracts: Contracts) -> Tensor:
        """The model's prices of European calls, over spot."""
        return self.model.calls(self._fit, contracts, self._context, all_on(self._market)).detach()

    @cached_property
    def smiles(self) -> Smiles:
        return Smiles(self.model, self._fit, self._context, self.spot, self.carry, self._market)

    @cached_property
    def _market(self) -> Snapshot | None:
        if not self.model.prices:
            raise UserError(f"{self.model.name} gives hedges only. Choose a model that prices.")
        if (needs := self.model.needs).information == "training":
            return None
        return MarketView(self._panel).unquoted_day(self.date, self.spot, needs)
