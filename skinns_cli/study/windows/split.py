"""A window as a split: the quotes that a model is fitted on, and those that it is scored on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

HORIZONS = (1, 2)  # of the monthly design: the first and the second month after training
HoldoutName = Literal["strikes", "wings", "long", "short", "few", "none"]


class Holdout(NamedTuple):
    """A rule that hides some of a day's quotes from the fit."""

    name: HoldoutName
    quotes: int  # that `few` leaves


class Selector(NamedTuple):
    """The quotes from one day through another, or one side of a hold-out among them."""

    first: np.datetime64
    last: np.datetime64
    holdout: Holdout | None = None
    hidden: bool = False

    @staticmethod
    def months(first: np.datetime64, last: np.datetime64 | None = None) -> "Selector":
        """All the days of one calendar month, or of several."""
        after = (first if last is None else last) + 1
        return Selector(first.astype("M8[D]"), after.astype("M8[D]") - 1)


@dataclass(frozen=True)
class Split:
    number: int  # it seeds the fit's random draws, and places the fit in its block
    train: Selector
    tests: Mapping[int, Selector] = field(default_factory=dict)  # by horizon, the latest last

    @staticmethod
    def span(first: np.datetime64 | str, last: np.datetime64 | str, number: int = 1) -> "Split":
        """All the quotes of these days, with nothing held back."""
        return Split(
            number, Selector(np.datetime64(str(first), "D"), np.datetime64(str(last), "D"))
        )

    def history_start(self, months: int) -> np.datetime64:
        """The first day of so many calendar months, of which the last ends the training."""
        return (self.train.last.astype("M8[M]") - (months - 1)).astype("M8[D]")

    @property
    def last_day(self) -> np.datetime64:
        """Of testing, or else of training."""
        return [self.train, *self.tests.values()][-1].last
