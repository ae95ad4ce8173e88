"""Heston's stochastic volatility, and Kou's double-exponential jumps."""

import torch
from torch import Tensor

from skinns_cli.estimation.parameters import Phi
from skinns_cli.pricing import complex_math
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.fourier import fourier_call


def heston_call(
    moneyness: Tensor | float,
    maturity: Tensor | float,
    rate: Tensor | float,
    dividend_yield: Tensor | float,
    *,
    v0: Tensor | float,
    theta: Tensor | float,
    kappa: Tensor | float,
    sigma: Tensor | float,
    rho: Tensor | float,
) -> Tensor:
    """A European call's price over spot, in float64. The arguments broadcast together."""
    fields = (moneyness, maturity, rate, dividend_yield)
    phi = {"v0": v0, "theta": theta, "kappa": kappa, "sigma": sigma, "rho": rho}
    device = next((x.device for x in (*fields, *phi.values()) if isinstance(x, Tensor)), None)

    def tensor(value: Tensor | float) -> Tensor:
        return torch.as_tensor(value, dtype=torch.float64, device=device)

    return fourier_call(
        heston_log_characteristic,
        Contracts(*map(tensor, fields)),
        {name: tensor(value) for name, value in phi.items()},
    )


def heston_log_characteristic(u: Tensor, maturity: Tensor, phi: Phi) -> Tensor:
    """Arranged so that the logarithm stays on one branch and nothing cancels as sigma vanishes."""
    kappa, sigma = phi["kappa"], phi["sigma"]
    variance = sigma * sigma + 1e-30
    quadratic = u * (u + 1j)
    drift = kappa - (1j * phi["rho"] * sigma) * u
    root = complex_math.right_half_sqrt(drift * drift + variance * quadratic)
    limit = quadratic / (drift + root)
    decay = complex_math.expm1(root * -maturity) / root
    excess = decay * limit * (variance / 2)
    level = complex_math.log1p(excess) * (2 / variance) + limit * maturity
    return (phi["v0"] / 2) * quadratic * decay / (1 + excess) - (kappa * phi["theta"]) * level


def kou_log_characteristic(u: Tensor, maturity: Tensor, phi: Phi) -> Tensor:
    """Compensated jumps: the drift that keeps the forward a martingale is included."""
    up, down, iu = phi["eta1"], phi["eta2"], 1j * u
    upward = phi["lambda"] * phi["p"] / (up - 1)
    downward = phi["lambda"] * (1 - phi["p"]) / (down + 1)
    return maturity * iu * (iu - 1) * (upward / (up - iu) + downward / (down + iu))
