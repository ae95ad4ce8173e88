"""A Filon rule for Fourier integrals: few samples of a smooth function, any oscillation.

The integrand is sampled at x = knee sinh(t) for evenly spaced t, so that a few dozen nodes span
many orders of magnitude, and is interpolated in t by windowed sinc functions. The transform of
each of those is tabulated once, on a mesh of distances z that is even in asinh(z). Then

    Re ∫₀^∞ f(x) exp(-i x z) dx

is linear in the samples, and costs the same however fast the exponential turns.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from skinns_cli.estimation.threads import one_thread
from skinns_cli.pricing.interpolation import STENCIL, lagrange_polynomials

_WINDOW = 5.0  # deviation of the Gaussian that tapers each sinc, in nodes
_MARGIN = 36  # nodes beyond which that taper leaves nothing
_REFINEMENT = 4  # integration points to a node
_SHIFT = 2.0  # of the integration path below the real axis, in nodes
_FARTHEST = 200.0  # the largest tabulated distance


@dataclass(frozen=True)
class Rule:
    """The resolution of a quadrature."""

    nodes: int
    knee: float  # nodes are evenly spaced below this frequency, and geometric above
    highest: float  # the last frequency
    mesh_knee: float
    mesh_step: float


class Quadrature(NamedTuple):
    """A rule's tables, on one device."""

    rule: Rule
    frequency: Tensor  # [nodes]
    weights: Tensor  # [mesh, 2 nodes], for real and imaginary parts in turn
    polynomials: Tensor  # [stencil, stencil]: powers of the offset, to Lagrange's weights

    def locate(self, distance: Tensor) -> tuple[Tensor, Tensor]:
        """Mesh indices and interpolation weights, each [stencil, ...]."""
        position = self._position(distance)
        cell = position.detach().nan_to_num().floor()
        offset = position - cell
        powers = [torch.ones_like(offset), offset]
        while len(powers) < STENCIL:
            powers.append(powers[-1] * offset)
        first = cell.long() + (len(self.weights) // 2 - STENCIL // 2 + 1)
        indices = torch.stack([first + step for step in range(STENCIL)])
        return indices, torch.tensordot(self.polynomials, torch.stack(powers), dims=([0], [0]))

    def _position(self, distance: Tensor) -> Tensor:
        reduced = distance.clamp(-_FARTHEST, _FARTHEST) / self.rule.mesh_knee
        # asinh, written out because torch does not vectorise it. The slope at zero survives.
        sign = torch.ones_like(reduced).copysign(reduced.detach())
        size = reduced * sign
        return sign * (size + (size * size + 1).sqrt()).log() / self.rule.mesh_step

    def weights_at(self, indices: Tensor, shares: Tensor) -> Tensor:
        """The rule's weights [..., 2 nodes] at located distances."""
        rows, flat_shares = (x.reshape(STENCIL, -1).T for x in (indices, shares))
        weights = embedding_bag(rows, self.weights, per_sample_weights=flat_shares, mode="sum")
        return weights.view(*indices.shape[1:], -1)


@cache
def quadrature(rule: Rule, device: torch.device, dtype: torch.dtype) -> Quadrature:
    tables = (*_tabulate(rule), lagrange_polynomials())
    with torch.inference_mode(False):  # the tables outlive the caller's mode
        return Quadrature(rule, *(torch.tensor(t, device=device, dtype=dtype) for t in tables))


@cache
@one_thread()  # so that the last digits do not depend on who asked first
def _tabulate(rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    step = math.asinh(rule.highest / rule.knee) / rule.nodes
    nodes = np.arange(rule.nodes) + 0.5
    reach = math.ceil(math.asinh(_FARTHEST / rule.mesh_knee) / rule.mesh_step) + STENCIL
    distance = rule.mesh_knee * np.sinh(rule.mesh_step * np.arange(reach + 1))
    # Below the real axis the exponential decays before it oscillates too fast to integrate.
    path = np.arange(-_MARGIN, rule.nodes + _MARGIN, 1 / _REFINEMENT) - 1j * _SHIFT
    gap = path[:, None] - nodes
    basis = np.where(abs(gap.real) <= _MARGIN, np.sinc(gap) * _taper(gap), 0)
    exponent = -1j * np.outer(distance, rule.knee * np.sinh(step * path))
    # Subnormal numbers would slow the product a hundredfold.
    kernel = np.exp(exponent, where=exponent.real > -60, out=np.zeros_like(exponent))
    transform = kernel @ basis * (rule.knee * np.cosh(step * nodes) * step / _REFINEMENT)
    transform[abs(transform) < 1e-15] = 0
    both_signs = np.concatenate([transform[:0:-1], transform.conj()])
    return rule.knee * np.sinh(step * nodes), both_signs.view(np.float64)


def _taper(gap: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (gap / _WINDOW) ** 2)
