"""A fitted surface, which gives a volatility and its band at any strike and maturity."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from skinns_cli.market.quotes import Floats
from skinns_cli.surface.bands import POSITIONS, Z
from skinns_cli.surface.basis import SIZE, position_of, stencil


@dataclass(frozen=True)
class SplineSurface:
    """Smiles at fixed maturities. Between two, the coefficients are linear in the level.

    Before the first and after the last, that smile keeps its shape. Methods take flat arrays.
    """

    maturities: Floats  # [smiles]
    levels: Floats  # [smiles]: the log of the total variance that scales each one's distances
    coefficients: Floats  # [smiles, SIZE]
    variances: Floats  # [smiles, positions]: of a new quote's log volatility
    steps: Floats  # [smiles, positions]: the variance of the change from the smile before
    quoted: Floats  # [expiries, 3]: the maturity, and the least and greatest distance with a quote

    def volatility(self, log_moneyness: Floats, maturity: Floats) -> Floats:
        return np.exp(self.log_deviation(log_moneyness, maturity)[0]) / np.sqrt(maturity)

    def log_deviation(self, log_moneyness: Floats, maturity: Floats, order: int = 0) -> Floats:
        """ln(volatility sqrt(T)) and up to two derivatives in ln(K/F), as [order + 1, points]."""
        level, smile, share, distance = self._locate(log_moneyness, maturity)
        points = stencil(distance, order)
        columns = points.columns + (smile * SIZE)[:, None]
        local = self.coefficients.take(columns) + share[:, None] * self._changes.take(columns)
        y = np.einsum("dps,ps->dp", points.weights, local) + points.offsets
        y[0] += level / 2
        if order:
            stretch = np.exp(-level / 2) / np.cosh(distance)
            y[2:] = (y[2:] - np.tanh(distance) * y[1]) * stretch**2
            y[1] *= stretch
        return y

    def band(self, log_moneyness: Floats, maturity: Floats) -> tuple[Floats, Floats]:
        """The volatilities between which 95% of new quotes would lie."""
        _, smile, share, distance = self._locate(log_moneyness, maturity)
        place = (position_of(distance) + 1) / 2 * (len(POSITIONS) - 1)
        left = np.minimum(np.nan_to_num(place).astype(np.intp), len(POSITIONS) - 2)

        def read(table: Floats, row: np.ndarray) -> Floats:
            return table[row, left] + (place - left) * (table[row, left + 1] - table[row, left])

        later = read(self.variances, smile + 1) + (1 - share) * read(self.steps, smile + 1)
        width = np.exp(Z * np.sqrt((1 - share) * read(self.variances, smile) + share * later))
        volatility = self.volatility(log_moneyness, maturity)
        return volatility / width, volatility * width

    def is_extrapolated(self, log_moneyness: Floats, maturity: Floats) -> np.ndarray:
        """Whether each point lies outside the quoted maturities, or the strikes quoted near it."""
        expiries, *ends = self.quoted.T
        low, high = (np.interp(maturity, expiries, end) for end in ends)
        distance = self._locate(log_moneyness, maturity)[3]
        is_beyond = (maturity < expiries[0] - 1e-9) | (maturity > expiries[-1] + 1e-9)
        return is_beyond | (distance < low - 1e-9) | (distance > high + 1e-9)

    def level(self, maturity: Floats) -> Floats:
        """The log of total variance, near the money."""
        within = maturity.clip(self.maturities[0], self.maturities[-1])
        return np.log(self._variance(within) * (maturity / within))

    @cached_property
    def _variance(self) -> Callable[[Floats], Floats]:
        return scipy.interpolate.PchipInterpolator(self.maturities, np.exp(self.levels))

    @cached_property
    def _changes(self) -> Floats:
        return np.diff(self.coefficients, axis=0)

    def _locate(self, log_moneyness: Floats, maturity: Floats) -> tuple[np.ndarray, ...]:
        """The level, the smile before, the share of the way to the next, and the distance."""
        level = self.level(maturity)
        place = np.nan_to_num(np.interp(level, self.levels, np.arange(len(self.levels))))
        smile = np.minimum(place.astype(np.intp), len(self.levels) - 2)
        return level, smile, place - smile, np.arcsinh(log_moneyness * np.exp(-level / 2))
