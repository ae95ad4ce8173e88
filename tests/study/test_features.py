"""`training.features`, from the user's files to the prices."""

import numpy as np
import pandas as pd
import pytest

from skinns_cli.api import UserError, fit_options, load_fit, price_contracts, run_study, simulate
from skinns_cli.market.reading.series import SeriesReader
from skinns_cli.market.settings import DataSettings
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings
from tests.command import skinns

pytestmark = pytest.mark.usefixtures("without_workers")


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """Volatility leaps in the test months, October and November 2008."""
    root = tmp_path_factory.mktemp("features")
    simulate(root / "data", first="2008-07-01", last="2008-11-14")
    vix = pd.read_parquet(root / "data" / "vix.parquet")
    own = vix[["date"]].assign(Fear=np.log(vix["vix"]), steady=1.5, remark="calm")
    own.to_csv(root / "own.csv", index=False)
    return root


def study(market, name, models, **settings):
    settings |= {"models": models}
    settings.setdefault("data.features", market / "own.csv")
    return run_study(data=market / "data", output=market / name, settings=settings)


@pytest.mark.parametrize(
    ("features", "information"),
    [
        ([], "training"),
        (["trend"], "closes"),
        (["realised", "previous_vix"], "previous_close"),
        (["fear", "trend"], "today"),
    ],
)
def test_the_information_set_follows_from_the_inputs(features, information):
    model = REGISTRY["SKINN+HSV"].configured(ModelSettings(training={"features": features}))
    assert model.needs.information == information


def test_a_telling_column_helps_and_a_constant_one_does_no_harm(market):
    names = ("fear", "steady", "previous_vix")
    variants = [{"name": name, "base": "NN", "training": {"features": [name]}} for name in names]
    losses = study(market, "own", ["NN", *variants]).losses
    rmse = losses.query("horizon == 1").set_index("model")["rmse"]
    assert rmse["fear"] < rmse["previous_vix"] < 0.8 * rmse["NN"] and rmse["steady"] < rmse["NN"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [{"training.recipe": "solved"}, {"training.steps": 50}], ids=str)
def test_every_kind_of_network_takes_features(market, recipe):
    models = ["NN+Bnd", "PINN+BSM", "SKINN+BSM"]
    settings = {"training.features": "realised,fear", "training.loss": "vega"} | recipe
    losses = study(market, f"all {len(str(recipe))}", models, **settings).losses
    assert set(losses.dropna(subset="rmse")["model"]) == set(models)


def test_a_feature_without_values_is_refused_by_name(market, tmp_path):
    with pytest.raises(UserError, match=r"'feer'.*data\.features.*Did you mean 'fear'"):
        study(market, "typo", ["NN"], **{"training.features": "feer"})
    pd.read_csv(market / "own.csv").query("date > '2008-08'").to_csv(tmp_path / "late.csv")
    late = {"training.features": "fear", "data.features": tmp_path / "late.csv"}
    with pytest.raises(UserError, match=r"fear.*2008-07-01"):
        study(market, "late", ["NN"], **late)


def test_the_features_file_is_read_as_users_save_it(tmp_path):
    (path := tmp_path / "own.csv").write_text(
        "Mine\n\nDate;Skew.Index;note;Gap\n31.01.2020;1,5;high;NA\n03.02.2020;;low;-0,25\n"
    )
    read = SeriesReader(DataSettings(), []).features([path])
    found = {name: (str(series.dates[0]), *series.values) for name, series in read.items()}
    assert found == {"skew.index": ("2020-01-31", 1.5), "gap": ("2020-02-03", -0.25)}


def test_skinn_path_is_fitted_today_and_prices_tomorrow(market):
    rolled = study(market, "rolled", ["SKINN+Path"], predictions=True)
    stored = pd.read_parquet(market / "rolled" / "results" / "predictions.parquet")
    places = ("--data", market / "data", "--output", market / "fitted", "--models", "SKINN+Path")
    skinns("fit", *places, "--set", "data.end=2008-09-30")
    book = rolled.panel[rolled.panel["date"].astype(str) == "2008-10-01"]
    book = book[["date", "strike", "maturity", "spot", "rate", "dividend_yield"]]
    priced = price_contracts(market / "fitted", "SKINN+Path", "latest", book)
    for column in ("price", "delta"):
        np.testing.assert_allclose(priced[column], stored[column][: len(book)], atol=1e-4)
    assert not priced["impossible"].any() and priced["gamma"].notna().all()
    assert any("short history" in note for note in priced.attrs["notes"])


def test_a_saved_fit_keeps_the_closes(market, tmp_path):
    quotes = study(market, "rolled", ["SKINN+Path"], predictions=True).panel
    quotes = quotes[["date", "strike", "maturity", "spot", "rate", "dividend_yield", "mid"]]
    fit = fit_options(quotes[quotes["date"].astype(str) < "2008-10"], "SKINN+Path")
    fit.save(tmp_path / "path.skinn")
    book = quotes[quotes["date"].astype(str) == "2008-10-15"]
    priced = load_fit(tmp_path / "path.skinn").price(book)
    pd.testing.assert_frame_equal(priced, fit.price(book))
    assert any("lack the index's closes after 2008-09-30" in note for note in priced.attrs["notes"])
    assert (fit.density(0.25) >= 0).all()
