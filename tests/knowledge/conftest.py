import numpy as np
import pytest
import torch

from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.pricing.contracts import Contracts


@pytest.fixture
def phi_of():
    """One window's phi in float64: the knowledge's start, with some values changed."""

    def build(knowledge, **changes):
        space = ParameterSpace(knowledge.parameters, dtype=torch.float64)
        return {
            name: torch.as_tensor(changes.get(name, start), dtype=torch.float64).expand_as(start)
            for name, start in space.split(space.start[None]).items()
        }

    return build


@pytest.fixture
def grid():
    """Contracts [3, 6, 16], each with its own rate, from a week to a year and K/S 0.03 to 3."""
    rng = np.random.default_rng(0)
    moneyness = rng.uniform(0.8, 1.2, (3, 6, 16))
    moneyness[..., :4] = [0.03, 0.55, 1.45, 3.0]
    maturity = np.geomspace(7 / 365, 1, 18).reshape(6, 3).T[..., None]
    fields = (moneyness, maturity, rng.uniform(0, 0.06, (3, 6, 16)), np.full((3, 1, 1), 0.02))
    return Contracts(*map(torch.tensor, fields))
