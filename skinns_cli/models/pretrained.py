"""SKINNs whose knowledge is a frozen, pre-trained network."""

from dataclasses import dataclass, replace
from typing import Self

from skinns_cli.estimation.objective import Draw, Squares, in_turn
from skinns_cli.knowledge.autoencoder import Autoencoder
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.surrogate import Surrogate
from skinns_cli.models.base import Context, Needs
from skinns_cli.models.guidance import Block, Grid, agree_with_knowledge
from skinns_cli.models.neural import Neural
from skinns_cli.models.settings import ModelSettings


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


def agree_with_autoencoder(block: Block, knowledge: Knowledge | None) -> Squares:
    """The distance from the decoded phi (equation 63), or from the reconstruction (62)."""
    assert isinstance(knowledge, Autoencoder)
    if not knowledge.whole:
        return agree_with_knowledge(block, knowledge)

    def draw(grid: Grid) -> Draw:
        calls, error = block.call_pricer(grid.points), block.error(grid)
        rebuild = block.transform(knowledge.reconstructor, grid.points)
        # Every price bears on every residual, so the whole mesh is one place.
        return block.features(grid.points), lambda f, _: error(f, rebuild(calls(f))).mT

    draws = [draw(grid) for grid in block.grids(knowledge.maturities, knowledge.moneyness)]
    return Squares(in_turn(draws), period=len(draws), stencil=draws[0][0].shape[2])
