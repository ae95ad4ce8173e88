"""A plainly written training step for each network model of the paper."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from benchmarks import plain

_YIELD = 0.02


def plain_steps(x: Tensor, y: Tensor) -> dict[str, tuple[plain.Step, int]]:
    """Each model's step on these quotes, and how many of them a fit takes."""

    def skinn(g: Callable[[Tensor, Tensor], Tensor], start: list[float]) -> plain.Step:
        phi = torch.tensor(start, requires_grad=True)
        return plain.skinn_step(plain.PriceNetwork(), x, y, lambda points: g(points, phi), phi)

    def with_phi(points: Tensor, phi: Tensor) -> Tensor:
        return torch.cat([points, phi.expand(len(points), -1)], dim=1)

    def surrogate(size: int) -> plain.Step:
        frozen = plain.mlp([3 + size, *[64] * 6, 1]).requires_grad_(False)
        return skinn(lambda points, phi: frozen(with_phi(points, phi))[:, 0], [0.1] * size)

    def transfer(frozen_layers: int) -> plain.Step:
        network, inputs = plain.mlp([8, *[64] * 6, 1]), with_phi(x, torch.full((5,), 0.1))
        network[: 2 * frozen_layers].requires_grad_(False)
        learned = network[2 * frozen_layers :].parameters()
        return plain.adam_step(lambda: (network(inputs)[:, 0] - y).square().mean(), learned)

    def probabilities(points: Tensor, logits: Tensor) -> Tensor:
        tenor = (points[:, 1] * 10).long().clamp(max=9)
        payoff = (torch.linspace(0.5, 1.5, 200) - points[:, :1]).relu()
        return (payoff * logits.view(10, 200).softmax(1)[tenor]).sum(1)

    heston = [0.04, 0.04, 2.0, 0.5, -0.7]
    network = plain.PriceNetwork()
    alone = plain.adam_step(lambda: (network(x) - y).square().mean(), network.parameters())
    bsm = skinn(lambda points, phi: plain.black_scholes(points, _YIELD, phi), [0.2])
    steps = {
        # Where a model adds little to another's step, it is counted at the cheaper one's.
        **dict.fromkeys(["NN", "NN+Bnd", "SKINN+AE-BSM", "SKINN+AE-MIX"], alone),
        **dict.fromkeys(["SKINN+BSM", "SKINN+ABSM", "SKINN+SABR"], bsm),
        **dict.fromkeys(["NN+Shape", "PINN+BSM"], _derivative_step(x, y)),
        "SKINN+HSV": skinn(lambda p, phi: plain.heston_cos(p, _YIELD, phi), heston),
        "SKINN+HSVJ": skinn(
            lambda p, phi: plain.heston_cos(p, _YIELD, phi), [*heston, 0.5, 0.3, 20.0, 10.0]
        ),
        "SKINN+DSNN-HSV": surrogate(5),
        "SKINN+DSNN-NASV": surrogate(6),
        "SKINN+MOPA": skinn(probabilities, [0.0] * 2000),
    }
    partly_frozen = transfer(4)
    return {name: (step, 500) for name, step in steps.items()} | {
        "TLNN+HSV1": (transfer(0), 6),
        "TLNN+HSV2": (partly_frozen, 6),
        "TLNN+HSV3": (partly_frozen, 100),
        "TLNN+HSV4": (partly_frozen, 500),
    }


def _derivative_step(x: Tensor, y: Tensor) -> plain.Step:
    network, points = plain.PriceNetwork(nn.SiLU), plain.collocation_points(x).requires_grad_()

    def loss() -> Tensor:
        (first,) = torch.autograd.grad(network(points).sum(), points, create_graph=True)
        (second,) = torch.autograd.grad(first[:, 0].sum(), points, create_graph=True)
        violations = torch.stack([first[:, 0], -second[:, 0], -first[:, 1]]).relu()
        return (network(x) - y).square().mean() + violations.square().mean()

    return plain.adam_step(loss, network.parameters())
