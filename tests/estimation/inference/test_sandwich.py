import numpy as np
import pytest
import statsmodels.api as sm
import torch
from scipy.optimize import least_squares

from skinns_cli.common.errors import UserError
from skinns_cli.estimation.inference.criterion import Criterion
from skinns_cli.estimation.inference.estimate import Inference
from skinns_cli.estimation.inference.sandwich import infer
from skinns_cli.estimation.inference.settings import InferenceSettings
from skinns_cli.estimation.parameters import Parameter, ParameterSpace

ROWS, CLUSTERS = 600, 40
RANDOM = np.random.default_rng(0)
CLUSTER = np.arange(ROWS) * CLUSTERS // ROWS
X = torch.tensor(RANDOM.uniform(0, 2, ROWS))
NOISE = torch.tensor(0.2 * RANDOM.normal(size=CLUSTERS)[CLUSTER] + 0.1 * RANDOM.normal(size=ROWS))
LINE = [Parameter("a", 0.0), Parameter("b", 1.0)]


def line(phi):
    return phi[0] + phi[1] * X


def inferred(g, y, parameters, cluster=CLUSTER, weight=None, in_time_order=False, **settings):
    space = ParameterSpace(parameters, dtype=torch.float64)
    criterion = Criterion(
        space,
        errors=lambda phi: y - g(phi),
        values=lambda candidates: torch.stack([g(phi) for phi in candidates]),
        cell=torch.arange(ROWS),
        cluster=torch.tensor(cluster),
        weight=torch.ones_like(X) if weight is None else weight,
        in_time_order=in_time_order,
    )
    return infer(criterion, space.start, InferenceSettings(**settings), 0, is_minimum=False)


def test_a_line_agrees_with_statsmodels():
    y, weight = 1 + 2 * X + NOISE, 1 + X
    found = inferred(line, y, LINE, weight=weight)
    options = {"groups": CLUSTER, "use_correction": False}
    oracle = sm.WLS(y.numpy(), sm.add_constant(X.numpy()), weight.numpy()).fit(
        cov_type="cluster", cov_kwds=options
    )
    covariance = oracle.cov_params() * CLUSTERS / (CLUSTERS - 1)
    np.testing.assert_allclose(found.estimate, oracle.params, rtol=1e-7)
    np.testing.assert_allclose(found.covariance, covariance, rtol=1e-5)
    joint = oracle.wald_test("const = 1, x1 = 2", cov_p=covariance, use_f=False, scalar=True)
    assert found.wald({"a": 1, "b": 2}).statistic == pytest.approx(joint.statistic, rel=1e-4)


@pytest.mark.parametrize("in_time_order", [False, True])
def test_a_test_rejects_at_the_end_of_the_interval(in_time_order):
    found = inferred(line, 1 + 2 * X + NOISE, LINE, level=0.9, in_time_order=in_time_order)
    assert found.wald({"b": float(found.interval[1][1])}).p_value == pytest.approx(0.1)
    assert found.wald(lambda p: [p["a"] - 1, p["b"] - 2]) == found.wald({"a": 1, "b": 2})


def test_a_wrong_theory_agrees_with_the_jackknife():
    """Here the Hessian is far from J'J, which alone would be wrong by over a third."""
    y, x = 8 * (-3 * X).exp() + NOISE / 10, X.numpy()
    found = inferred(lambda phi: (phi[0] * X).exp(), y, [Parameter("rate", -1.0)])

    def without(cluster):
        kept = cluster != CLUSTER
        gaps = lambda rate: np.exp(rate * x[kept]) - y.numpy()[kept]  # noqa: E731
        return least_squares(gaps, -1.0, xtol=1e-14, ftol=1e-14).x[0]

    jackknife = np.std([without(c) for c in range(CLUSTERS)]) * (CLUSTERS - 1) ** 0.5
    assert float(found.std_error) == pytest.approx(jackknife, rel=0.03)


def test_the_bootstrap_agrees_with_the_sandwich():
    problem = (lambda phi: phi[0] * X ** phi[1], 2 * X.sqrt() + NOISE)
    parameters = [Parameter("a", 1.0, 0), Parameter("b", 1.0, 0, 3)]
    sandwich = inferred(*problem, parameters)
    bootstrap = inferred(*problem, parameters, method="bootstrap", draws=400)
    assert torch.equal(bootstrap.estimate, sandwich.estimate)
    assert not torch.equal(bootstrap.std_error, sandwich.std_error)
    np.testing.assert_allclose(bootstrap.std_error, sandwich.std_error, rtol=0.12)


def test_only_the_unidentified_lose_their_numbers():
    y = 1 + 2 * X + NOISE
    parameters = [*LINE, Parameter("c", 1.0), Parameter("unused", 1.0)]
    found = inferred(lambda phi: phi[0] + phi[1] * phi[2] * X, y, parameters)
    assert found.verdicts == ["ok", "unidentified", "unidentified", "unidentified"]
    assert found.std_error[1:].isnan().all()
    np.testing.assert_allclose(found.std_error[0], inferred(line, y, LINE).std_error[0], rtol=1e-3)
    with pytest.raises(UserError, match=r"b has no standard error \(unidentified\)"):
        found.wald({"b": 2})


@pytest.mark.parametrize("bounds", [(0, 1.5), (-np.inf, 1.5)])
def test_a_parameter_at_its_bound_has_no_number(bounds):
    found = inferred(line, 1 + 2 * X + NOISE, [LINE[0], Parameter("b", 1.0, *bounds)])
    assert found.verdicts == ["ok", "at bound"]
    assert np.isnan(found.columns(found.estimate)["interval_lower"][1])


def test_an_interval_that_persistence_lengthens_is_cut_at_the_bound():
    y = 0.3 + torch.tensor(0.5 * np.cos(np.pi * CLUSTER / (CLUSTERS - 1)))
    found = inferred(lambda phi: phi[0] + 0 * X, y, [Parameter("a", 1.0, 0)], in_time_order=True)
    lower, upper = Inference.restored(["a"], found.transformed(lambda phi: phi).state()).interval
    assert (found.verdicts, lower) == (["ok"], 0)
    assert found.wald({"a": float(upper)}).p_value == pytest.approx(0.05)
    assert found.transformed(lambda phi: phi - 1).interval[1] == pytest.approx(upper - 1)


def test_few_clusters_are_refused():
    found = inferred(line, X + NOISE, LINE, cluster=CLUSTER // 10)
    assert set(found.verdicts) == {"too few clusters"}
    assert found.std_error.isnan().all()


@pytest.mark.parametrize("in_time_order", [False, True])
def test_a_transformation_agrees_with_estimating_that_form(in_time_order):
    problem = {"y": 1 + 2 * X + NOISE, "parameters": LINE, "in_time_order": in_time_order}
    direct = inferred(lambda phi: phi[0] + phi[1] * (X - 1), **problem)
    moved = inferred(line, **problem).transformed(lambda phi: torch.stack([phi.sum(), phi[1]]))
    np.testing.assert_allclose(moved.covariance, direct.covariance, rtol=1e-4, atol=1e-10)
    assert Inference.restored(moved.labels, moved.state()).wald({"a": 3}) == moved.wald({"a": 3})


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [({"B": 1}, "Did you mean 'b'"), ({}, "empty"), (lambda p: [p["a"], 2 * p["a"]], "repeat")],
)
def test_bad_hypotheses(hypothesis, message):
    with pytest.raises(UserError, match=message):
        inferred(line, X + NOISE, LINE).wald(hypothesis)
