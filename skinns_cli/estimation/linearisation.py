"""The objective's residuals and their derivatives in the weights and in phi, at one point.

A term's derivatives in f and in phi are forward differences. All the bumped values go through the
term in one call, along a leading axis, so a term is written once and needs no derivatives.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from skinns_cli.estimation.box import Box
from skinns_cli.estimation.jacobian import NetworkJacobian, outputs_and_jacobian
from skinns_cli.estimation.network import Network
from skinns_cli.estimation.objective import Squares

_OUTPUT_BUMP, _PHI_BUMP = 1e-9, 1e-7  # f is simple arithmetic; g has more rounding error

Windows = Tensor | slice
"""Some of a block's windows, as an index."""
ALL_WINDOWS = slice(None)


class _TermSlopes(NamedTuple):
    residuals: Tensor  # [windows, residuals], weighted so that their squares sum to the term
    outputs: Tensor  # [windows, kinds, a place's outputs, places]
    # [windows, size, residuals] in the coordinates of the box. A refused step never asks for it.
    phi: Callable[[], Tensor] | None

    def at(self, windows: Windows) -> "_TermSlopes":
        phi = self.phi
        return _TermSlopes(
            self.residuals[windows], self.outputs[windows], phi and (lambda: phi()[windows])
        )


@dataclass(frozen=True)
class Linearisation:
    """J is the Jacobian of the residuals in the weights. Terms that learn phi come last."""

    terms: Sequence[_TermSlopes]
    network: NetworkJacobian  # one row for each of the network's outputs at each point

    @cached_property
    def residuals(self) -> Tensor:
        """[windows, residuals], whose squares sum to the objective."""
        return torch.cat([term.residuals for term in self.terms], 1)

    @cached_property
    def phi_slopes(self) -> Tensor | None:
        """The derivatives in phi of the last residuals, [windows, size, those residuals]."""
        slopes = [term.phi() for term in self.terms if term.phi]
        return torch.cat(slopes, 2) if len(slopes) > 1 else next(iter(slopes), None)

    @cached_property
    def gram(self) -> Tensor:
        """J J', [windows, residuals, residuals]."""
        if self._diagonal is not None:
            return self.network.gram(self._diagonal)
        return self._chained(self._chained(self.network.gram()).mT)

    def times(self, weights: Tensor) -> Tensor:
        """J w, [windows, residuals]."""
        moved = self.network.times(weights)
        if self._diagonal is not None:
            return moved * self._diagonal
        return self._chained(moved[..., None])[..., 0]

    def transposed_times(self, residuals: Tensor) -> Tensor:
        """J' r, [windows, weights]."""
        if self._diagonal is not None:
            return self.network.transposed_times(residuals * self._diagonal)
        parts = residuals.split([term.residuals.shape[1] for term in self.terms], 1)
        pulled = [
            (term.outputs * part.view(*term.outputs.shape[:2], 1, -1)).sum(1).flatten(1)
            for term, part in zip(self.terms, parts, strict=True)
        ]
        return self.network.transposed_times(torch.cat(pulled, 1))

    @cached_property
    def _diagonal(self) -> Tensor | None:
        """The residuals' slopes in the outputs if each has one output, as in equation 13."""
        if any(term.outputs.shape[1:3] != (1, 1) for term in self.terms):
            return None
        return torch.cat([term.outputs.flatten(1) for term in self.terms], 1)

    def _chained(self, outputs: Tensor) -> Tensor:
        """Derivatives of the outputs [windows, outputs, columns], as those of the residuals."""
        parts = outputs.split([term.outputs.shape[2:].numel() for term in self.terms], 1)
        chained = [
            _contracted(term.outputs, part.unflatten(1, term.outputs.shape[2:]))
            for term, part in zip(self.terms, parts, strict=True)
        ]
        return torch.cat([part.flatten(1, 2) for part in chained], 1)


def _contracted(slopes: Tensor, outputs: Tensor) -> Tensor:
    """The sum over a place's outputs of slopes [w, kinds, o, places] times [w, o, places, c]."""
    if slopes.shape[2] > slopes.shape[3]:
        return torch.einsum("wkop,wopc->wkpc", slopes, outputs)
    # Many tiny matrix products, one for each place, would be far slower.
    first, *others = zip(slopes[..., None].unbind(2), outputs[:, None].unbind(2), strict=True)
    total = torch.mul(*first)
    for pair in others:
        total.addcmul_(*pair)
    return total


class Lineariser:
    """Takes one draw of each term, and linearises the residuals wherever it is asked to."""

    def __init__(
        self, network: Network, terms: Sequence[Squares], box: Box, learns_phi: bool
    ) -> None:
        self._network = network
        outputs = network.layers[-1][0].shape[1]
        ordered = sorted(terms, key=lambda term: term.uses_phi)
        self._terms = [_BumpedTerm(term, outputs, box, learns_phi) for term in ordered]
        # Each output at each point is one row of the network's Jacobian.
        inputs = [term.inputs for term in self._terms]
        self._sizes = [outputs * points.shape[2] for points in inputs]
        self._inputs = torch.cat([points.repeat(1, 1, outputs) for points in inputs], 2)
        identity = torch.eye(outputs).to(self._inputs).expand(network.windows, -1, -1)
        self._seeds = torch.cat([identity.repeat_interleave(x.shape[2], 2) for x in inputs], 2)

    def __call__(
        self, weights: Tensor, position: Tensor, windows: Windows = ALL_WINDOWS
    ) -> Linearisation:
        """Of these `windows`, at their `weights` and at phi's `position` in its box."""
        inputs, seeds = self._inputs[windows], self._seeds[windows]
        outputs, jacobian = outputs_and_jacobian(self._network, weights, inputs, seeds)
        # A term knows only the whole block. It is cheap beside the networks' derivatives.
        outputs, position = self._in_block(outputs, windows), self._in_block(position, windows)
        pieces = zip(self._terms, outputs.split(self._sizes, 1), strict=True)
        return Linearisation([t.slopes(f, position).at(windows) for t, f in pieces], jacobian)

    def _in_block(self, rows: Tensor, windows: Windows) -> Tensor:
        """The windows that are left out repeat the first one's row."""
        if isinstance(windows, slice):
            return rows
        return rows[:1].expand(self._network.windows, -1).index_copy(0, windows, rows)


class _BumpedTerm:
    """A term with its candidates: the first bumps nothing, the next ones f, and the last phi."""

    def __init__(self, term: Squares, outputs: int, box: Box, learns_phi: bool) -> None:
        self._term, self._box = term, box
        self._learns_phi = learns_phi and term.uses_phi
        self.inputs, self._residuals = term.draw()
        self._root = torch.as_tensor(term.weight, dtype=torch.float64).sqrt().to(self.inputs)
        self._own = outputs * term.stencil
        size = len(box.lower) if self._learns_phi and term.phi_slopes is None else 0
        sizes = self.inputs.new_tensor([_OUTPUT_BUMP] * self._own + [_PHI_BUMP] * size)
        bumps, self._sizes = pad(sizes.diag(), (0, 0, 1, 0)), sizes.view(-1, 1, 1, 1)
        rows = self.inputs.shape[2]
        of_f = bumps[:, : self._own].repeat_interleave(rows // term.stencil, 1)
        self._f_bumps = of_f.view(-1, 1, outputs, rows)
        self._phi_bumps = bumps[:, None, self._own :] if size else bumps.new_zeros(1, 1, 1)

    def slopes(self, outputs: Tensor, position: Tensor) -> _TermSlopes:
        box, phi = self._box, {}
        if self._term.uses_phi:
            natural = box.natural(position + self._phi_bumps)
            phi = box.space.split(natural)
        f = outputs.view(-1, *self._f_bumps.shape[2:]) + self._f_bumps
        values = self._residuals(f, phi)
        scale = self._root.view(-1, 1, 1) * values.shape[2:].numel() ** -0.5
        slopes = ((values[1:] - values[0]) * (scale / self._sizes)).nan_to_num_(0, 0, 0)

        def of_phi() -> Tensor:
            if self._term.phi_slopes is None:
                return slopes[self._own :].flatten(2).transpose(0, 1)
            stretch = (box.natural(position + _PHI_BUMP) - natural[0])[..., None] / _PHI_BUMP
            return self._term.phi_slopes(box.space.split(natural[0])).mul_(stretch * scale)

        of_f = slopes[: self._own].permute(1, 2, 0, 3)
        return _TermSlopes(
            (values[0] * scale).flatten(1), of_f, of_phi if self._learns_phi else None
        )
