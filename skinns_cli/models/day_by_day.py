"""Models that take one day's contracts at a time, and whose delta is their own."""

from abc import abstractmethod
from dataclasses import dataclass

from skinns_cli.models.base import Context, Fit, MarketDays, Model, Prediction, Snapshot
from skinns_cli.pricing.contracts import Contracts


@dataclass(frozen=True, kw_only=True)
class DayByDay(Model):
    @abstractmethod
    def on_day(
        self, fit: Fit, contracts: Contracts, context: Context, today: Snapshot
    ) -> Prediction:
        """Prices and deltas of the side that was fitted, for contracts of one day."""

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Prediction:
        return Prediction.join(
            self.on_day(fit, contracts.at(rows), context, today) for rows, today in days
        )
