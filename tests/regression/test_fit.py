import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import torch
from scipy.signal import lfilter

from skinns_cli.api import FitSettings, Parameter, UserError, fit

QUICK = FitSettings(ridge=1)
ADAM = FitSettings(steps=200, batch_size=128)
X = np.random.default_rng(0).uniform(-1, 1, 1500)
NOISE = np.random.default_rng(1).normal(size=len(X))
SLOPE = [Parameter("slope", 1.0)]


def line(x, phi):
    return phi["slope"] * x[:, 0]


@pytest.mark.parametrize("weight", [0.25, 4])
def test_proposition_1(weight):
    mean = np.sin(3 * X)
    model = fit(X, mean + 0.1 * NOISE, line, SLOPE, knowledge_weight=weight)
    slope = mean @ X / (X @ X)  # which minimises the profiled criterion
    blend = (mean + weight * slope * X) / (1 + weight)
    assert model.phi["slope"] == pytest.approx(slope, abs=0.01)
    assert np.std(mean - slope * X) > 0.35
    assert np.sqrt(np.mean((model.predict(X) - blend) ** 2)) < 0.015


def test_cobb_douglas_is_recovered():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "cobb_douglas.py")
    model, truth = example["model"], pd.Series(example["TRUTH"])
    summary = model.summary()
    assert truth.between(summary["interval_lower"], summary["interval_upper"]).all()
    np.testing.assert_allclose(pd.Series(model.phi), truth, rtol=0.04)
    assert model.inference().wald(lambda p: p["alpha"] + p["beta"] - 1).p_value < 1e-6
    fresh = example["firms"](seed=1)
    error = model.predict(fresh) / example["cobb_douglas"](fresh, truth) - 1
    assert error.abs().mean() < 0.01


@pytest.mark.parametrize("settings", [QUICK, ADAM])
def test_units_do_not_matter(settings):
    y = 2 * X + 0.1 * NOISE
    plain = fit(X, y, line, SLOPE, settings=settings)
    scaled = fit(X * 1e4, y * 1e-3, line, SLOPE, settings=settings)
    assert scaled.phi["slope"] * 1e7 == pytest.approx(plain.phi["slope"], rel=1e-3)
    np.testing.assert_allclose(scaled.predict(X * 1e4) * 1e3, plain.predict(X), atol=0.01)
    errors = [model.summary()["estimate_std_error"].item() for model in (plain, scaled)]
    assert errors[1] * 1e7 == pytest.approx(errors[0], rel=1e-3)


def test_collocation_carries_the_theory_beyond_the_data():
    def parabola(x, phi):
        return phi["c"][0] + phi["c"][1] * x["x"] ** 2

    problem = ({"x": X}, 1 + X**2 + 0.05 * NOISE, parabola, [Parameter("c", [0.0, 0.0])])
    far = fit(*problem, collocation={"x": np.linspace(-1, 4, 200)})
    near = fit(*problem, settings=QUICK)
    assert list(far.summary().index) == ["c_1", "c_2"]
    assert abs(far.predict({"x": [3.5]}) - 13.25) < 0.5 < abs(near.predict({"x": [3.5]}) - 13.25)


def test_variance_ratio_is_proposition_3():
    def wrong_by_a_wave(x, phi):
        return x[:, 0] + 0.2 * 2**0.5 * torch.sin(torch.pi * x[:, 0])

    model = fit(X, X + 0.4 * NOISE, wrong_by_a_wave, knowledge_weight="variance-ratio")
    assert model.knowledge_weight == pytest.approx(0.4**2 / 0.2**2, rel=0.2)
    assert model.summary().empty


def test_forward_validation_trusts_only_a_good_theory():
    def growth(x, phi):
        return line(x, phi).exp()

    x, noise, settings = np.sort(X[:90]), NOISE[:90], FitSettings(steps=60)
    options = {"knowledge_weight": "forward", "settings": settings}
    good = fit(x, np.exp(3 * x) + 0.1 * noise, growth, SLOPE, collocation=x, **options)
    bad = fit(X[:90], 1 + X[:90] ** 2 + 0.01 * noise, line, SLOPE, **options)
    assert bad.knowledge_weight == 0.01
    assert good.knowledge_weight >= 1


def test_a_setting_of_the_papers_recipe_means_that_recipe():
    assert (
        fit(X[:9], X[:9], line, settings=FitSettings(steps=2), parameters=SLOPE).statistics.recipe
        == "paper"
    )
    with pytest.raises(ValueError, match="would ignore `ridge`"):
        FitSettings(steps=2, ridge=1)


@pytest.mark.parametrize("settings", [QUICK, ADAM])
def test_weights_give_weighted_least_squares(settings):
    """Each x has a light row on one line and a heavy row on another. Some rows have no weight."""
    x, slope, weights = np.tile(X[:100], 3), np.repeat([1, 3, 50], 100), np.repeat([1, 3, 0], 100)
    y = slope * x + 0.1 * NOISE[:300]
    model = fit(x, y, line, SLOPE, weights=weights, settings=settings)
    oracle = sm.WLS(y[:200], x[:200], weights[:200]).fit(cov_type="HC1")
    assert model.summary()["estimate"].item() == pytest.approx(oracle.params[0])
    assert model.cov_params().loc["slope", "slope"] == pytest.approx(oracle.bse[0] ** 2, rel=1e-4)
    np.testing.assert_allclose(model.predict([-0.5, 0.5]), [-1.25, 1.25], atol=0.05)


def test_a_column_for_the_theory_alone_is_not_needed_to_predict():
    group = np.arange(len(X)) % 50
    effects = np.random.default_rng(2).normal(0, 300, 50)

    def fixed_effects(x, phi):
        return phi["slope"] * x["x"] + phi["effect"][x["group"].long()] / 1000

    model = fit(
        {"x": X, "group": group},
        2 * X + effects[group] / 1000 + 0.01 * NOISE,
        fixed_effects,
        [*SLOPE, Parameter("effect", [0.0] * 50)],
        theory_only=["group"],
        settings=QUICK,
    )
    np.testing.assert_allclose(model.phi["effect"], effects, atol=10)
    assert model.predict({"x": [0.5]}) == pytest.approx(1 + effects.mean() / 1000, abs=0.05)


def test_a_nearly_constant_column_is_not_magnified():
    """The rate creeps up with the date, and so does an error that later goes away."""
    date = np.linspace(0, 1, len(X))
    x = pd.DataFrame({"a": X, "rate": 0.03 + 0.001 * date, "kelvin": 300 + np.roll(X, 1)})

    def truth(x):
        return 2 * x["a"] * (1 + x["rate"]) + 2 * (x["kelvin"] - 300)

    def discounted(x, phi):
        return phi["slope"] * x["a"] * (1 + x["rate"])

    y = truth(x) + 0.1 * (date - 0.5) + 0.02 * NOISE
    model = fit(x, y, discounted, SLOPE, knowledge_weight=0, settings=QUICK)
    later = x.assign(rate=0.05)
    assert np.sqrt(np.mean((model.predict(later) - truth(later)) ** 2)) < 0.1
    assert repr(model).count("Nearly constant: rate\n") == 1


def test_dates_as_clusters_allow_for_errors_that_persist():
    day = np.random.default_rng(3).permutation(len(X)) % 100
    shocks = lfilter([1], [1, -0.8], NOISE[:100])

    def inferred(clusters, rows=slice(None)):
        level = [Parameter("level", 0.0)]
        problem = (X[rows], shocks[day][rows], lambda x, phi: phi["level"] + 0 * x[:, 0], level)
        return fit(*problem, clusters=clusters[rows], settings=FitSettings(steps=2)).inference()

    unordered, numbered = inferred(day), inferred(day, day.argsort())
    dated = inferred(np.datetime64("2020-01-01") + day)
    assert float(unordered.std_error) == pytest.approx(shocks.std(ddof=1) / 10)
    assert dated.std_error > 1.5 * unordered.std_error
    assert float(numbered.std_error) == pytest.approx(float(dated.std_error))


def test_one_thread_is_used_and_the_callers_number_comes_back():
    seen, before = set(), torch.get_num_threads()

    def g(x, phi):
        seen.add(torch.get_num_threads())
        return line(x, phi)

    torch.set_num_threads(2)
    try:
        fit(X[:20], X[:20] + NOISE[:20], g, SLOPE, settings=QUICK).summary()
        assert (seen, torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(before)


FRAME = pd.DataFrame({"a": X[:9], "b": X[9:18]})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": X[:8]}, "x has 9 rows and y has 8"),
        ({"y": np.ones((9, 2))}, r"y has shape \(9, 2\)"),
        ({"y": FRAME["a"][::-1]}, "differ in their index"),
        ({"x": FRAME.assign(b=[1, 2, None, *range(6)])}, r"x\['b'\] is missing .* row 2"),
        ({"x": FRAME.assign(b="text")}, r"x\['b'\] is not all real numbers"),
        ({"x": FRAME.assign(b=pd.Timestamp("2020-01-01"))}, "not all real numbers"),
        ({"collocation": FRAME[["a"]]}, "collocation has no column 'b'"),
        ({"clusters": [1, 2]}, "Give 9 labels"),
        ({"weights": [1, 2]}, "Give 9, one a row"),
        ({"weights": [1, -2, *[1] * 7]}, "weights is -2 in row 1"),
        ({"weights": np.zeros(9)}, "too few rows"),
        ({"theory_only": "B"}, "Did you mean 'b'"),
        ({"theory_only": ["a", "b"]}, "no column of x to see"),
        ({"settings": {"steps": 5}}, "Give a FitSettings"),
        ({"knowledge_weight": -1}, "knowledge_weight is -1"),
        ({"knowledge_weight": "best"}, "'forward' or 'variance-ratio'"),
        ({"parameters": {"slope": 1}}, "list of Parameter"),
        ({"parameters": SLOPE * 2}, "name of its own"),
        ({"g": lambda x, phi: x["a"] * phi["typo"]}, "KeyError: 'typo'"),
        ({"g": lambda x, phi: x["a"].numpy()}, "returned a ndarray"),
        ({"g": lambda x, phi: phi["slope"]}, "1 values for 9 rows"),
        ({"g": lambda x, phi: x["a"].log() * phi["slope"]}, "not finite in row 1"),
        ({"g": lambda x, phi: x["a"] * phi["slope"].item()}, "no gradient"),
    ],
)
def test_bad_input(changes, message):
    good = {"x": FRAME, "y": X[:9], "g": lambda x, phi: phi["slope"] * x["a"], "parameters": SLOPE}
    with pytest.raises(UserError, match=message):
        fit(**good | changes)
