"""Drawing each step's minibatch. Every window has its own random stream."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

Seed = Sequence[int]

_GOLDEN_STEP = (5**0.5 - 1) / 2


class RowSampler:
    """Draws one row from each of `batch_size` equal slices of every window's table.

    Every row is equally likely, so the gradient is unbiased. A table sorted by date is
    thereby stratified by date, and a golden-ratio walk visits each slice's rows evenly.
    """

    def __init__(
        self,
        tables: Sequence[Tensor],
        batch_size: int | Literal["full"],
        seeds: Sequence[Seed],
        device: torch.device | str = "cpu",
    ) -> None:
        """`tables` are [rows, columns], one a window. `full` needs them equally long."""
        self._everything = None
        if batch_size == "full":
            self._everything = torch.stack([table.T for table in tables]).to(device)
            return
        self._rows = torch.cat(list(tables)).to(device)
        counts = torch.tensor([[len(table)] for table in tables], device=device)
        self._first_row = counts.cumsum(0) - counts
        self._slice_length = (counts.double() - 1e-6) / batch_size
        self._slice_start = self._slice_length * torch.arange(batch_size, device=device)
        positions = [np.random.default_rng(seed).random(batch_size) for seed in seeds]
        self._position = torch.from_numpy(np.stack(positions)).to(device)

    def draw(self) -> Tensor:
        """The next minibatch [windows, columns, rows]."""
        if self._everything is not None:
            return self._everything
        self._position.add_(_GOLDEN_STEP).frac_()
        rows = torch.addcmul(self._slice_start, self._position, self._slice_length).long()
        drawn = self._rows.index_select(0, rows.add_(self._first_row).flatten())
        return drawn.view(*rows.shape, -1).mT.contiguous()


def as_rows(columns: Sequence[Tensor]) -> Tensor:
    """A float32 table [rows, columns]. NumPy interleaves columns faster than torch does."""
    return torch.from_numpy(np.stack([column.numpy() for column in columns], 1, dtype=np.float32))
