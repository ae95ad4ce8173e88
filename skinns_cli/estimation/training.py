"""The one training loop: Adam on the networks' weights and on phi together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from skinns_cli.estimation.adam import Adam
from skinns_cli.estimation.network import Network
from skinns_cli.estimation.objective import Term, backpropagate, common_period
from skinns_cli.estimation.parameters import Parameter, ParameterSpace
from skinns_cli.estimation.settings import TrainingSettings

# Phi's first gradients, against an untrained network, are far larger than its later ones. With
# Adam's usual beta2 they would hold it still for the rest of a short run.
_PHI_BETA2 = 0.95
_PHI_EPSILON = 1e-12
_PHI_FINAL_RATE_SHARE = 0.05
_DIVERGED_GROWTH = 100


@dataclass(frozen=True)
class Trained:
    phi: Tensor  # [windows, size] in natural units, on the CPU
    failures: list[str]  # why each window diverged, or ""


def train(
    network: Network,
    terms: Sequence[Term],
    settings: TrainingSettings,
    parameters: Sequence[Parameter] = (),
    *,
    phi_start: Tensor | None = None,
    project: Callable[[Tensor], Tensor] | None = None,
) -> Trained:
    """Train `network` in place. Windows are independent, so a NaN in one spares the others.

    `phi_start` [windows, size] replaces the declared starts. `project` maps the unconstrained
    phi back onto a feasible set after each step.
    """
    device = network.values.device
    space = ParameterSpace(parameters, device)
    start = space.start.expand(network.windows, -1) if phi_start is None else phi_start
    raw = space.raw(start.to(network.values)).contiguous()
    phi_rate = settings.phi_learning_rate if parameters else 0.0
    learns_phi = phi_rate > 0
    steps, averaged = settings.steps, settings.averaged_share
    adam = Adam(network.values, steps, settings.learning_rate, settings.final_rate_share, averaged)
    phi_adam = Adam(
        raw,
        steps,
        phi_rate,
        _PHI_FINAL_RATE_SHARE,
        averaged,
        _PHI_BETA2,
        _PHI_EPSILON,
        one_scale_a_row=project is not None,
    )
    objective = raw.new_zeros(network.windows)

    def step() -> None:
        leaf = raw.detach().requires_grad_(learns_phi)
        phi = space.split(space.natural(leaf))
        objective.copy_(backpropagate(terms, network, phi))
        adam.step(network.gradient)
        if leaf.grad is not None:
            phi_adam.step(leaf.grad)
            if project is not None:
                raw.copy_(project(raw))

    step()
    first = objective.clone()
    if device.type == "cuda":
        _replay(step, steps - 1, common_period(terms))
    else:
        for _ in range(steps - 1):
            step()
    network.values.copy_(adam.average)
    if learns_phi:
        raw = phi_adam.average if project is None else project(phi_adam.average)
    natural = space.natural(raw).cpu()
    return Trained(natural, _divergences(first.cpu(), objective.cpu(), natural))


def _replay(step: Callable[[], None], count: int, period: int) -> None:
    """Run `count` steps by replaying a CUDA graph, as launching kernels takes most time."""
    replays, single = divmod(count - period, period)
    if replays < 2:
        replays, single = 0, count - period
    # Capturing needs each path to have run once already, on a side stream.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(period + single):
            step()
    torch.cuda.current_stream().wait_stream(side)
    if replays:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(period):
                step()
        for _ in range(replays):
            graph.replay()


def _divergences(first: Tensor, last: Tensor, phi: Tensor) -> list[str]:
    # A NaN loss fails the comparison too.
    sound = (last <= first + _DIVERGED_GROWTH * first.abs() + 1e-6) & phi.isfinite().all(dim=1)
    return [
        "" if ok else f"training diverged: the loss went from {start:.3g} to {end:.3g}"
        for ok, start, end in zip(sound.tolist(), first.tolist(), last.tolist(), strict=True)
    ]
