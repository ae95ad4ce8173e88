"""The filter's state vector, its prior, and the covariance of its daily change.

The state holds log volatility at a grid of distances from the forward and of maturities, three
terms for the gap between the forward that the quotes imply and the one that the panel's spot,
rate and yield give, and the gap between VIX and the surface. Nothing here has a unit.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import scipy

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats

MONTH = 1 / 12
ROOT_DAYS_A_YEAR = 16

_DISTANCES = np.linspace(-3, 2.25, 8)
_LOG_MATURITIES = np.linspace(np.log(8 / DAYS_A_YEAR), 0, 5)
# An equity index's usual smile: log volatility less its value at the money, by distance.
_USUAL_SMILE = ([-3, -1.5, 0, 1, 1.5, 2.25], [0.9, 0.35, 0, -0.17, -0.17, 0.05])
_LOADING_POWER = -0.35  # of maturity, in the size of a move in log volatility

_NODE_COUNT = len(_DISTANCES) * len(_LOG_MATURITIES)
NODES = slice(0, _NODE_COUNT)
# The day's own gap in daily deviations, a lasting gap, and a lasting gap for each year to expiry.
DAY_GAP, LASTING_GAP, CARRY_GAP, VIX_GAP = range(_NODE_COUNT, _NODE_COUNT + 4)
SIZE = VIX_GAP + 1


def _spline_weights(knots: Floats) -> Callable[[Floats | float], Floats]:
    """The spline is made at its first use, so that other models need not wait for SciPy."""
    spline = cache(lambda: scipy.interpolate.CubicSpline(knots, np.eye(len(knots)), 0, "natural"))
    return lambda points: spline()(points)


_BY_DISTANCE, _BY_MATURITY = map(_spline_weights, (_DISTANCES, _LOG_MATURITIES))


def distance(log_moneyness: Floats, years: Floats, scale: float) -> Floats:
    """Deviations from the forward, compressed in the wings and held within the grid."""
    deviations = log_moneyness / (scale * np.sqrt(years))
    return np.clip(np.arcsinh(deviations), _DISTANCES[0], _DISTANCES[-1])


def log_maturity(years: Floats) -> Floats:
    return np.clip(np.log(years), _LOG_MATURITIES[0], _LOG_MATURITIES[-1])


def centred_maturity(years: Floats) -> Floats:
    """Log maturity, zero at two months."""
    return log_maturity(years) - np.log(2 * MONTH)


def loading(years: Floats) -> Floats:
    """How far log volatility moves when that of a one-month option moves by one."""
    return (np.exp(log_maturity(years)) / MONTH) ** _LOADING_POWER


def maturity_weights(years: Floats) -> Floats:
    """Spline weights [rows, maturities of the grid]."""
    return _BY_MATURITY(log_maturity(years))


def node_weights(distances: Floats, years: Floats) -> Floats:
    """[rows, nodes]: log volatility is this times the nodes' values."""
    weights = _BY_DISTANCE(distances)[:, :, None] * maturity_weights(years)[:, None]
    return weights.reshape(-1, _NODE_COUNT)


def interpolated(state: Floats, distances: Floats, years: Floats) -> Floats:
    """`node_weights` times the nodes' values, without forming them."""
    smiles = _BY_DISTANCE(distances) @ state[NODES].reshape(len(_DISTANCES), -1)
    return (smiles * maturity_weights(years)).sum(axis=1)


_USUAL_NODES = np.interp(_DISTANCES, *_USUAL_SMILE)


def term_structure(state: Floats) -> Floats:
    """Log volatility at the money, at the maturities of the grid."""
    return _BY_DISTANCE(0.0) @ state[NODES].reshape(len(_DISTANCES), -1)


def usual_smile(distances: Floats) -> Floats:
    return _BY_DISTANCE(distances) @ _USUAL_NODES


def usual_state(volatility: float) -> Floats:
    nodes = np.repeat(_USUAL_NODES, len(_LOG_MATURITIES)) + np.log(volatility)
    return np.concatenate([nodes, np.zeros(SIZE - _NODE_COUNT)])


def _matern(points: np.ndarray, length: float) -> np.ndarray:
    apart = np.abs(points[:, None] - points) * (3**0.5 / length)
    return (1 + apart) * np.exp(-apart)


def _covariance(
    level: float, term: tuple[float, float], skew: tuple[float, float], fine: float
) -> Floats:
    """The nodes' covariance, from the standard deviations of four independent shapes.

    `term` and `skew` each come with their correlation length in log maturity.
    """
    flat, tilt = np.ones((len(_DISTANCES),) * 2), np.outer(_DISTANCES, _DISTANCES)
    return (
        level**2
        + term[0] ** 2 * np.kron(flat, _matern(_LOG_MATURITIES, term[1]))
        + skew[0] ** 2 * np.kron(tilt, _matern(_LOG_MATURITIES, skew[1]))
        + fine**2 * _FINE_SHAPES
    )


def _with_gaps(nodes: Floats, deviations: tuple[float, ...]) -> Floats:
    """The whole state's covariance, with gaps that are independent."""
    return np.pad(nodes, (0, len(deviations))) + np.diag(np.pad(deviations, (_NODE_COUNT, 0)) ** 2)


_FINE_SHAPES = np.kron(_matern(_DISTANCES, length=1.5), _matern(_LOG_MATURITIES, length=1.8))
_LOADINGS = np.tile(loading(np.exp(_LOG_MATURITIES)), len(_DISTANCES))
# The standard deviations of the four gaps, and of their daily changes.
_PRIOR_GAPS, _DAILY_GAPS = (0.1, 5e-4, 4e-3, 0.2), (0.1, 3e-5, 2e-4, 6e-3)
PRIOR_COVARIANCE = _with_gaps(
    _covariance(level=0.3, term=(0.15, 3), skew=(0.08, 5), fine=0.08), _PRIOR_GAPS
)
DAILY_COVARIANCE = _with_gaps(
    _covariance(level=0.05, term=(0.015, 2), skew=(0.006, 4), fine=0.004)
    * np.outer(_LOADINGS, _LOADINGS),
    _DAILY_GAPS,
)
PRIOR_PRECISION = np.linalg.inv(PRIOR_COVARIANCE)
