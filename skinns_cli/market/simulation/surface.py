"""The simulated market's option prices, from a model richer than any in the study.

Under the pricing measure the index has a fast and a slow square-root variance, a constant one,
small jumps that arrive with the fast variance, and crashes that arrive with a fear factor. The
logarithm of the characteristic function is linear in that state, so it is tabulated once for
each number of days, and one inverse FFT prices all strikes of an expiry.
"""

from functools import cache

import numpy as np
import scipy
from numpy.typing import NDArray

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats
from skinns_cli.market.simulation.listing import LONGEST_LIFE

Complex = NDArray[np.complex128]

_FREQUENCIES, _POINTS = 384, 1024
_LEFT_SHARE = 0.7  # of the period in log-strike, since the left tail is the longer


class JumpDiffusionSurface:
    variance = None  # it is not constant

    def calls(self, state: Floats, days: np.ndarray, row: np.ndarray, log_strike: Floats) -> Floats:
        """Undiscounted calls on a forward of one.

        `state` is [slices, 3] and `days` [slices]. Each quote has a slice `row` and a
        `log_strike`, which is ln(K/F).
        """
        period = _period(days)
        table = _table()[days]
        spectrum = np.exp(table[:, 0] + np.einsum("sf,sfu->su", state, table[:, 1:]))
        # Lewis (2001): the transform of E[min(S, K)] / sqrt(K), here summed over all periods.
        wrapped = scipy.fft.irfft(spectrum, _POINTS) * (_POINTS / period)[:, None]
        period = period[row]
        value = _cubic(wrapped, row, -log_strike / period * _POINTS)
        # Options a whole period away have no time value, so their share of the sum is known.
        value -= 2 * np.cosh(log_strike / 2) / np.expm1(period / 2)
        inside = np.abs(log_strike / period + _LEFT_SHARE - 0.5) < 0.5
        intrinsic = np.maximum(-np.expm1(log_strike), 0)
        return np.maximum(np.where(inside, 1 - np.exp(log_strike / 2) * value, 0), intrinsic)

    def vix(self, state: Floats) -> Floats:
        """The 30-day log contract, which Cboe's strip of options replicates."""
        small, maturity = 1e-4, 30 / DAYS_A_YEAR
        mean = exponents(np.array(small + 0j), np.array(maturity)).imag / small
        return 100 * np.sqrt(-2 / maturity * (mean[0] + state @ mean[1:]))


def exponents(frequency: Complex, maturity: Floats) -> Complex:
    """[4, ...]: ln E[exp(iu ln(S/F))] is the first, plus the others times the state."""
    diffusion = -0.5 * frequency * (frequency + 1j)
    with_jumps = diffusion + 18 * _jump(frequency, mean=-0.07, deviation=0.07)
    fast = _square_root(frequency, maturity, with_jumps, 6.0, 0.014, 1.2, -0.8)
    slow = _square_root(frequency, maturity, diffusion, 0.6, 0.03, 0.28, -0.75)
    crash = 0.04 * _jump(frequency, mean=-0.2, deviation=0.17) * maturity
    return np.stack([fast[0] + slow[0] + 0.05**2 * diffusion * maturity, fast[1], slow[1], crash])


def _jump(frequency: Complex, mean: float, deviation: float) -> Complex:
    """The exponent of compensated normal jumps that arrive once a year."""
    drift = np.expm1(mean + deviation**2 / 2)
    return np.expm1(1j * frequency * mean - (deviation * frequency) ** 2 / 2) - (
        1j * frequency * drift
    )


def _square_root(
    frequency: Complex,
    maturity: Floats,
    source: Complex,
    kappa: float,
    theta: float,
    sigma: float,
    rho: float,
) -> tuple[Complex, Complex]:
    """The constant and the loading of a factor whose Riccati equation is driven by `source`."""
    pull = kappa - 1j * rho * sigma * frequency
    root = np.sqrt(pull**2 - 2 * sigma**2 * source)
    limit = 2 * source / (pull + root)
    ratio, decay = limit * sigma**2 / (pull + root), np.exp(-root * maturity)
    bend = np.log1p(ratio * (1 - decay) / (1 - ratio))
    constant = kappa * theta * (limit * maturity - 2 * bend / sigma**2)
    return constant, limit * (1 - decay) / (1 - ratio * decay)


def _period(days: np.ndarray) -> Floats:
    return 1.8 + 5 * np.sqrt(days / DAYS_A_YEAR)


@cache
def _table() -> Complex:
    """[days, 4, frequencies]: the exponents on Lewis's contour, with his weight in the first."""
    days = np.arange(LONGEST_LIFE + 1)[:, None]
    frequency = 2 * np.pi * np.arange(_FREQUENCIES) / _period(days)
    table = exponents(frequency - 0.5j, days / DAYS_A_YEAR)
    table[0] -= np.log(frequency**2 + 0.25)
    return np.ascontiguousarray(table.swapaxes(0, 1))


def _cubic(periodic: Floats, row: np.ndarray, position: Floats) -> Floats:
    left = np.floor(position).astype(int)
    t = position - left
    before, at, after, beyond = (periodic[row, (left + step) % _POINTS] for step in (-1, 0, 1, 2))
    outer = t * (t - 1) * (beyond * (t + 1) - before * (t - 2)) / 6
    return outer + (t + 1) * (t - 2) * (at * (t - 1) - after * t) / 2
