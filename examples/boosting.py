"""Gradient boosting, as an example of a rival that a user adds. It needs scikit-learn.

The trees learn implied volatility. Fitted to the price itself, their steps would swamp the smile.
"""

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingRegressor

from skinns_cli.api import Contracts, black_scholes_call, black_scholes_delta, black_scholes_vega


class GradientBoosting:
    name = "Boosting"

    def fit(self, quotes: pd.DataFrame) -> None:
        quotes = quotes.dropna(subset="implied_volatility")
        volatility = quotes["implied_volatility"].to_numpy()
        # With these weights, an error in volatility counts as the error in price that it causes.
        vega = black_scholes_vega(as_contracts(quotes), torch.tensor(volatility)).numpy()
        self.trees = HistGradientBoostingRegressor(max_depth=3, min_samples_leaf=50)
        self.trees.fit(features(quotes), volatility, sample_weight=vega**2 / np.mean(vega**2))

    def predict(self, contracts: pd.DataFrame) -> torch.Tensor:
        return black_scholes_call(as_contracts(contracts), self.volatility(contracts))

    def delta(self, contracts: pd.DataFrame) -> torch.Tensor:
        return black_scholes_delta(as_contracts(contracts), self.volatility(contracts))

    def volatility(self, contracts: pd.DataFrame) -> torch.Tensor:
        return torch.tensor(self.trees.predict(features(contracts)))


def features(rows: pd.DataFrame) -> np.ndarray:
    return np.column_stack([rows["log_moneyness"] / np.sqrt(rows["maturity"]), rows["maturity"]])


def as_contracts(rows: pd.DataFrame) -> Contracts:
    return Contracts(*(torch.tensor(rows[name].to_numpy()) for name in Contracts._fields))
