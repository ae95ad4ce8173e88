import numpy as np
import pandas as pd
import pytest

from skinns_cli.api import FitSettings, InferenceSettings, Parameter, UserError, fit, load_fit

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"a": RANDOM.normal(size=60), 7: RANDOM.normal(100, 1, 60), "<c>": 1.0})
Y = 1 + 2 * X["a"] + RANDOM.normal(0, 0.1, 60)
DATES = pd.date_range("2020-01-01", periods=30).repeat(2)
BOOTSTRAP = InferenceSettings(method="bootstrap", draws=20)


def line(x, phi):
    return phi["b"][0] + phi["b"][1] * x["a"]


def reloaded(model, folder):
    model.save(folder / "fit.skinn")
    return load_fit(folder / "fit.skinn")


@pytest.mark.parametrize("settings", [FitSettings(ridge=1), FitSettings(steps=10)])
def test_a_saved_fit_gives_the_same_answers(settings, tmp_path):
    model = fit(X, Y, line, [Parameter("b", [0.0, 0.0])], clusters=DATES, settings=settings)
    bootstrapped = model.summary(BOOTSTRAP)
    loaded = reloaded(reloaded(model, tmp_path), tmp_path)
    np.testing.assert_array_equal(loaded.predict(X + 5), model.predict(X + 5))
    assert (loaded.phi, repr(loaded)) == (model.phi, repr(model))
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.summary(BOOTSTRAP).equals(bootstrapped)
    assert loaded.inference().wald({"b_2": 2}) == model.inference().wald({"b_2": 2})
    assert "&lt;c&gt;" in loaded._repr_html_()
    with pytest.raises(UserError, match="saved without standard errors"):
        loaded.summary(InferenceSettings(level=0.9))


def test_a_fit_without_parameters_or_names_is_saved(tmp_path):
    x = X.to_numpy()
    model = fit(x, Y, lambda x, phi: x[:, 0], theory_only=[1], settings=FitSettings(ridge=1))
    loaded = reloaded(model, tmp_path)
    np.testing.assert_array_equal(loaded.predict(x * [1, 9, 1]), model.predict(x))
    assert loaded.summary().empty
    assert loaded.cov_params().empty
    assert loaded.predict(x[:0]).shape == (0,)
