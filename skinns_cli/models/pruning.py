"""A ReLU network without the units that no input switches on.

Such a unit adds nothing to an output and gets no gradient, so tuning the rest gives the same fit.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import torch
from torch import Tensor

from skinns_cli.estimation.network import Network, State

# How near to switching on a unit may come and still be kept, for inputs between the probes and
# for the little that tuning moves it.
_MARGIN = 0.02


class Pruning:
    def __init__(self, state: Mapping[str, Tensor], probes: Tensor) -> None:
        """`probes` [1, inputs, rows] cover all the inputs that the network will meet."""
        self._whole, self._kept = state, [torch.arange(probes.shape[1])]
        *hidden, (last, _) = Network([state]).layers
        for weight, bias in hidden:
            linear = torch.baddbmm(bias, weight, probes)
            self._kept.append((linear[0].amax(1) > -_MARGIN).nonzero()[:, 0])
            probes = linear.relu_()
        self._kept.append(torch.arange(last.shape[1]))

    def pruned(self, tuned: Mapping[str, Tensor] | None = None) -> State:
        """The kept units, with any `tuned` layers in place of the network's own."""
        whole = {**self._whole, **(tuned or {})}
        return {name: whole[name][place] for name, place in self._places()}

    def restored(self, pruned: Mapping[str, Tensor]) -> State:
        """These layers made whole again, with the network's own values for the other units."""
        places = dict(self._places())
        return {name: self._whole[name].index_put(places[name], pruned[name]) for name in pruned}

    def _places(self) -> Iterator[tuple[str, tuple[Tensor, ...]]]:
        for layer, (inputs, units) in enumerate(pairwise(self._kept)):
            yield f"weight_{layer}", (units[:, None], inputs)
            yield f"bias_{layer}", (units,)
