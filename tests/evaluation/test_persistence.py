import numpy as np
import pytest
from scipy import signal

from skinns_cli.evaluation.persistence import ratio_tests
from skinns_cli.evaluation.significance import diebold_mariano

PAIRS = 1500


def persistent(days, persistence, random, overlap=1):
    shocks = random.normal(size=(days + 100, PAIRS))
    series = signal.lfilter(np.ones(overlap), [1, -persistence], shocks, axis=0)[100:]
    return series / series.std()


def rivals(days, persistence, overlap=1):
    """Pairs of equally good models, whose skewed daily losses share their hard days."""
    random = np.random.default_rng(0)
    common = persistent(days, 0.9, random)
    return [np.exp(0.3 * (common + persistent(days, persistence, random, overlap))) for _ in "ab"]


def compared(first, second):
    pairs = np.arange(first.shape[1])
    return ratio_tests(np.hstack([first, second]), pairs, len(pairs) + pairs, 0.05)


@pytest.mark.parametrize(
    ("days", "persistence", "overlap"),
    [(29, 0.8, 1), (58, 0, 1), (58, 0.9, 1), (58, 0, 21), (252, 0.5, 1), (252, 0.95, 1)],
)
def test_a_true_null_is_rejected_at_no_more_than_the_nominal_rate(days, persistence, overlap):
    tests = compared(*rivals(days, persistence, overlap))
    rejected = tests["p_two_sided"] < 0.05
    assert 0.012 < rejected.mean() < 0.06
    assert (rejected == ((tests["low"] > 1) | (tests["high"] < 1))).all()


def test_the_monthly_test_would_reject_such_a_null_far_too_often():
    first, second = rivals(58, 0.9)
    assert (diebold_mariano((first - second)[:, :200])["p_two_sided"] < 0.05).mean() > 0.25


def test_a_real_gain_is_found_and_its_interval_covers_it():
    first, second = rivals(58, 0.5)
    tests = compared(0.6 * first, second)
    assert (tests["high"] < 1).mean() > 0.75
    assert ((tests["low"] < 0.6) & (tests["high"] > 0.6)).mean() > 0.94


@pytest.mark.filterwarnings("error")
def test_units_do_not_matter_and_identical_or_perfect_models_have_no_test():
    first, second = (losses[:, :3] for losses in rivals(30, 0.5))
    usual, tiny = compared(first, second), compared(1e-9 * first, 1e-9 * second)
    assert tiny["p_value"] == pytest.approx(usual["p_value"])
    assert compared(second, first)["high"] == pytest.approx(1 / usual["low"])
    for other in (first, 0 * first):
        assert np.isnan(compared(first, other)["p_value"]).all()
