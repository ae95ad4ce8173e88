"""The plain loop: what a researcher writes. One window, `nn.Sequential`, Adam, full batch."""

import math
import time
from collections.abc import Callable, Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn

Step = Callable[[], None]


def mlp(sizes: list[int], activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [m for a, b in pairwise(sizes) for m in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


class PriceNetwork(nn.Module):
    """Columns of moneyness, maturity and rate to a price, under the study's fixed scaling."""

    def __init__(self, activation: type[nn.Module] = nn.ReLU) -> None:
        super().__init__()
        self.layers = mlp([3, 32, 32, 32, 1], activation)

    def forward(self, x: Tensor) -> Tensor:
        scaled = (x - torch.tensor([1, 0.25, 0.03])) / torch.tensor([0.1, 0.25, 0.1])
        return 0.1 * self.layers(scaled)[:, 0]


def adam_step(loss: Callable[[], Tensor], parameters: Iterable) -> Step:
    optimiser = torch.optim.Adam(parameters, lr=1e-3)

    def step() -> None:
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()

    return step


def black_scholes(x: Tensor, dividend_yield: float, volatility: Tensor) -> Tensor:
    moneyness, maturity, rate = x.T
    spread = volatility * maturity.sqrt()
    d1 = ((rate - dividend_yield) * maturity - moneyness.log()) / spread + spread / 2
    asset = torch.exp(-dividend_yield * maturity) * torch.special.ndtr(d1)
    return asset - moneyness * torch.exp(-rate * maturity) * torch.special.ndtr(d1 - spread)


def heston_cos(x: Tensor, dividend_yield: float, phi: Tensor, terms: int = 128) -> Tensor:
    """Each row by its own COS sum, as a put and then by parity. Four more of phi add Kou jumps."""
    moneyness, maturity, rate = x.T[..., None]
    v0, theta, kappa, sigma, rho = phi[:5]
    centre = (rate - dividend_yield) * maturity - moneyness.log()
    half_width = centre.abs() + 10 * (torch.maximum(v0, theta).detach() * maturity).sqrt()
    u = torch.arange(terms) * math.pi / (2 * half_width)
    beta = kappa - 1j * rho * sigma * u
    d = torch.sqrt(beta**2 + sigma**2 * (u**2 + 1j * u))
    g, decay = (beta - d) / (beta + d), torch.exp(-d * maturity)
    exponent = v0 / sigma**2 * (beta - d) * (1 - decay) / (1 - g * decay)
    level = (beta - d) * maturity - 2 * torch.log((1 - g * decay) / (1 - g))
    exponent = exponent + kappa * theta / sigma**2 * level
    if len(phi) > 5:
        intensity, p, up, down = phi[5:]
        jumps = p * up / (up - 1j * u) + (1 - p) * down / (down + 1j * u) - 1
        drift = p * up / (up - 1) + (1 - p) * down / (down + 1) - 1
        exponent = exponent + intensity * maturity * (jumps - 1j * u * drift)
    angle = u * half_width
    chi = (angle.cos() - torch.exp(-half_width) + u * angle.sin()) / (1 + u**2)
    psi = half_width * torch.sinc(angle / math.pi)
    series = torch.exp(exponent + 1j * u * (centre + half_width)).real * (psi - chi) / half_width
    strike_now = (moneyness * torch.exp(-rate * maturity))[:, 0]
    put = strike_now * (series.sum(1) - series[:, 0] / 2)
    return put + torch.exp(-dividend_yield * maturity[:, 0]) - strike_now


def collocation_points(x: Tensor) -> Tensor:
    """As many as there are quotes, uniform over their range."""
    low, high = x.aminmax(dim=0)
    return low + (high - low) * torch.rand(x.shape)


def skinn_step(
    network: PriceNetwork, x: Tensor, y: Tensor, g: Callable[[Tensor], Tensor], phi: Tensor
) -> Step:
    """`phi` gets the same faster rate that it has in skinns."""
    points = collocation_points(x)

    def loss() -> Tensor:
        return (network(x) - y).square().mean() + (network(points) - g(points)).square().mean()

    return adam_step(loss, [{"params": network.parameters()}, {"params": [phi], "lr": 0.03}])


def seconds_a_step(step: Step, steps: int) -> float:
    step()  # the first one allocates
    started = time.perf_counter()
    for _ in range(steps):
        step()
    return (time.perf_counter() - started) / steps
