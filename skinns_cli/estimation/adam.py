"""Adam on one flat tensor, with its whole schedule on the device so that steps can be replayed."""

import math

import torch
from torch import Tensor


class Adam:
    def __init__(
        self,
        values: Tensor,
        steps: int,
        rate: float,
        final_rate_share: float,
        averaged_share: float,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        one_scale_a_row: bool = False,
    ) -> None:
        """Updates `values` in place. `average` ends as the mean of the last steps' values.

        Projected steps need `one_scale_a_row`, one second moment for each row. With one for each
        element, they would stop at points that are not optimal.
        """
        self._one_scale_a_row = one_scale_a_row
        self._values, self._beta2, self._epsilon = values, beta2, epsilon
        self._mean, self._square = torch.zeros_like(values), torch.zeros_like(values)
        self.average = torch.zeros_like(values)
        step = torch.arange(1, steps + 1, dtype=torch.float64)
        cosine = (1 + torch.cos(math.pi * (step - 1) / steps)) / 2
        rates = rate * (final_rate_share + (1 - final_rate_share) * cosine)
        averaged = max(1, round(averaged_share * steps))
        columns = (
            -rates / (1 - 0.9**step),
            (1 - beta2**step).rsqrt(),
            (step > steps - averaged).double() / averaged,
        )
        self._schedule = torch.stack(columns, dim=1).to(values)
        self._step = torch.zeros(1, dtype=torch.long, device=values.device)

    def step(self, gradient: Tensor) -> None:
        size, debias, share = self._schedule.index_select(0, self._step)[0]
        self._step += 1
        self._mean.lerp_(gradient, 0.1)
        self._square.mul_(self._beta2).addcmul_(gradient, gradient, value=1 - self._beta2)
        square = self._square.mean(-1, keepdim=True) if self._one_scale_a_row else self._square
        spread = square.sqrt().mul_(debias).add_(self._epsilon)
        self._values.addcdiv_(self._mean * size, spread)
        self.average.addcmul_(self._values, share)
