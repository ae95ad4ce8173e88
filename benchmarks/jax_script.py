"""The strongest rival: NN and SKINN+HSV as an expert would write them in JAX.

A whole fit is one compiled program: 500 Adam steps of the paper's 3x32 network in float32. A step
takes 512 quotes and, for the SKINN, a collocation grid that a short COS sum prices.

Quotes are arrays [rows, 5] of K/S, maturity, rate, dividend yield and the call's price over spot.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

PAPER_RATE = 1e-3
_STEPS, _BATCH = 500, 512
_MOST_ROWS = 2**15  # a larger window is thinned, so that its table stays in cache
_SIZES = (3, 32, 32, 32, 1)
_MATURITIES, _STRIKES, _TERMS = 12, 24, 32
_DEVIATIONS_BELOW, _DEVIATIONS_ABOVE = 7, 3.5  # the COS range, around the forward
_CENTRE, _SCALE = np.float32([1, 0.25, 0.03]), np.float32([0.1, 0.25, 0.1])
_PRICE_UNIT = 0.1
_PHI_START = (0.04, 0.04, 2.0, 0.5, -0.6)  # v0, theta, kappa, sigma, rho
_PHI_RATE = 0.03
_GOLDEN_STEP = (5**0.5 - 1) / 2
_TAYLOR = np.float32([(-1) ** (n // 2) / math.factorial(n) for n in reversed(range(12))])
_SIN_SERIES, _COS_SERIES = _TAYLOR[::2], _TAYLOR[1::2]


def fit(windows: Sequence[np.ndarray], heston: bool, rate=PAPER_RATE, vmap=False) -> tuple:
    """The layers and phi of every window, stacked. `vmap` trains them together, or else in turn.

    Any rate but the paper's decays along a cosine.
    """
    windows = [quotes[:: 1 + len(quotes) // _MOST_ROWS] for quotes in windows]
    # Padding to a power of two lets windows of different lengths share one compiled program.
    tables = np.zeros((len(windows), 1 << max(map(len, windows)).bit_length(), 5), np.float32)
    for table, quotes in zip(tables, windows, strict=True):
        table[: len(quotes)] = quotes
    counts = np.float32([len(quotes) for quotes in windows])
    grids = jax.tree.map(_stack, *map(_collocation_grid, windows)) if heston else None
    rates = np.full(_STEPS, rate, np.float32) if rate == PAPER_RATE else rate * _cosine(0.01)
    return jax.block_until_ready(_fit_block(tables, counts, grids, rates, vmap))


def prices(layers: list, window: int, quotes: np.ndarray) -> np.ndarray:
    """The prices over spot that one of the fitted networks gives these quotes."""
    own = jax.tree.map(lambda stacked: stacked[window], layers)
    return _PRICE_UNIT * np.asarray(_network(own, _features(quotes)))


def _collocation_grid(quotes: np.ndarray) -> dict[str, np.ndarray]:
    """Points that span the quotes, and all of their COS sums that does not depend on phi."""
    sample = quotes[:: 1 + len(quotes) // 2048]
    moneyness, maturity, rate, dividend_yield, price = sample.T
    strikes = _spread(moneyness, _MATURITIES * _STRIKES).reshape(_STRIKES, _MATURITIES).T
    terms = _spread(maturity, _MATURITIES)[:, None]
    rates = np.random.default_rng(0).uniform(rate.min(), rate.max(), strikes.shape)
    # Brenner and Subrahmanyam's volatility, from the largest time values.
    time_value = price - (np.exp(-dividend_yield * maturity) - moneyness).clip(0)
    deviation = np.quantile(time_value / maturity**0.5, 0.95) * (2 * np.pi * terms) ** 0.5
    low, width = -_DEVIATIONS_BELOW * deviation, (_DEVIATIONS_BELOW + _DEVIATIONS_ABOVE) * deviation
    frequency = np.arange(1, _TERMS + 1) * np.pi / width

    spot_now, strike_now = np.exp(-dividend_yield.mean() * terms), strikes * np.exp(-rates * terms)
    reach = (np.log(strike_now / spot_now) - low).clip(0, width)
    u, edge = frequency[:, None], np.exp(low + reach)[..., None]
    cos, sin = np.cos(u * reach[..., None]), np.sin(u * reach[..., None])
    asset = (edge * (cos + u * sin) - np.exp(low)[..., None]) / (1 + u * u)
    payoff = strike_now[..., None] * sin / u - spot_now[..., None] * asset
    first_term = (strike_now * reach - spot_now * (edge[..., 0] - np.exp(low))) / width
    points = np.stack(np.broadcast_arrays(strikes, terms, rates), axis=-1).reshape(-1, 3)
    grid = {
        "points": points,
        "maturity": terms.repeat(_TERMS),
        "frequency": frequency.ravel(),
        "phase": (-frequency * low).ravel(),
        "payoff": payoff * 2 / width[..., None],
        "constant": first_term + spot_now - strike_now,  # the put, made a call by parity
    }
    return {name: array.astype(np.float32) for name, array in grid.items()}


def _heston_prices(grid: dict, phi: jax.Array) -> jax.Array:
    """Calls [maturities, strikes] over spot.

    Complex numbers are pairs of flat real arrays. XLA does not vectorise complex functions, and
    with them this would cost more than the network.
    """
    v0, theta, kappa, sigma, rho = phi
    u, maturity = grid["frequency"], grid["maturity"]
    beta = kappa, -rho * sigma * u
    x, y = kappa**2 + (1 - rho**2) * (sigma * u) ** 2, (sigma - 2 * kappa * rho) * sigma * u
    real = jnp.sqrt((jnp.sqrt(x * x + y * y) + x) / 2)
    d = real, y / (2 * real)
    fall, (cos, sin) = jnp.exp(-d[0] * maturity), _cos_sin(d[1] * maturity)
    growth = _over((1 - fall * cos, fall * sin), (2 * d[0], 2 * d[1]))
    gap = beta[0] - d[0], beta[1] - d[1]
    excess = _times(gap, growth)
    ratio = 1 + excess[0], excess[1]
    slope = _over(_times((u * u, u), growth), ratio)
    scale = kappa * theta / sigma**2
    size = scale * (gap[0] * maturity - jnp.log(ratio[0] ** 2 + ratio[1] ** 2)) - v0 * slope[0]
    angle = scale * (gap[1] * maturity - 2 * jnp.arctan2(ratio[1], ratio[0])) - v0 * slope[1]
    series = jnp.exp(size) * _cos_sin(angle + grid["phase"])[0]
    return grid["constant"] + jnp.einsum("tkn,tn->tk", grid["payoff"], series.reshape(-1, _TERMS))


def _times(a, b):
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _over(a, b):
    inverse = 1 / (b[0] ** 2 + b[1] ** 2)
    return _times(a, (b[0] * inverse, -b[1] * inverse))


@jax.custom_jvp
def _cos_sin(angle):
    """By polynomials, which XLA vectorises where it does not its own sine."""
    half = angle / 2 - np.pi * jnp.round(angle / (2 * np.pi))
    square = half * half
    cos, sin = jnp.polyval(_COS_SERIES, square), half * jnp.polyval(_SIN_SERIES, square)
    return cos * cos - sin * sin, 2 * sin * cos


@_cos_sin.defjvp
def _cos_sin_slopes(primals, tangents):
    cos, sin = _cos_sin(*primals)
    return (cos, sin), (-sin * tangents[0], cos * tangents[0])


@partial(jax.jit, static_argnames="vmap")
def _fit_block(tables, counts, grids, rates, vmap):
    def one(window):
        return _fit_window(*window, rates)

    windows = (tables, counts, grids)
    return jax.vmap(one)(windows) if vmap else jax.lax.map(one, windows)


def _fit_window(table, count, grid, rates):
    offsets = np.random.default_rng(0).random(_BATCH, np.float32)
    points = None if grid is None else _features(grid["points"])

    def loss(layers, raw, quotes):
        x, y = _features(quotes), quotes[:, 4] / _PRICE_UNIT
        if grid is None:
            return jnp.mean((_network(layers, x) - y) ** 2)
        f = _network(layers, jnp.concatenate([x, points], axis=1))
        g = _heston_prices(grid, _natural(raw)).ravel() / _PRICE_UNIT
        return jnp.mean((f[:_BATCH] - y) ** 2) + jnp.mean((f[_BATCH:] - g) ** 2)

    def step(carry, schedule):
        (layers, raw), (number, rate, phi_rate) = carry, schedule  # each with Adam's two moments
        # One row from each slice of the window is less noisy than a random batch, and cheaper.
        position = np.arange(_BATCH) + (offsets + number * _GOLDEN_STEP) % 1
        quotes = table[jnp.minimum(position * (count / _BATCH), count - 1).astype(jnp.int32)]
        slopes, phi_slopes = jax.grad(loss, argnums=(0, 1))(layers[0], raw[0], quotes)
        layers = _adam(*layers, slopes, number, rate, 0.999)
        if grid is not None:
            raw = _adam(*raw, phi_slopes, number, phi_rate, 0.95)
        return (layers, raw), None

    def started(values):
        return values, *[jax.tree.map(jnp.zeros_like, values)] * 2

    raw = np.float32([*np.log(_PHI_START[:4]), np.arctanh(_PHI_START[4])])
    schedule = (np.arange(1, _STEPS + 1, dtype=np.float32), rates, _PHI_RATE * _cosine(0.05))
    (layers, raw), _ = jax.lax.scan(step, (started(_initial_layers()), started(raw)), schedule)
    return layers[0], _natural(raw[0])


def _adam(values, mean, square, slopes, number, rate, beta2):
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, slopes)
    square = jax.tree.map(lambda s, g: beta2 * s + (1 - beta2) * g * g, square, slopes)
    size = rate * jnp.sqrt(1 - beta2**number) / (1 - 0.9**number)
    values = jax.tree.map(
        lambda v, m, s: v - size * m * jax.lax.rsqrt(s + 1e-20), values, mean, square
    )
    return values, mean, square


def _network(layers, x):
    """Features are rows of `x`, a layout that XLA runs a third faster than its transpose."""
    for weight, bias in layers[:-1]:
        x = jax.nn.relu(weight @ x + bias)
    weight, bias = layers[-1]
    return (weight @ x + bias)[0]


def _initial_layers():
    """The first layer at He's scale, the output and the rate's weights at zero: a quick start."""
    random = np.random.default_rng(0)
    layers = [
        [np.float32(random.uniform(-1, 1, (b, columns)) / a**0.5) for columns in (a, 1)]
        for a, b in pairwise(_SIZES)
    ]
    layers[0][0] *= np.float32([6**0.5, 6**0.5, 0])
    layers[-1] = [np.zeros_like(array) for array in layers[-1]]
    return layers


def _features(quotes):
    return ((quotes[:, :3] - _CENTRE) / _SCALE).T


def _natural(raw):
    return jnp.append(jnp.exp(raw[:4]), 0.99 * jnp.tanh(raw[4]))


def _cosine(final_share: float) -> np.ndarray:
    fall = (1 + np.cos(np.pi * np.arange(_STEPS) / _STEPS)) / 2
    return np.float32(final_share + (1 - final_share) * fall)


def _spread(values: np.ndarray, count: int) -> np.ndarray:
    """Sorted points, halfway between an even grid and the quantiles of `values`."""
    quantiles = np.sort(values)[(np.linspace(0.005, 0.995, count) * len(values)).astype(int)]
    return (quantiles + np.linspace(quantiles[0], quantiles[-1], count)) / 2


def _stack(*arrays: np.ndarray) -> np.ndarray:
    return np.stack(arrays)
