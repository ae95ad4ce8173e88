import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skinns_cli.api import UserError, price_contracts
from tests.command import skinns

pytestmark = pytest.mark.usefixtures("without_workers")

EXAMPLES = Path(__file__).parents[2] / "examples"
FLAT = """
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm


class Flat:
    name = "Flat"

    def fit(self, quotes):
        self.volatility = np.random.uniform(0.1, 0.2)
        quotes.assign(fitted=self.volatility).to_parquet(Path(__file__).with_name("fit.parquet"))
        quotes.iloc[:, :5] = 0  # which must harm no other model

    def predict(self, contracts):
        deviation = self.volatility * np.sqrt(contracts.maturity)
        d1 = deviation / 2 - contracts.log_moneyness / deviation
        value = norm.cdf(d1) - np.exp(contracts.log_moneyness) * norm.cdf(d1 - deviation)
        return (np.exp(-contracts.dividend_yield * contracts.maturity) * value).sort_values()
"""
SPY = """
seen = []


class Blind:
    name = "Blind"

    def fit(self, quotes):
        assert not seen
        seen.append(quotes)

    def predict(self, contracts):
        assert contracts.columns.intersection(["date", "spot", "price"]).empty
        return contracts.moneyness * 0 + len(contracts) * 1e-6


class Spy:
    name, information = "Spy", "previous_close"

    def fit(self, quotes):
        self.last = quotes.date.max()

    def predict(self, contracts, previous):
        assert contracts.date.nunique() == 1 and "price" not in contracts
        assert (previous.date == self.last).all() and self.last < contracts.date[0]
        self.last = contracts.date[0]
        return contracts.moneyness * 0
"""


def roll(folder, market, code, *options):
    (folder / "mine.py").write_text(code)
    (folder / "mine.yaml").write_text("knowledge: [mine.py]\nwindows: 2\npredictions: true")
    config = ("--config", folder / "mine.yaml", "--data", market)
    skinns("roll", *config, "--output", folder / "output", *options)
    skinns("evaluate", "--output", folder / "output")
    return pd.read_parquet(folder / "output" / "results" / "predictions.parquet")


@pytest.mark.parametrize("side", ["otm", "put"])
def test_a_class_is_fitted_on_its_window_scored_and_priced_again(side, short_market, tmp_path):
    predictions = roll(tmp_path, short_market, FLAT, "--set", f"data.side={side}")
    seen = pd.read_parquet(tmp_path / "fit.parquet")
    assert seen["date"].dt.month.unique().tolist() == [2, 3, 4]
    assert predictions["date"].map(lambda date: date.month).unique().tolist() == [5, 6]
    assert predictions["delta"].isna().all()

    predictions[::50].drop(columns="price").to_csv(tmp_path / "book.csv")
    again = price_contracts(tmp_path / "output", "Flat", 2, tmp_path / "book.csv")
    np.testing.assert_allclose(again["price"], predictions["price"][::50], atol=1e-5)
    near = again[(again["strike"] / again["spot"]).between(0.97, 1.03)]
    assert near["implied_volatility"].to_numpy() == pytest.approx(seen["fitted"][0], rel=1e-6)


def test_a_class_sees_one_day_at_a_time_and_nothing_later(short_market, tmp_path):
    predictions = roll(tmp_path, short_market, SPY, "--windows", "2-3").query("horizon == 1")
    assert predictions.groupby("model")["window"].nunique().to_dict() == {"Blind": 2, "Spy": 2}
    blind = predictions.query("model == 'Blind'").astype({"date": "M8[s]"})
    panel = pd.concat(map(pd.read_parquet, (tmp_path / "output" / "panel").glob("2005-*.parquet")))
    spots = panel.astype({"date": "M8[s]"}).groupby("date")["spot"].first()
    given = blind["price"] / blind["date"].map(spots) * 1e6
    np.testing.assert_allclose(given, blind.groupby("date")["price"].transform("size"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".sort_values()", "[1:]", r"Flat\.predict returned a Series of shape"),
        (".sort_values()", ".set_axis(contracts.index + 1)", "other rows than it was given"),
        ("- contracts.log_moneyness", "- contracts.price", r"line \d+: AttributeError"),
        ("def predict", "def forecast", "Flat has no method `predict`"),
        ('name = "Flat"', 'name, information = "Flat", "all"', "`information` of Flat is 'all'"),
        ('name = "Flat"', 'name = "../up"', "Use letters"),
    ],
)
def test_a_faulty_class_is_explained(old, new, message, short_market, tmp_path):
    with pytest.raises(UserError, match=rf"mine\.py.*{message}"):
        roll(tmp_path, short_market, FLAT.replace(old, new))


@pytest.mark.slow
def test_the_boosting_example_beats_black_scholes(short_market, tmp_path):
    pytest.importorskip("sklearn")
    config = shutil.copytree(EXAMPLES, tmp_path / "examples") / "boosting.yaml"
    study = ("--config", config, "--data", short_market, "--output", tmp_path / "output")
    skinns("run", *study, "--windows", "1-3", "--set", "models=BSM")
    losses = pd.read_csv(tmp_path / "output" / "results" / "losses.csv")
    rmse = losses.groupby("model")["rmse"].mean()
    assert rmse["Boosting"] < rmse["BSM"]
