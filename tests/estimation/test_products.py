"""NumPy's products against torch's, whichever of them this processor would choose."""

import pytest
import torch

from skinns_cli.estimation import products
from skinns_cli.estimation.products import product


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("networks", "outputs", "rows"), [(3, 32, 800), (1, 64, 2000), (3, 45, 900)]
)
def test_values_and_two_derivatives_are_torchs(networks, outputs, rows, dtype, monkeypatch):
    generator = torch.Generator().manual_seed(0)
    weight, bias, inputs = (
        torch.randn(shape, generator=generator, dtype=dtype) / 4
        for shape in ((networks, outputs, 32), (networks, outputs, 1), (3, 32, rows))
    )

    def derivatives(layer):
        x = inputs.clone().requires_grad_()
        values = layer(x)
        (slopes,) = torch.autograd.grad(values.sin().sum(), x, create_graph=True)
        return values, slopes, torch.autograd.grad(slopes.sum(), x)[0]

    exact = derivatives(lambda x: weight @ x + bias)
    monkeypatch.setattr(products, "_NUMPY_IS_FASTER", True)
    monkeypatch.delattr(torch, "baddbmm")
    found = derivatives(lambda x: product(weight, x, bias))
    torch.testing.assert_close(found, exact, atol=1e-4, rtol=0)
    out = torch.empty_like(exact[0])
    assert product(weight, inputs, bias, out) is out
    torch.testing.assert_close(out, exact[0])
