"""Monte Carlo prices under dv = kappa (theta - v) dt + sigma v^gamma dW (equations 54-56).

Only the variance is simulated. Given its path the index is lognormal, so each path contributes a
Black-Scholes price, and one set of paths serves every strike, maturity and correlation.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
import torch
from scipy.special import ndtri
from torch import Tensor

from skinns_cli.estimation.parameters import Phi

_SWITCH = 1.5  # Andersen's psi_c, above which the next variance is exponential


class Integrals(NamedTuple):
    """Integrals [sets, paths] along each variance path, from time zero."""

    variance: Tensor  # of v dt
    shock: Tensor  # of sqrt(v) dW, conditional on the variance at the steps
    revealed: Tensor  # the variance of `shock`, which is a part of `variance`


def brownian_steps(steps: int, paths: int, random: np.random.Generator) -> Tensor:
    """Standard normals [steps, paths] from scrambled Sobol points, the slow components first."""
    from scipy.stats import qmc  # slow to import, and only pre-training needs it

    uniform = qmc.Sobol(steps, seed=random).random(paths) + 2.0**-31
    return torch.from_numpy(scipy.fft.dct(ndtri(uniform), type=4, norm="ortho").T.copy()).float()


def variance_paths(phi: Phi, times: Tensor, normals: Tensor) -> Iterator[Integrals]:
    """The integrals after each step, by Andersen's quadratic-exponential scheme (2008).

    `phi` holds [sets, 1] and `times` is [steps + 1], from zero. `normals` is [steps, paths], or
    [steps, sets, paths]. For gamma other than 1/2, v^(2 gamma - 1) is held fixed over a step.
    """
    kappa, theta, sigma = phi["kappa"], phi["theta"], phi["sigma"]
    length = times.diff()[:, None, None]
    pull = kappa * length
    fade, half_fade = -torch.expm1(-pull), torch.tanh(pull / 2)
    spread = sigma**2 * fade * (2 - fade) / (2 * kappa)
    columns = (length, fade, half_fade, 1 - fade / pull, spread, 2 * half_fade / pull, normals)
    variance = phi["v0"].expand(-1, normals.shape[-1])
    total = Integrals(*variance.new_zeros(3, *variance.shape))
    for dt, to_end, to_middle, to_average, unit_spread, share, normal in zip(*columns, strict=True):
        gap = theta - variance
        mean, level = (torch.addcmul(variance, gap, way) for way in (to_end, to_middle))
        tilt = level.log().mul_(phi["gamma"] - 0.5).exp_() if "gamma" in phi else None
        dispersion = level.mul_(unit_spread).div_(mean).div_(mean)
        if tilt is not None:
            dispersion.mul_(tilt).mul_(tilt)
        following = _unit_mean_draw(dispersion, normal).mul_(mean)
        surprise = following - mean
        area = gap.mul_(to_average).add_(variance).mul_(dt).addcmul_(surprise, to_middle / kappa)
        if tilt is not None:
            surprise.div_(tilt)
        total = Integrals(
            total.variance + area,
            torch.addcmul(total.shock, surprise, (1 + to_middle) / sigma),
            torch.addcmul(total.revealed, area, share),
        )
        variance = following
        yield total


def _unit_mean_draw(dispersion: Tensor, normal: Tensor) -> Tensor:
    """A non-negative draw with mean one and variance `dispersion`, driven by `normal`."""
    half = dispersion.clamp(max=_SWITCH).mul_(0.5)
    centre = (1 - half).sqrt_()
    squared = half.div_(1 + centre).sqrt_().mul_(normal).add_(centre.sqrt_()).square_()
    scale = (dispersion + 1).mul_(0.5)
    tail = (normal * 0.5**0.5).erfc_().mul_(0.5)
    exponential = (scale * tail).log_().clamp_(max=0).mul_(scale).neg_()
    return squared.lerp_(exponential, (dispersion - _SWITCH).sign_().clamp_(min=0))


def conditional_calls(integrals: Integrals, rho: Tensor, log_strike: Tensor) -> Tensor:
    """Calls [sets, strikes] on a forward of one, for `rho` [sets, 1]."""
    explained = rho * rho * integrals.revealed
    forward = (rho * integrals.shock - explained / 2).exp().clamp(min=1e-20)
    forward = forward / forward.mean(-1, keepdim=True)  # the forward itself is priced exactly
    # Black-Scholes, arranged so that a strike costs two error functions a path and little else.
    width = (2 * (integrals.variance - explained).clamp(min=1e-12)).sqrt()
    lower = (width / 4 - forward.log() / width)[:, None]
    lower = torch.addcdiv(lower, log_strike[..., None], width[:, None]).clamp_(-8, 8)
    upper = lower - width[:, None] / 2
    asset = upper.erfc_().mul_(forward[:, None]).mean(-1)
    return (asset - log_strike.exp() * lower.erfc_().mean(-1)) / 2
