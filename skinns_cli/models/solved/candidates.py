"""A theory's prices for several candidates for phi at once, from which its slopes follow."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from skinns_cli.estimation.parameters import Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.pricing.contracts import Contracts

LONGEST_BUMPED_PHI = 64  # beyond this length, a backward pass is cheaper than bumping each entry


def candidate_pricer(knowledge: Knowledge, points: Contracts) -> Callable[[Phi], Tensor]:
    """g at these points, for phi with a leading axis of candidates."""
    pricer = for_candidates(partial(in_plain_mode, knowledge.pricer), points)

    def price(phi: Phi) -> Tensor:
        count = max((len(value) for value in phi.values()), default=1)
        prices = pricer(count)({name: value.flatten(0, 1) for name, value in phi.items()})
        return prices.unflatten(0, (count, -1))

    return price


def in_plain_mode(
    build: Callable[[Contracts], Callable[[Phi], Tensor]], points: Contracts
) -> Callable[[Phi], Tensor]:
    """`build(points)` outside inference mode, as knowledge may use autograd or cache tensors."""
    with torch.inference_mode(False), torch.no_grad():
        # A field that all windows share stays shared, which a pricer may exploit.
        shared = (field[:1] if field.stride(0) == 0 else field for field in points)
        function = build(
            Contracts(*(a.clone().expand_as(b) for a, b in zip(shared, points, strict=True)))
        )

    def call(phi: Phi) -> Tensor:
        with torch.inference_mode(False), torch.no_grad():
            return function({name: value.clone() for name, value in phi.items()})

    return call


def for_candidates(build: Callable[[Contracts], Any], points: Contracts) -> Callable[[int], Any]:
    """`build` for a given number of copies of the points, laid along the windows' axis."""

    @cache
    def built(count: int) -> Any:
        return build(Contracts(*(f.expand(count, *f.shape).flatten(0, 1) for f in points)))

    return built
