"""What every pricing formula takes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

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

    def at(self, index: Any) -> "Contracts":
        """Every field indexed alike."""
        return Contracts(*(field[index] for field in self))

    def split(self, size: int) -> Iterator["Contracts"]:
        """Flat contracts in parts of at most `size`."""
        return map(Contracts, *(field.split(size) for field in self))

    def forward_value(self) -> Tensor:
        """The value of a long forward at the strike, which is the call less the put."""
        return self.discounted_spot() - self.moneyness * self.discount()

    def discount(self) -> Tensor:
        return torch.exp(-self.rate * self.maturity)

    def discounted_spot(self) -> Tensor:
        """The value today of the index delivered at expiry, without its dividends."""
        return torch.exp(-self.dividend_yield * self.maturity)

    def log_moneyness(self) -> Tensor:
        """ln(strike / forward), finite even for a strike of zero."""
        carry = (self.rate - self.dividend_yield) * self.maturity
        return self.moneyness.clamp(min=torch.finfo(self.moneyness.dtype).tiny).log() - carry
