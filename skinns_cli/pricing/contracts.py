"""What every pricing formula takes."""

from typing import NamedTuple

import torch
from torch import Tensor


class Contracts(NamedTuple):
    """European options on a spot of one, as tensors that broadcast together."""

    moneyness: Tensor  # strike / spot
    maturity: Tensor  # years
    rate: Tensor  # continuous, as a decimal
    dividend_yield: Tensor

    def to(self, device: torch.device | str, dtype: torch.dtype) -> "Contracts":
        return Contracts(*(field.to(device, dtype) for field in self))

    def forward_value(self) -> Tensor:
        """The value of a long forward at the strike, which is the call less the put."""
        return torch.exp(-self.dividend_yield * self.maturity) - self.moneyness * torch.exp(
            -self.rate * self.maturity
        )
