"""A block's quotes as tensors on the training device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skinns_cli.market.curves import run_numbers
from skinns_cli.market.quotes import Days, Quotes
from skinns_cli.market.thinning import spread
from skinns_cli.models.base import parity_gap
from skinns_cli.models.guidance import Problem
from skinns_cli.models.level import scattered_rows
from skinns_cli.pricing.contracts import Contracts


class Rows(NamedTuple):
    """Up to `max_quotes` evenly spaced quotes of each window. Tensors are [windows, 1, rows]."""

    points: Contracts
    calls: Tensor  # prices over spot
    weights: Tensor  # they sum to one in each window, and are zero for padding
    day: Tensor  # the number of each row's day in its window
    few: Tensor  # the numbers of a few scattered rows
    counts: Sequence[int]  # of each window's rows, without the padding
    dates: Sequence[Days]  # of each window's rows

    @staticmethod
    def of(problem: Problem) -> "Rows":
        most, samples = problem.settings.max_quotes, [h.quotes for h in problem.histories]
        counts = [min(len(quotes), most) for quotes in samples]
        # A batch is padded to a fixed length, so that no neighbour can change a window's digits.
        places = np.arange(counts[0] if len(counts) == 1 else most)
        chosen = [
            spread(len(q), n)[places.clip(max=n - 1)] for q, n in zip(samples, counts, strict=True)
        ]
        dates = [quotes.date[rows] for quotes, rows in zip(samples, chosen, strict=True)]

        def stacked(windows: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.stack(windows)).to(problem.device)

        *fields, prices = stacked(list(map(_columns, samples, chosen))).split(1, 1)
        points = Contracts(*fields)
        return Rows(
            points,
            prices - parity_gap(points, problem.side),
            stacked([(places < count) / count for count in counts])[:, None],
            stacked([run_numbers(on) for on in dates])[:, None],
            stacked([scattered_rows(count) for count in counts])[:, None],
            counts,
            dates,
        )

    def at_few(self, values: Tensor) -> Tensor:
        return values.take_along_dim(self.few, 2)


def _columns(quotes: Quotes, rows: np.ndarray) -> np.ndarray:
    """[5, rows]: the contract, and the price over spot."""
    spot = quotes.spot[rows]
    terms = (column[rows] for column in (quotes.maturity, quotes.rate, quotes.dividend_yield))
    return np.stack([quotes.strike[rows] / spot, *terms, quotes.mid[rows] / spot])
