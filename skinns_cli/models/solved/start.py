"""The weights that a solved network starts from, which decide how its surface can bend.

The ridge keeps the weights near their start, so that is the network's prior. A density is the
second derivative in strike, and magnifies every bend of the smile. Random first weights would put
sharp bends near the money and none in the wings, and a fit to the wings would ripple at the money.
"""

from collections.abc import Sequence

import torch

from skinns_cli.estimation.network import State, balanced_state
from skinns_cli.models.solved.surface import DISTANCE_SCALE

# The first layer's units bend at even steps over this range of the squashed distance, and rise
# towards low strikes. Those that bend beyond the quotes give the smile its tilt.
_BENDS = (-2.5, 4.0)
_STEEPNESS = 0.85  # a bend then spans several cells, so the surface cannot weave between two
# Large last weights let the others move little, so that the network is nearly linear in them.
GAIN = 16.0


def starting_state(sizes: Sequence[int], seed: int) -> State:
    """For layers of these sizes, where the first input is the distance."""
    state, half = balanced_state(sizes, seed), sizes[1] // 2
    bends = torch.linspace(*_BENDS, half, dtype=torch.float64).repeat(2)
    state["weight_0"][: 2 * half, 0] = -_STEEPNESS / DISTANCE_SCALE
    state["bias_0"][: 2 * half, 0] = _STEEPNESS * bends
    state[f"weight_{len(sizes) - 2}"] *= GAIN
    return state
