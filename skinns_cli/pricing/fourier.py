"""Call prices from a characteristic function, by Lewis's integral.

With k = ln(K/F), and psi the characteristic function of ln(S_T/F) at u - i/2,

    C = C_reference + exp(k/2 - qT)/pi Re ∫₀^∞ exp(-iuk) (psi_reference - psi)/(u² + 1/4) du.

The reference is Black-Scholes. It removes the poles, which leaves a smooth integrand.
Frequencies are scaled by the root of maturity, so that one rule serves every maturity.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from skinns_cli.estimation.parameters import Phi
from skinns_cli.pricing import complex_math
from skinns_cli.pricing.black_scholes import black_scholes_call
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.quadrature import Quadrature, Rule, quadrature

LogCharacteristic = Callable[[Tensor, Tensor, Phi], Tensor]
"""ln E[exp(iu ln(S_T/F))] of complex frequencies u, maturities and parameters, elementwise."""

PRECISE = Rule(nodes=256, knee=0.3, highest=1e5, mesh_knee=0.002, mesh_step=0.025)
FINE = Rule(nodes=96, knee=0.5, highest=5e3, mesh_knee=0.01, mesh_step=0.05)
CHAIN = Rule(nodes=32, knee=1.5, highest=500.0, mesh_knee=0.04, mesh_step=0.08)
TRAINING = Rule(nodes=32, knee=1.5, highest=500.0, mesh_knee=0.01, mesh_step=0.05)

_TRAINING_REFERENCE = 0.25  # a volatility
_CHAIN_TOLERANCE = 2e-7
_SAMPLES_AT_ONCE = 1 << 14
_POINTS_AT_ONCE = 1 << 14
_GROUPS_KEPT = 16  # beyond these, the backward pass recomputes samples instead of storing them


def fourier_call(
    log_characteristic: LogCharacteristic, contracts: Contracts, phi: Phi, rule: Rule = PRECISE
) -> Tensor:
    """Price over spot, differentiable in every input. All inputs broadcast together.

    The characteristic function is evaluated once for each row, which is a maturity with its
    parameters. Rows and points go in groups, so memory does not grow with the rule.
    """
    maturity, *values = torch.broadcast_tensors(contracts.maturity, *phi.values())
    if all(value.numel() == 1 for value in phi.values()) and not maturity.requires_grad:
        maturity, row = maturity.unique(return_inverse=True)
        values = [value.reshape(1).expand(len(maturity)) for value in phi.values()]
    else:
        row = torch.arange(maturity.numel(), device=maturity.device).view(maturity.shape)
    row, *fields = torch.broadcast_tensors(row, *contracts)
    if row.numel() == 0:
        return fields[0].clone()
    shape, row = row.shape, row.flatten()
    rows = torch.stack([column.flatten() for column in (maturity, *values)])
    points = torch.stack(fields).view(len(fields), -1)
    price_group = partial(_price_group, log_characteristic, list(phi), rule)
    rows_at_once = _SAMPLES_AT_ONCE // rule.nodes
    if maturity.numel() <= rows_at_once:
        return price_group(rows, row, points).view(shape)
    group = row // rows_at_once
    order, sizes = group.argsort(stable=True), group.bincount().tolist()
    if len(sizes) > _GROUPS_KEPT and rows.requires_grad:
        price_group = partial(checkpoint, price_group, use_reentrant=False)
    groups = zip(
        rows.split(rows_at_once, dim=1),
        (row[order] % rows_at_once).split(sizes),
        points.gather(1, order.expand_as(points)).split(sizes, dim=1),
        strict=True,
    )
    prices = torch.cat([price_group(*arguments) for arguments in groups])
    return torch.empty_like(prices).index_copy(0, order, prices).view(shape)


def fourier_chain(log_characteristic: LogCharacteristic, contracts: Contracts, phi: Phi) -> Tensor:
    """Prices of a flat chain under one set of parameters, by the cheapest sound rule."""
    scalars = {name: value.detach().reshape(()) for name, value in phi.items()}
    rule = _cheapest_rule(log_characteristic, contracts.maturity, scalars)
    return fourier_call(log_characteristic, contracts, scalars, rule)


def _cheapest_rule(log_characteristic: LogCharacteristic, maturity: Tensor, phi: Phi) -> Rule:
    """The first rule that a finer one confirms over the span of these maturities."""
    rule = CHAIN
    if len(maturity):
        shares = torch.tensor([0.0, 0.1, 0.4, 1.0]).to(maturity)
        call = partial(
            fourier_call, log_characteristic, _probes(torch.lerp(*maturity.aminmax(), shares)), phi
        )
        prices = call(rule)
        for finer in (FINE, PRECISE):
            coarse, prices = prices, call(finer)
            if (prices - coarse).abs().max() <= _CHAIN_TOLERANCE:
                break
            rule = finer
    return rule


def _probes(maturity: Tensor) -> Contracts:
    """A grid [maturities, 80] of strikes from the money to the far wings."""
    maturity, distance = maturity[:, None], 0.05 * torch.linspace(-5, 5, 80).to(maturity).sinh()
    return Contracts((distance * maturity.sqrt()).exp(), maturity, *maturity.new_zeros(2))


def _integral_mesh(
    log_characteristic: LogCharacteristic, maturity: Tensor, phi: Phi, rule: Rule
) -> tuple[Tensor, Tensor, Tensor]:
    """The integral [rows, mesh] at maturities [rows, 1], and its volatility and centre."""
    nodes = _Nodes(rule, maturity)
    log_psi = log_characteristic(nodes.shifted, nodes.maturity, phi)
    volatility, centre = nodes.volatility_and_centre(log_psi)
    turn = -1j * centre * nodes.frequency
    reference = complex_math.exp(nodes.log_reference(volatility) + turn)
    mesh = nodes.samples(reference - complex_math.exp(log_psi + turn)) @ nodes.tables.weights.T
    return mesh, volatility, centre


def fourier_pricer(
    log_characteristic: LogCharacteristic, contracts: Contracts
) -> Callable[[Phi], Tensor]:
    """Prices [windows, maturities, strikes] as a function of phi alone, for training.

    All that depends on strikes and rates is folded into one matrix for each maturity.
    """
    if all(field.dim() == 3 and field.stride(0) == 0 for field in contracts):
        contracts = contracts.at(slice(1))  # all windows share one grid
    nodes = _Nodes(TRAINING, contracts.maturity)
    reference_price = black_scholes_call(contracts, _TRAINING_REFERENCE)
    reference = complex_math.flushed_exp(nodes.log_reference(_TRAINING_REFERENCE))
    matrices = nodes.tables.weights_at(*_locate(nodes.tables, contracts))

    def price(phi: Phi) -> Tensor:
        psi = complex_math.exp(log_characteristic(nodes.shifted, nodes.maturity, phi))
        samples = nodes.samples(reference - psi)
        return reference_price + torch.einsum("wtkn,wtn->wtk", matrices, samples)

    return price


class _Nodes:
    """A rule's frequencies [..., nodes] at maturities [..., 1]."""

    def __init__(self, rule: Rule, maturity: Tensor) -> None:
        self.tables = quadrature(rule, maturity.device, maturity.dtype)
        self.maturity = _live(maturity)
        self.frequency = self.tables.frequency * self.maturity.rsqrt()
        self.shifted = self.frequency - 0.5j
        self._denominator = self.frequency * self.frequency + 0.25
        self._factor = (self.maturity.rsqrt() / self._denominator).to(self.shifted.dtype)

    def log_reference(self, volatility: Tensor | float) -> Tensor:
        return self._denominator * (self.maturity * volatility**2 / -2)

    def samples(self, difference: Tensor) -> Tensor:
        """The integrand [..., 2 nodes], from the difference of characteristic functions."""
        return torch.view_as_real(difference * self._factor).flatten(-2)

    def volatility_and_centre(self, log_psi: Tensor) -> tuple[Tensor, Tensor]:
        """A reference of the same width, and the rate at which psi turns as it dies away.

        The exact integral depends on neither. Moving that turning into the kernel, which the rule
        integrates exactly, leaves a function that few nodes describe.
        """
        frequency = self.frequency.detach()
        size, phase = torch.view_as_real(log_psi.detach()).unbind(-1)
        variance = size[:, :1] / self.log_reference(1).detach()[:, :1]
        emphasis = (size + 3 * frequency.log())[:, 1:].softmax(-1)
        centre = (emphasis * phase.diff() / frequency.diff()).sum(-1, keepdim=True)
        return variance.clamp(min=1e-20).sqrt(), centre


def _price_group(
    log_characteristic: LogCharacteristic,
    names: list[str],
    rule: Rule,
    rows: Tensor,
    row: Tensor,
    points: Tensor,
) -> Tensor:
    """`rows` is [1 + parameters, rows], `points` is [4, points], and `row` links them."""
    maturity, *values = rows.unsqueeze(-1)
    phi = dict(zip(names, values, strict=True))
    mesh, volatility, centre = _integral_mesh(log_characteristic, maturity, phi, rule)
    tables = quadrature(rule, maturity.device, maturity.dtype)
    prices = []
    for part, fields in zip(
        row.split(_POINTS_AT_ONCE), points.split(_POINTS_AT_ONCE, dim=1), strict=True
    ):
        contracts = Contracts(*fields)
        indices, weights = _locate(tables, contracts, centre.take(part))
        integral = (mesh.take(indices + part * mesh.shape[1]) * weights).sum(0)
        price = black_scholes_call(contracts, volatility.take(part)) + integral
        floor = contracts.forward_value().clamp(min=0)
        prices.append(floor.where(price < floor, price))
    return torch.cat(prices)


def _locate(
    tables: Quadrature, contracts: Contracts, centre: Tensor | float = 0
) -> tuple[Tensor, Tensor]:
    """Mesh indices, and weights that include the factor in front of the integral."""
    log_moneyness = contracts.log_moneyness()
    distance = (log_moneyness - centre) * _live(contracts.maturity).rsqrt()
    indices, weights = tables.locate(distance)
    factor = contracts.discounted_spot() * (log_moneyness / 2).exp() / math.pi
    return indices, weights * factor.where(contracts.maturity > 0, 0)


def _live(maturity: Tensor) -> Tensor:
    """A harmless stand-in at expiry, where the reference alone is the price."""
    return maturity.where(maturity > 0, 1)
