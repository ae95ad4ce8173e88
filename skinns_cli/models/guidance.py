"""The second loss of a guided network, and the knowledge loss of a SKINN."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from skinns_cli.estimation.objective import Collocation, Term, knowledge_term
from skinns_cli.estimation.parameters import Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.base import History, Side, parity_gap
from skinns_cli.models.collocation import Axis, collocate
from skinns_cli.models.encoding import Encoding
from skinns_cli.models.settings import OptionTraining
from skinns_cli.pricing.contracts import Contracts


@dataclass(frozen=True)
class Block:
    """The windows that train together, with what is needed to build a loss term for them."""

    histories: Sequence[History]
    encoding: Encoding  # on the training device
    settings: OptionTraining
    side: Side

    @property
    def unit(self) -> Tensor:
        """The price that is one unit of the network's output, [windows, 1, 1]."""
        return self.encoding.scale[:, 3:]

    def points(self, maturities: Axis = None, moneyness: Axis = None) -> list[Contracts]:
        like = self.encoding.centre
        sets = collocate(self.histories, self.settings, maturities, moneyness)
        return [points.to(like.device, like.dtype) for points in sets]

    def target(self, call_prices: Tensor, points: Contracts) -> Tensor:
        """The network's outputs [windows, 1, rows] that match these call prices, on its side."""
        if self.side == "put":
            call_prices = call_prices + parity_gap(points, self.side)
        return self.encoding.target(call_prices, points)

    def call_prices(self, outputs: Tensor, points: Contracts) -> Tensor:
        """The inverse of `target`."""
        return self.encoding.prices(outputs, points) - parity_gap(points, self.side)


Guidance = Callable[[Block, Knowledge | None], Term]
"""Builds a loss term of weight one; the model multiplies it by lambda."""


def agree_with_knowledge(block: Block, knowledge: Knowledge | None) -> Term:
    """The second sum of equation 13."""
    assert knowledge is not None

    def g(pricer: Callable[[Phi], Tensor], points: Contracts, phi: Phi) -> Tensor:
        return block.target(pricer(phi), points)

    point_sets = [
        Collocation(block.encoding.features(points), partial(g, knowledge.pricer(points), points))
        for points in block.points(knowledge.maturities, knowledge.moneyness)
    ]
    return knowledge_term(point_sets, weight=1.0)
