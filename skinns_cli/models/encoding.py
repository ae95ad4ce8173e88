"""The scaling of contracts into a network's inputs, and of prices into its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import contracts_of, prices_of
from skinns_cli.models.settings import OptionTraining
from skinns_cli.pricing.contracts import Contracts

# Moneyness, maturity, rate, and then the target.
_FIXED_CENTRE = (1.0, 0.25, 0.03, 0.0)
_FIXED_SCALE = (0.1, 0.25, 0.1, 0.1)


@dataclass(frozen=True)
class Encoding:
    """An affine map for each window. Contracts and prices are [windows, ...] and get flattened."""

    centre: Tensor  # [windows, 4, 1]
    scale: Tensor
    per_strike: bool

    @staticmethod
    def fitted(samples: Sequence[Quotes], settings: OptionTraining, factor: float) -> "Encoding":
        """`factor` is the volatility over the usual. Strikes and prices spread in proportion."""
        per_strike = settings.target == "C/K"
        centres, scales = [], []
        for quotes in samples:
            centre, scale = torch.tensor(_FIXED_CENTRE), torch.tensor(_FIXED_SCALE)
            scale[[0, 3]] *= factor
            if settings.scaling == "window":
                contracts, prices = contracts_of(quotes), prices_of(quotes)
                target = prices / contracts.moneyness if per_strike else prices
                spread, centre = torch.std_mean(torch.stack([*contracts[:3], target]), dim=1)
                scale = spread.where(spread > 1e-9, scale)  # a constant rate has no spread
            centres.append(centre.float()[:, None])
            scales.append(scale.float()[:, None])
        return Encoding(torch.stack(centres), torch.stack(scales), per_strike)

    @staticmethod
    def restored(state: Mapping[str, Tensor], settings: OptionTraining) -> "Encoding":
        return Encoding(state["centre"][None], state["scale"][None], settings.target == "C/K")

    def state(self, window: int) -> dict[str, Tensor]:
        return {"centre": self.centre[window].cpu(), "scale": self.scale[window].cpu()}

    def to(self, device: str) -> "Encoding":
        return Encoding(self.centre.to(device), self.scale.to(device), self.per_strike)

    def columns(self, window: int, quotes: Quotes) -> list[Tensor]:
        """One window's features and target, as four columns."""
        own = Encoding(self.centre[window, None], self.scale[window, None], self.per_strike)
        points = Contracts(*(field.float()[None] for field in contracts_of(quotes)))
        return [*own.features(points)[0], own.target(prices_of(quotes).float()[None], points)[0, 0]]

    def features(self, points: Contracts) -> Tensor:
        """Scaled moneyness, maturity and rate [windows, 3, rows]."""
        columns = torch.stack(torch.broadcast_tensors(*points[:3]), dim=1).flatten(2)
        return (columns - self.centre[:, :3]) / self.scale[:, :3]

    def target(self, prices: Tensor, points: Contracts) -> Tensor:
        """Prices over spot as the outputs [windows, 1, rows] that would give them."""
        quoted = prices / points.moneyness if self.per_strike else prices
        return (quoted.reshape(len(quoted), 1, -1) - self.centre[:, 3:]) / self.scale[:, 3:]

    def prices(self, outputs: Tensor, points: Contracts) -> Tensor:
        """The inverse of `target`, in the shape of `points.moneyness`."""
        quoted = torch.addcmul(self.centre[:, 3:], outputs, self.scale[:, 3:])
        quoted = quoted.view(points.moneyness.shape)
        return quoted * points.moneyness if self.per_strike else quoted

    def moneyness_slope(self, prices: Tensor, slopes: Tensor, points: Contracts) -> Tensor:
        """d price / d moneyness, from the network's gradient [windows, 3, rows] in its inputs."""
        slope = (slopes[:, :1] * (self.scale[:, 3:] / self.scale[:, :1])).view(prices.shape)
        return slope * points.moneyness + prices / points.moneyness if self.per_strike else slope
