"""Simulated days of known surface. Prices are undiscounted and over the forward."""

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr

from skinns_cli.knowledge.heston import Heston
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.surface.observations import Observations

DAYS = np.array([3, 7, 14, 21, 30, 45, 60, 91, 122, 182, 273, 365, 547, 730])
HESTON = {"v0": 0.03, "theta": 0.05, "kappa": 2.0, "sigma": 0.6, "rho": -0.7}
SPOT, RATE, YIELD = 4000.0, 0.04, 0.015


def black(k, deviation):
    return ndtr(deviation / 2 - k / deviation) - np.exp(k) * ndtr(-deviation / 2 - k / deviation)


def _contracts(k, maturity):
    return Contracts(*map(torch.tensor, (np.exp(k), maturity, 0 * k, 0 * k)))


def volatility_of(k, maturity, calls):
    return implied_volatility(_contracts(k, maturity), torch.tensor(calls)).numpy()


def heston(k, maturity, **changes):
    phi = {
        name: torch.tensor([[[x]]], dtype=torch.float64) for name, x in (HESTON | changes).items()
    }
    return Heston().calls(_contracts(k, maturity), phi).numpy()


def flat(volatility):
    return lambda k, maturity: black(k, volatility * np.sqrt(maturity))


def earnings(jump=0.08, volatility=0.25, day=5):
    """Black-Scholes, with a jump up or down on that day."""

    def calls(k, maturity):
        moves = [1 + sign * jump * (maturity > day / 365) for sign in (-1, 1)]
        return sum(m * black(k - np.log(m), volatility * np.sqrt(maturity)) for m in moves) / 2

    return calls


def listed(market, days=DAYS, strikes=60):
    """ln(K/F) and maturity of the options that are worth more than a tick."""
    years = np.asarray(days) / 365
    deviation = volatility_of(0 * years, years, market(0 * years, years)) * np.sqrt(years)
    k = (deviation[:, None] * np.sinh(np.linspace(-2.8, 2, strikes))).clip(-8, 8).ravel()
    maturity = years.repeat(strikes)
    is_worth = (market(k, maturity) + np.expm1(k).clip(max=0) > 1e-5) & (np.abs(k) < 8)
    return k[is_worth], maturity[is_worth]


def quoted(market, k, maturity, noise=0.3, spread=1.0, seed=0):
    """Midpoints and half spreads of the options out of the money. Noise is in half spreads."""
    value = market(k, maturity) + np.expm1(k).clip(max=0)
    half = spread * (4e-6 + 5e-4 * np.sqrt(value))
    errors = noise * np.random.default_rng(seed).standard_normal(len(k)).clip(-3, 3)
    return np.maximum(value + half * errors, value / 2), half


def observations(k, maturity, value, half):
    volatility = volatility_of(k, maturity, value - np.expm1(k).clip(max=0))
    return Observations(k, maturity, np.log(volatility), value, half)


def day(market, days=DAYS, strikes=60, **quoting):
    k, maturity = listed(market, days, strikes)
    return observations(k, maturity, *quoted(market, k, maturity, **quoting))


def chain(market, days=DAYS, strikes=60, **quoting):
    """A vendor's day: calls and puts with bids and asks, and no rate or yield."""
    k, maturity = listed(market, days, strikes)
    forward, discount = SPOT * np.exp((RATE - YIELD) * maturity), np.exp(-RATE * maturity)
    sides = []
    for seed, (side, sign) in enumerate([("call", -1), ("put", 1)]):
        value, half = quoted(market, k, maturity, seed=seed, **quoting)
        mid = value + (sign * np.expm1(k)).clip(0)
        prices = {"bid": (mid - half).clip(0), "ask": mid + half}
        columns = {"strike": forward * np.exp(k), "maturity": maturity, "side": side}
        sides.append(pd.DataFrame(columns | {n: p * forward * discount for n, p in prices.items()}))
    return pd.concat(sides, ignore_index=True).assign(date="2024-03-04", spot=SPOT, ticker="SPX")


def density(calls, k, maturity):
    """Of the index over its forward, from butterflies of `calls(k, maturity)`."""
    level, years = np.exp(k), np.full(len(k), maturity)
    step = 1e-3 * np.ptp(k) * level
    down, middle, up = (calls(np.log(level + s * step), years) for s in (-1, 0, 1))
    return (down - 2 * middle + up) / step**2


def calls_of(surface):
    return lambda k, maturity: black(k, surface.volatility(k, maturity) * np.sqrt(maturity))


def dip(values):
    """The deepest valley between two peaks, as a share of the highest."""
    sides = np.maximum.accumulate(values), np.maximum.accumulate(values[::-1])[::-1]
    return (np.minimum(*sides) - values).max() / values.max()


def arbitrage(surface, strikes=1201, maturities=150):
    """The worst butterfly and calendar spread from an hour to five years, by plain differences.

    The first is Durrleman's g, and the second the growth of log total variance.
    """
    years = np.union1d(np.geomspace(1 / 8760, 5, maturities), surface.quoted[:, 0])[:, None]

    def variance(k, years):
        k, years = np.broadcast_arrays(k, years)
        return surface.volatility(k.ravel(), years.ravel()).reshape(k.shape) ** 2 * years

    scale = np.sqrt(variance(0.0, years))
    k = scale * np.sinh(np.linspace(-9, 9, strikes))
    step = 1e-3 * np.hypot(scale, k)
    down, w, up = (variance(k + s * step, years) for s in (-1, 0, 1))
    slope, bend = (up - down) / (2 * step), (up - 2 * w + down) / step**2
    g = (1 - k * slope / (2 * w)) ** 2 - slope**2 / 4 * (1 / w + 1 / 4) + bend / 2
    return g.min(), min(np.log(variance(k, years * f) / w).min() / np.log(f) for f in (1.0001, 1.1))
