"""A user's class with `fit` and `predict` on DataFrames, as a model of the study."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.extensions.deltas import check_deltas
from skinns_cli.extensions.user_files import UserFile
from skinns_cli.knowledge.checks import check_name
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import (
    Context,
    Fit,
    History,
    MarketDays,
    Model,
    Needs,
    Prediction,
    Side,
    Snapshot,
    as_calls,
    each_day,
    for_side,
)
from skinns_cli.models.information import Information
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.pricing.contracts import Contracts

_INFORMATION = ("training", "previous_close")


@dataclass(frozen=True, kw_only=True)
class ObjectFit(Fit):
    """A fit that holds the user's object. Only pickle could store that, so it is not stored."""

    fitted: Any


@dataclass(frozen=True, kw_only=True)
class UserModel(Model):
    source: UserFile
    information: Information
    hedges: bool  # type: ignore[misc]

    @staticmethod
    def of(kind: Any, source: UserFile) -> "UserModel":
        """The model of a class that has a `name`, or a UserError if the class cannot be one."""
        check_name(kind.name)
        for method in ("fit", "predict"):
            if not callable(getattr(kind, method, None)):
                raise UserError(f"{kind.name} has no method `{method}`. Add one.")
        information: Any = getattr(kind, "information", "training")
        if information not in _INFORMATION:
            raise UserError(
                f"`information` of {kind.name} is {information!r}. Use {' or '.join(_INFORMATION)}."
            )
        kind()  # a constructor that fails is reported now, and not once for each window
        return UserModel(
            name=kind.name,
            summary=f"{kind.__name__} in {source.path.name}",
            family="benchmark",
            cost=5,
            source=source,
            information=information,
            hedges=callable(getattr(kind, "delta", None)),
        )

    @property
    def needs(self) -> Needs:
        days = int(self.information == "previous_close")
        return Needs(settings=("training.seed",), information=self.information, lookback_days=days)

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        return [self._fit_window(history, context.side) for history in histories]

    def _fit_window(self, history: History, side: Side) -> Fit:
        # A class that draws from the global generators then fits alike in every worker.
        seed = (self.settings.training.seed + history.window) % 2**32
        for set_seed in (random.seed, np.random.seed, torch.manual_seed):
            set_seed(seed)
        try:
            with self.source.explained():
                # The file runs anew, so that no global carries one window's data into another.
                classes = self.source.classes()
                fitted = next(kind for kind in classes if vars(kind).get("name") == self.name)()
                fitted.fit(_quotes_frame(history.quotes, side))
        except UserError as error:
            return Fit(failure=str(error).splitlines()[0])
        return ObjectFit(fitted=fitted)

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Prediction:
        return Prediction.join(
            self._on_day(fit, contracts.at(rows), context, today) for rows, today in each_day(days)
        )

    def _on_day(
        self, fit: Fit, contracts: Contracts, context: Context, snapshot: Snapshot | None
    ) -> Prediction:
        assert isinstance(fit, ObjectFit)
        snapshot = None if self.information == "training" else snapshot
        if snapshot is not None and not snapshot.past:
            raise UserError(f"{self.name} needs quotes before {snapshot.date}. Give a later date.")

        def called(method: str) -> Tensor:
            frames = [_contracts_frame(contracts)]
            if snapshot is not None:
                frames[0] = frames[0].assign(date=snapshot.date, spot=snapshot.spot)
                frames.append(_quotes_frame(snapshot.past[-1], context.side))
            with self.source.explained():
                returned = getattr(fit.fitted, method)(*frames)
                return _one_for_each(returned, len(contracts.maturity), f"{self.name}.{method}")

        call = Prediction(called("predict"), called("delta") if self.hedges else None)
        if call.delta is not None:
            is_put = torch.zeros_like(call.delta, dtype=torch.bool)
            check_deltas(call.delta, contracts, is_put, f"{self.source.path}: {self.name}.delta")
        return for_side(call, contracts, context.side)


def _contracts_frame(contracts: Contracts) -> pd.DataFrame:
    columns = contracts._asdict() | {"log_moneyness": contracts.log_moneyness()}
    return pd.DataFrame({name: column.numpy() for name, column in columns.items()}, copy=True)


def _quotes_frame(quotes: Quotes, side: Side) -> pd.DataFrame:
    contracts, calls = as_calls(quotes, side)
    return _contracts_frame(contracts).assign(
        price=calls.numpy(),
        implied_volatility=implied_volatility(contracts, calls).numpy(),
        **{name: getattr(quotes, name).copy() for name in ("date", "expiry", "strike", "spot")},
    )


def _one_for_each(returned: Any, rows: int, method: str) -> Tensor:
    """What a method returned, as a number for each row that it was given."""
    if isinstance(returned, pd.Series | pd.DataFrame):
        returned = returned.sort_index()
        if len(returned) == rows and not returned.index.equals(pd.RangeIndex(rows)):
            raise UserError(f"{method} returned other rows than it was given. Keep their index.")
    values = torch.as_tensor(
        returned if isinstance(returned, Tensor) else np.array(returned, float)
    )
    if values.shape not in ((rows,), (rows, 1)):
        raise UserError(
            f"{method} returned a {type(returned).__name__} of shape {tuple(values.shape)} for "
            f"{rows} contracts. Return one number for each."
        )
    return values.detach().flatten().to("cpu", torch.float64)
