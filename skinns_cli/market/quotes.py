"""Rows of the panel, as the models and the scoring see them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Days = NDArray[np.datetime64]


@dataclass(frozen=True)
class Quotes:
    """Columns of equal length, sorted by date, maturity and strike. Unknown values are NaN."""

    date: Days
    expiry: Days
    strike: Floats
    spot: Floats
    maturity: Floats
    rate: Floats
    dividend_yield: Floats
    mid: Floats
    next_mid: Floats  # the same contract on the next observed trading day
    next_spot: Floats
    next_days: Floats  # calendar days until then

    def __len__(self) -> int:
        return len(self.date)

    def __getitem__(self, rows: slice | np.ndarray) -> "Quotes":
        return Quotes(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def join(parts: Sequence["Quotes"]) -> "Quotes":
        return Quotes(
            *(np.concatenate([getattr(p, field.name) for p in parts]) for field in fields(Quotes))
        )
