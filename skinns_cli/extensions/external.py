"""Predictions that were made elsewhere, as a model of the study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import file_hash
from skinns_cli.common.settings import fingerprint
from skinns_cli.extensions.deltas import check_deltas
from skinns_cli.extensions.settings import ExternalSettings
from skinns_cli.market.quotes import Quotes
from skinns_cli.market.reading.predictions import PredictionTable, read_predictions
from skinns_cli.market.settings import DateOrder
from skinns_cli.models.base import (
    Context,
    Fit,
    History,
    MarketDays,
    Model,
    Needs,
    Prediction,
    contracts_of,
)
from skinns_cli.pricing.contracts import Contracts

_WRONG_UNIT = 20  # times the market's total price, or its inverse


@dataclass(frozen=True)
class PredictionFile:
    """An entry of `external`, and the hash that its file had when it was read."""

    name: str
    settings: ExternalSettings
    date_order: DateOrder | None
    hash: str

    @staticmethod
    def read(
        name: str, settings: ExternalSettings, date_order: DateOrder | None
    ) -> "PredictionFile":
        if not settings.source.is_file():
            raise UserError(
                f"external.{name} is {settings.source}, which is not a file. Correct the path."
            )
        choices = settings.model_dump(exclude={"source"}), date_order
        return PredictionFile(
            name, settings, date_order, fingerprint(file_hash(settings.source), choices)
        )

    @property
    def path(self) -> Path:
        return self.settings.source

    def model(self) -> "External":
        columns = _table(self).rows
        return External(
            name=self.name,
            summary=f"predictions read from {self.path.name}",
            family="benchmark",
            cost=0.2,
            file=self,
            prices="price" in columns,
            hedges="delta" in columns,
        )


@dataclass(frozen=True, kw_only=True)
class External(Model):
    file: PredictionFile
    prices: bool  # type: ignore[misc]
    hedges: bool  # type: ignore[misc]

    @property
    def needs(self) -> Needs:
        return Needs(information=self.file.settings.information)

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        return [Fit() for _ in histories]

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Prediction:
        raise cannot_price(self.name)

    def look_up(self, quotes: Quotes, is_put: np.ndarray, window: int, horizon: int) -> Prediction:
        """The file's prices over spot and deltas of one test month's quotes."""
        found = _table(self.file).look_up(replace(quotes, is_put=is_put), window, horizon)
        price = delta = None
        if self.prices:
            ratio = found["price"].sum() / quotes.mid.sum()
            if not 1 / _WRONG_UNIT < ratio < _WRONG_UNIT:
                raise UserError(
                    f"{self.file.path}: in window {window}, the prices are {ratio:.2g} times the "
                    "market's. Give them in index points, as the quotes are."
                )
            price = torch.tensor(found["price"] / quotes.spot)
        if self.hedges:
            delta = torch.tensor(found["delta"])
            source = f"{self.file.path}, in window {window},"
            check_deltas(delta, contracts_of(quotes), torch.tensor(is_put), source)
        return Prediction(price, delta)


def cannot_price(name: str) -> UserError:
    return UserError(
        f"{name} is a file of predictions, so it cannot price other contracts. "
        "Choose a model that skinns fitted."
    )


@lru_cache(maxsize=4)
def _table(file: PredictionFile) -> PredictionTable:
    if PredictionFile.read(file.name, file.settings, file.date_order) != file:
        raise UserError(f"{file.path} has changed since the study was planned. Run it again.")
    return read_predictions(file.path, file.settings.model, file.date_order)
