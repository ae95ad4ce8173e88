"""Each fast piece of `Surface` against a plain one, and SVI against its own formula."""

import numpy as np
import pytest
import torch

from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.knowledge.ssvi import Ssvi
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.surface import ssvi
from skinns_cli.surface.banded import WIDTH, Equations, Factor
from skinns_cli.surface.bands import SPLINES
from skinns_cli.surface.basis import SIZE, stencil
from skinns_cli.surface.conditions import Conditions
from skinns_cli.surface.observations import Observations
from skinns_cli.surface.posterior import Design, Posterior
from skinns_cli.surface.prior import Prior
from skinns_cli.surface.svi import fit_svi

MATURITIES = np.array([0.05, 0.1, 0.5, 2.0])
LEVELS = np.log(0.04 * MATURITIES)


def dense(band):
    rows, offsets = np.nonzero(band)
    upper = np.zeros((len(band), len(band)))
    upper[rows, rows + offsets] = band[rows, offsets]
    return upper + np.triu(upper, 1).T


def test_the_splines_derivatives_are_those_of_differences():
    distance, coefficients = np.linspace(-6, 6, 101), np.random.default_rng(0).normal(size=SIZE)

    def smile(at):
        points = stencil(at, 2)
        return coefficients @ points.matrices() + points.offsets

    slopes = (smile(distance + 1e-6) - smile(distance - 1e-6)) / 2e-6
    np.testing.assert_allclose(smile(distance)[1:], slopes[:2], atol=1e-6)


def test_the_conditions_gradients_are_those_of_differences():
    random = np.random.default_rng(0)
    coefficients, step = random.normal(0, [[[0.02]], [[1e-7]]], (2, len(LEVELS), SIZE))
    points = np.flatnonzero(np.isfinite(Conditions(coefficients, LEVELS, 3).slack))
    rows, columns = Conditions(coefficients, LEVELS, 3).gradients(points)
    up, down = (Conditions(coefficients + s, LEVELS, 3).slack.take(points) for s in (step, -step))
    np.testing.assert_allclose((rows * step.take(columns)).sum(1), (up - down) / 2, atol=1e-11)


def test_added_equations_are_least_squares():
    random, size = np.random.default_rng(0), 3 * SIZE
    columns = random.integers(SIZE, size=(20, 1)) + random.integers(WIDTH, size=(20, 12))
    rows, (weights, targets) = random.normal(size=(20, 12)), random.uniform(size=(2, 20))
    band, matrix = np.zeros((size, WIDTH)), np.zeros((20, size))
    band[:, 0] = 1
    np.add.at(matrix, (np.arange(20)[:, None], columns), rows)
    right = Equations(rows, columns, weights, targets).add_to(band, np.zeros(size))
    normal = np.eye(size) + (matrix.T * weights) @ matrix
    expected = np.linalg.solve(normal, matrix.T @ (weights * targets))
    np.testing.assert_allclose(Factor(band).solve(right), expected, atol=1e-10)


def test_the_posterior_is_a_dense_gaussian_process():
    random, band = np.random.default_rng(0), Prior(MATURITIES, LEVELS, 1e-3).band
    smile, distance = np.sort(random.integers(3, size=40)), random.uniform(-2, 2, 40)
    gaps, direction = random.normal(0, 0.02, 40), random.normal(0, 0.02, len(band))
    design, covariance = Design(smile, stencil(distance), len(LEVELS)), np.linalg.inv(dense(band))
    posterior, matrix = Posterior(design, band, np.full(40, 1e4), gaps), design.at_quotes.toarray()

    def conditioned(prior):
        inverse = np.linalg.inv(matrix @ prior @ matrix.T + 1e-4 * np.eye(40))
        gain, at = prior @ matrix.T @ inverse, np.kron(np.eye(len(LEVELS)), SPLINES)
        return inverse, gain @ gaps, np.diag(at.T @ (prior - gain @ matrix @ prior) @ at)

    inverse, mean, variances = conditioned(covariance)
    np.testing.assert_allclose(posterior.correction.ravel(), mean, atol=1e-6)
    np.testing.assert_allclose(posterior.variances.ravel(), variances, 1e-4)
    left_out = inverse @ gaps / np.diag(inverse), 1 / np.diag(inverse) - 1e-4
    np.testing.assert_allclose(posterior.left_out(), left_out, 1e-3, 1e-7)
    with_theory = conditioned(covariance + np.outer(direction, direction))[2]
    added = posterior.theory_variances(direction[None]).ravel()
    np.testing.assert_allclose(variances + added, with_theory, 1e-4)


def test_the_start_is_the_model_ssvi():
    raw, k = np.array([-3, 0.4, 0.8, -1.5, 0.7, 0.5]), np.array([-0.1, 0.05, -1, 0.6])
    phi = torch.tensor(ssvi.Ssvi(raw, MATURITIES, LEVELS, 0).phi)
    contracts = Contracts(*map(torch.tensor, (np.exp(k), MATURITIES, 0 * k, 0 * k)))
    expected = Ssvi().volatility(contracts)(ParameterSpace(Ssvi.parameters).split(phi[None]))
    variance = np.exp(ssvi.log_variance(raw, ssvi.curve_of(raw, MATURITIES), k))
    np.testing.assert_allclose(np.sqrt(variance / MATURITIES), expected.flatten(), 1e-12)


def raw_svi(k, maturity):
    return np.sqrt(0.02 + 0.1 * (-0.6 * (k - 0.02) + np.hypot(k - 0.02, 0.2))) * (1 + maturity / 5)


def svi_of(k, maturity):
    unknown = np.full((2, len(k)), np.nan)
    return fit_svi(Observations(k, maturity, np.log(raw_svi(k, maturity)), *unknown))


def test_svi_recovers_its_smiles_with_total_variance_linear_between_them():
    k = np.linspace(-0.5, 0.25, 30)
    surface = svi_of(np.tile(k, 2), np.repeat([0.5, 1.0], 30))
    first, last = raw_svi(k, 0.5), raw_svi(k, 1.0)
    between = np.sqrt((0.5 * first**2 + last**2) / 2 / 0.75)
    for maturity, expected in {0.1: first, 0.5: first, 0.75: between, 3: last}.items():
        np.testing.assert_allclose(surface.volatility(k, np.full(30, maturity)), expected, 1e-4)


@pytest.mark.parametrize(("count", "smiles"), [(3, 1), (12, 2)])
def test_svi_pools_expiries_that_are_too_thin(count, smiles):
    k, maturity = np.tile([-0.2, 0, 0.1], count // 3), np.linspace(0.5, 0.6, count // 3).repeat(3)
    surface = svi_of(k, maturity)
    assert len(surface.maturities) == smiles
    np.testing.assert_allclose(surface.volatility(k, maturity), raw_svi(k, maturity), 0.3)
