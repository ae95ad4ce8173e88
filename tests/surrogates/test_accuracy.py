"""The targets, at a fraction of the default training, through the interface that SKINNs use."""

from dataclasses import replace

import pytest
import torch

from skinns_cli.knowledge.surrogate import HESTON_BOX, HESTON_SURROGATE, NON_AFFINE_SURROGATE
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.heston import heston_call
from skinns_cli.surrogates.cache import load_surrogate, train_surrogate
from skinns_cli.surrogates.settings import SurrogateSettings

SETTINGS = SurrogateSettings(heston_labels=1_500_000, non_affine_labels=1_500_000, steps=16_000)


@pytest.mark.slow
@pytest.mark.parametrize(("declared", "target"), [(HESTON_SURROGATE, 2), (NON_AFFINE_SURROGATE, 3)])
def test_a_surrogate_is_within_its_basis_points_of_heston(declared, target):
    assert train_surrogate(declared.name, SETTINGS)["rmse_bp"] < target
    surrogate = replace(declared, weights=load_surrogate(declared.name, SETTINGS))
    generator = torch.Generator().manual_seed(0)

    def uniform(lower, upper, *shape):
        return lower + (upper - lower) * torch.rand(300, *shape, generator=generator).double()

    phi = {p.name: uniform(p.lower, p.upper, 1, 1) for p in HESTON_BOX}
    for lowest, highest in [(0.03, 3), (0.8, 1.2)]:
        contracts = Contracts(
            uniform(lowest, highest, 4, 8),
            uniform(7 / 365, 1, 4, 1),
            uniform(0, 0.07, 4, 1),
            uniform(0, 0.04, 4, 1),
        )
        price = surrogate.price(
            contracts, phi | {"gamma": torch.tensor(0.5)} if target == 3 else phi
        )
        assert (price - heston_call(*contracts, **phi)).square().mean().sqrt() < target / 1e4
