import pytest
import torch

from skinns_cli.estimation.calibration import best_minimum, starting_points
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.estimation.parameters import Parameter, ParameterSpace


def fit(residuals, *parameters, starts=1):
    space = ParameterSpace(parameters, dtype=torch.float64)
    points = starting_points(residuals, space, starts, seed=0)
    return best_minimum(residuals, space, points, CalibrationSettings()).phi.tolist()


def rosenbrock(points):
    x, y = points.T
    return torch.stack([10 * (y - x * x), 1 - x], dim=1)


@pytest.mark.parametrize("bounds", [{}, {"lower": -3}, {"upper": 4}, {"lower": -3, "upper": 4}])
def test_rosenbrocks_valley_under_every_kind_of_bound(bounds):
    found = fit(rosenbrock, Parameter("x", -1.2, **bounds), Parameter("y", 1.0, **bounds))
    assert found == pytest.approx([1, 1], abs=1e-6)


def test_a_binding_bound_leaves_the_other_parameter_free():
    x, y = fit(rosenbrock, Parameter("x", -1.2, -2, 0.5), Parameter("y", 1.0, -2, 2))
    assert 0.499 < x < 0.5
    assert y == pytest.approx(x * x, abs=1e-4)


def test_more_starts_escape_a_local_minimum():
    def two_valleys(x):
        return torch.cat([x * x - 1, 0.2 * (x - 1)], dim=1)

    assert fit(two_valleys, Parameter("x", -1.5, -2, 2))[0] < 0
    assert fit(two_valleys, Parameter("x", -1.5, -2, 2), starts=4) == pytest.approx([1])


def test_steps_back_from_where_the_model_is_undefined():
    assert fit(lambda x: x.log() + 3, Parameter("x", 2.0)) == pytest.approx([0.049787068])


def test_a_parameter_without_effect_stays_at_its_start():
    assert fit(lambda x: x[:, :1] - 3, Parameter("x", [0.0, 7.0])) == pytest.approx([3, 7])


def test_a_model_that_is_never_finite_is_an_error():
    with pytest.raises(FloatingPointError, match="not finite"):
        fit(lambda x: x * torch.nan, Parameter("x", 0.5, 0, 1), starts=3)
