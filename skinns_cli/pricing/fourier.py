"""Call prices from a characteristic function, by Lewis's integral.

With k = ln(K/F), and psi the characteristic function of ln(S_T/F) at u - i/2,

    C = C_reference + exp(k/2 - qT)/pi Re ∫₀^∞ exp(-iuk) (psi_reference - psi)/(u² + 1/4) du.

The reference is Black-Scholes at a fixed volatility. It removes the poles, which leaves a smooth
integrand. Frequencies are scaled by the root of maturity, so that one rule serves every maturity.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from skinns_cli.pricing import complex_math
from skinns_cli.pricing.black_scholes import black_scholes_call
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import price_and_delta
from skinns_cli.pricing.quadrature import Quadrature, Rule, quadrature

LogCharacteristic = Callable[[Tensor, Tensor, dict[str, Tensor]], Tensor]
"""ln E[exp(iu ln(S_T/F))] of complex frequencies u, maturities and parameters, elementwise."""

PRECISE = Rule(nodes=256, knee=0.3, highest=1e5, mesh_knee=0.002, mesh_step=0.025)
CHAIN = Rule(nodes=96, knee=0.5, highest=5e3, mesh_knee=0.01, mesh_step=0.05)
TRAINING = Rule(nodes=32, knee=1.5, highest=500.0, mesh_knee=0.01, mesh_step=0.05)

_REFERENCE_VOLATILITY = 0.25
_CHAIN_TOLERANCE = 2e-7
_SAMPLES_AT_ONCE = 1 << 14
_POINTS_AT_ONCE = 1 << 14


def fourier_call(
    log_characteristic: LogCharacteristic,
    contracts: Contracts,
    phi: Mapping[str, Tensor],
    rule: Rule = PRECISE,
) -> Tensor:
    """Price over spot, differentiable in every input. All inputs broadcast together.

    The characteristic function is evaluated once for each row, which is a maturity with its
    parameters. Rows and points go in chunks, so memory does not grow with the rule.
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
    rows = torch.stack([column.flatten() for column in (maturity, *values)])
    rows_at_once = _SAMPLES_AT_ONCE // rule.nodes
    group = row.flatten() // rows_at_once
    order = group.int().argsort(stable=True)
    sizes = group.bincount().tolist()
    points = torch.stack([field.flatten()[order] for field in fields])
    price_group = partial(_price_group, log_characteristic, list(phi), rule)
    if len(sizes) > 16 and rows.requires_grad:
        price_group = partial(checkpoint, price_group, use_reentrant=False)
    groups = zip(
        rows.split(rows_at_once, dim=1),
        (row.flatten()[order] % rows_at_once).split(sizes),
        points.split(sizes, dim=1),
        strict=True,
    )
    prices = torch.cat([price_group(*arguments) for arguments in groups])
    return torch.empty_like(prices).index_copy(0, order, prices).view(row.shape)


def _price_group(
    log_characteristic: LogCharacteristic,
    names: list[str],
    rule: Rule,
    rows: Tensor,
    row: Tensor,
    points: Tensor,
) -> Tensor:
    """`rows` is [1 + parameters, rows], `points` is [4, points], and `row` links them."""
    tables = quadrature(rule, rows.device, rows.dtype)
    maturity, *values = rows.unsqueeze(-1)
    integrand = _integrand(log_characteristic, tables, maturity)
    mesh = integrand(dict(zip(names, values, strict=True))) @ tables.weights.T
    prices = []
    for part, fields in zip(
        row.split(_POINTS_AT_ONCE), points.split(_POINTS_AT_ONCE, dim=1), strict=True
    ):
        contracts = Contracts(*fields)
        indices, weights = _locate(tables, contracts)
        integral = (mesh.take(indices + part.unsqueeze(-1) * mesh.shape[1]) * weights).sum(-1)
        price = black_scholes_call(contracts, _REFERENCE_VOLATILITY) + integral
        floor = contracts.forward_value().clamp(min=0)
        prices.append(floor.where(price < floor, price))
    return torch.cat(prices)


def fourier_quote(
    log_characteristic: LogCharacteristic, contracts: Contracts, phi: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor]:
    """Price and delta of a flat chain under one set of parameters, by the cheapest sound rule."""
    scalars = {name: value.detach().reshape(()) for name, value in phi.items()}
    is_easy = _chain_rule_suffices(log_characteristic, contracts.maturity, scalars)
    rule = CHAIN if is_easy else PRECISE
    return price_and_delta(
        partial(fourier_call, log_characteristic, phi=scalars, rule=rule), contracts
    )


def _chain_rule_suffices(
    log_characteristic: LogCharacteristic, maturity: Tensor, phi: dict[str, Tensor]
) -> bool:
    """Whether the integral agrees with the precise one, on the mesh at a few maturities."""
    if not len(maturity):
        return True
    shares = torch.tensor([[0.0], [0.1], [0.4], [1.0]]).to(maturity)
    probes = torch.lerp(*maturity.aminmax(), shares)
    distance = 0.05 * torch.linspace(-4, 4, 64).to(maturity).sinh()
    integrals = []
    for rule in (CHAIN, PRECISE):
        tables = quadrature(rule, maturity.device, maturity.dtype)
        samples = _integrand(log_characteristic, tables, probes)(phi)
        integrals.append(samples @ tables.weights_at(*tables.locate(distance)).T)
    return bool((integrals[0] - integrals[1]).abs().max() / math.pi < _CHAIN_TOLERANCE)


def fourier_pricer(
    log_characteristic: LogCharacteristic, contracts: Contracts, rule: Rule = TRAINING
) -> Callable[[dict[str, Tensor]], Tensor]:
    """Prices [windows, maturities, strikes] as a function of phi alone.

    All that depends on strikes and rates is folded into one matrix for each maturity.
    """
    if all(field.dim() == 3 and field.stride(0) == 0 for field in contracts):
        contracts = Contracts(*(field[:1] for field in contracts))  # all windows share one grid
    tables = quadrature(rule, contracts.maturity.device, contracts.maturity.dtype)
    integrand = _integrand(log_characteristic, tables, contracts.maturity)
    reference = black_scholes_call(contracts, _REFERENCE_VOLATILITY)
    matrices = tables.weights_at(*_locate(tables, contracts))
    return lambda phi: reference + torch.einsum("wtkn,wtn->wtk", matrices, integrand(phi))


def _integrand(
    log_characteristic: LogCharacteristic, tables: Quadrature, maturity: Tensor
) -> Callable[[dict[str, Tensor]], Tensor]:
    """From maturities [..., 1], a function of phi that gives samples [..., 2 nodes]."""
    maturity = _live(maturity)
    frequency = tables.frequency * maturity.rsqrt()
    denominator = frequency * frequency + 0.25
    reference = complex_math.flushed_exp(denominator * maturity * (-(_REFERENCE_VOLATILITY**2) / 2))
    factor = (maturity.rsqrt() / denominator).repeat_interleave(2, dim=-1)
    shifted = frequency - 0.5j

    def samples(phi: dict[str, Tensor]) -> Tensor:
        psi = complex_math.exp(log_characteristic(shifted, maturity, phi))
        return torch.view_as_real(reference - psi).flatten(-2) * factor

    return samples


def _locate(tables: Quadrature, contracts: Contracts) -> tuple[Tensor, Tensor]:
    """Mesh indices, and weights that include the factor in front of the integral."""
    log_moneyness = contracts.log_moneyness()
    indices, weights = tables.locate(log_moneyness * _live(contracts.maturity).rsqrt())
    factor = contracts.discounted_spot() * (log_moneyness / 2).exp() / math.pi
    return indices, weights * (factor * (contracts.maturity > 0)).unsqueeze(-1)


def _live(maturity: Tensor) -> Tensor:
    """A harmless stand-in at expiry, where the reference alone is the price."""
    return maturity.where(maturity > 0, 1)
