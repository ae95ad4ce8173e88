"""A large book, which is read from a table, against plain differences of the model's prices."""

import pytest
import torch

from skinns_cli.models.base import Context, Fit
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.valuation.greeks import Valuation

ROWS, CHECKED = 30_000, slice(None, None, 100)


def network(**more):
    random = {"generator": torch.Generator().manual_seed(0), "dtype": torch.float64}
    state = {"level": torch.full((1, 1, 1), 0.2, dtype=torch.float64)} | more
    for layer, (shape, size) in enumerate([((8, 2), 1), ((8, 8), 0.3), ((1, 8), 0.002)]):
        state[f"weight_{layer}"] = size * torch.randn(shape, **random)
        state[f"bias_{layer}"] = size * torch.randn(shape[0], 1, **random)
    return state


def numbers(values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.mark.parametrize(
    ("name", "side", "tensors"),
    [
        ("HSV", "put", {"phi": numbers([0.04, 0.05, 2.0, 0.6, -0.7])}),
        ("NN", "call", network()),
        ("NN", "put", network(clock=numbers([[[0.05, 0.06, 2.0], [0.04, 0.07, 2.2]]]))),
    ],
)
def test_the_greeks_of_a_large_book_are_differences_of_its_prices(name, side, tensors):
    draws = torch.rand(4, ROWS, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    maturity = 0.07 + draws[1]
    book = Contracts((maturity.sqrt() * (draws[0] - 0.5)).exp(), maturity, *draws[2:] / 20)
    model, fit, context = REGISTRY[name].configured(ModelSettings()), Fit(tensors), Context(side)
    price, delta, gamma, theta = Valuation(model, fit, context).fitted_side(book, ())[:, CHECKED]
    some, step = book.at(CHECKED), 1e-3

    def exact(spot=1.0, longer=1.0):
        moved = Contracts(some.moneyness / spot, some.maturity * longer, *some[2:])
        return spot * model.predict(fit, moved, context).price

    up, level, down = exact(1 + step), exact(), exact(1 - step)
    decay = (exact(longer=1 - step) - exact(longer=1 + step)) / (2 * step * some.maturity)
    torch.testing.assert_close(price, level, atol=2e-7, rtol=0)
    torch.testing.assert_close(delta, (up - down) / (2 * step), atol=1e-4, rtol=0)
    torch.testing.assert_close(gamma, (up - 2 * level + down) / step**2, atol=5e-3, rtol=2e-3)
    torch.testing.assert_close(theta, decay, atol=5e-5, rtol=0)
