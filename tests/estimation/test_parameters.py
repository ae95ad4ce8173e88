import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from skinns_cli.estimation.parameters import Parameter, ParameterSpace

SPACE = ParameterSpace(
    [
        Parameter("free", 3.0),
        Parameter("above", 2.0, lower=1),
        Parameter("below", -2.0, upper=0),
        Parameter("linear", -0.5, -1, 1),
        Parameter("logarithmic", [0.04, 0.5], 0.001, 4),
    ],
    dtype=torch.float64,
)


@given(st.lists(st.floats(-8, 8), min_size=6, max_size=6))
def test_any_vector_lands_inside_the_bounds_and_maps_back(numbers):
    raw = torch.tensor([numbers], dtype=torch.float64)
    natural = SPACE.natural(raw)
    assert ((natural > SPACE.lower) & (natural < SPACE.upper)).all()
    torch.testing.assert_close(SPACE.raw(natural), raw)


def test_vectors_are_labelled_and_split():
    assert SPACE.labels[-2:] == ["logarithmic_1", "logarithmic_2"]
    assert SPACE.split(SPACE.start[None])["logarithmic"].tolist() == [[[0.04, 0.5]]]


def test_only_values_beside_a_bound_are_at_it():
    values = torch.tensor([1e9, 5.0, -5.0, 0.999, 0.00101, 0.002], dtype=torch.float64)
    assert SPACE.at_bound(values).tolist() == [False, False, False, True, True, False]


def test_a_start_outside_the_bounds_is_refused():
    with pytest.raises(ValueError, match="rho"):
        Parameter("rho", 1.0, -1, 1)
