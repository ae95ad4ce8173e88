"""SKINNs whose knowledge is a frozen, pre-trained network."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from skinns_cli.estimation.objective import Loss, Term, cycling_term, mean_square
from skinns_cli.knowledge.autoencoder import Autoencoder
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.surrogate import Surrogate
from skinns_cli.models.base import Model
from skinns_cli.models.guidance import Block, agree_with_knowledge
from skinns_cli.models.neural import Neural
from skinns_cli.pricing.contracts import Contracts


@dataclass(frozen=True, kw_only=True)
class WithSurrogate(Neural):
    knowledge: Surrogate

    def theory(self) -> Knowledge:
        return replace(self.knowledge, weights=self.weights[self.knowledge.name])


@dataclass(frozen=True, kw_only=True)
class WithAutoencoder(Neural):
    knowledge: Autoencoder

    def theory(self) -> Knowledge:
        return replace(self.knowledge, weights=self.weights[self.knowledge.name], whole=self.whole)

    @property
    def whole(self) -> bool:
        return self.settings.surrogates.autoencoder_form == "whole"

    @property
    def parameter_count(self) -> int:
        return 0 if self.whole else self.knowledge.size

    def identity(self) -> object:
        return super().identity(), self.whole


def agree_with_autoencoder(block: Block, knowledge: Knowledge | None) -> Term:
    """Equation 63 is ordinary knowledge. Under 62 the network's surface must survive encoding."""
    assert isinstance(knowledge, Autoencoder)
    if not knowledge.whole:
        return agree_with_knowledge(block, knowledge)

    def distance(rebuild: Callable[[Tensor], Tensor], points: Contracts) -> Loss:
        return lambda f, _: mean_square(
            f - block.target(rebuild(block.call_prices(f, points)), points)
        )

    draws = [
        (block.encoding.features(points), distance(knowledge.reconstructor(points), points))
        for points in block.points(knowledge.maturities, knowledge.moneyness)
    ]
    return cycling_term(draws, weight=1.0)


def surrogate_skinn(knowledge: Surrogate, title: str) -> Model:
    return WithSurrogate(
        name=f"SKINN+{knowledge.name}",
        summary=f"network informed by a surrogate of {title}",
        family="skinn",
        guidance=agree_with_knowledge,
        knowledge=knowledge,
        surrogates=(knowledge.name,),
        cost=5,
    )


def autoencoder_skinn(knowledge: Autoencoder, title: str) -> Model:
    return WithAutoencoder(
        name=f"SKINN+{knowledge.name}",
        summary=f"network informed by an autoencoder of {title} surfaces",
        family="skinn",
        guidance=agree_with_autoencoder,
        knowledge=knowledge,
        surrogates=(knowledge.name,),
        cost=2,
    )
