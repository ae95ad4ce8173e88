"""SKINNs whose knowledge is a frozen, pre-trained network."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from skinns_cli.estimation.objective import Loss, Term, in_turn, mean_square
from skinns_cli.knowledge.autoencoder import Autoencoder
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.surrogate import Surrogate
from skinns_cli.models.base import Context, Model, Needs
from skinns_cli.models.guidance import Block, agree_with_knowledge
from skinns_cli.models.neural import Neural
from skinns_cli.models.settings import ModelSettings
from skinns_cli.pricing.contracts import Contracts


@dataclass(frozen=True, kw_only=True)
class WithSurrogate(Neural):
    knowledge: Surrogate | Autoencoder

    @property
    def needs(self) -> Needs:
        return replace(super().needs, surrogates=(self.knowledge.name,))

    def theory(self, context: Context) -> Knowledge:
        return replace(self.knowledge, weights=context.weights[self.knowledge.name])


@dataclass(frozen=True, kw_only=True)
class WithAutoencoder(WithSurrogate):
    knowledge: Autoencoder

    @property
    def needs(self) -> Needs:
        needs = super().needs
        return replace(needs, settings=(*needs.settings, "surrogates.autoencoder_form"))

    def configured(self, settings: ModelSettings) -> Self:
        knowledge = replace(self.knowledge, whole=settings.surrogates.autoencoder_form == "whole")
        return replace(super().configured(settings), knowledge=knowledge)


def agree_with_autoencoder(block: Block, knowledge: Knowledge | None) -> Term:
    """The distance from the decoded phi (equation 63), or from the reconstruction (62)."""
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
    return Term(in_turn(draws), period=len(draws))


def surrogate_skinn(knowledge: Surrogate, title: str) -> Model:
    return WithSurrogate(
        name=f"SKINN+{knowledge.name}",
        summary=f"network informed by a surrogate of {title}",
        family="skinn",
        guidance=agree_with_knowledge,
        knowledge=knowledge,
        cost=5,
    )


def autoencoder_skinn(knowledge: Autoencoder, title: str) -> Model:
    return WithAutoencoder(
        name=f"SKINN+{knowledge.name}",
        summary=f"network informed by an autoencoder of {title} surfaces",
        family="skinn",
        guidance=agree_with_autoencoder,
        knowledge=knowledge,
        cost=2,
    )
