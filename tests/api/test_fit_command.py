"""`skinns fit`, and pricing with the latest fit."""

import io

import pandas as pd
import pytest
from typer.testing import CliRunner

from skinns_cli.api import UserError, load_study, price_contracts
from skinns_cli.cli.app import app
from skinns_cli.market.panel import Panel
from skinns_cli.study.windows.span import Span, span_split
from tests.command import skinns

pytestmark = pytest.mark.usefixtures("without_workers")

MODELS = ["BSM", "SKINN+BSM", "Paper", "Latest"]
BOOK = pd.DataFrame(
    {"strike": [1100, 1250], "maturity": 0.3, "spot": 1200, "rate": 0.03, "dividend_yield": 0.02}
)


@pytest.fixture(scope="module")
def output(short_market, tmp_path_factory, without_workers):
    folder = tmp_path_factory.mktemp("fit")
    paper = "{name: Paper, base: NN, training.steps: 10}"
    paper += ", {name: Latest, base: SKINN+Latest, training.steps: 10}"
    study = ["--data", short_market, "--output", folder, "--set", f"models=[{paper}]"]
    skinns("roll", *study, "--models", ",".join(MODELS), "--windows", 2)
    return folder


def test_a_fit_through_a_windows_training_months_gives_its_prices(output):
    days = ("--from", "2005-02", "--through", "2005-04-29")
    skinns("fit", "--output", output, "--models", ",".join(MODELS), *days)
    for model in MODELS:
        latest, window = (price_contracts(output, model, which, BOOK) for which in ("latest", 2))
        pd.testing.assert_frame_equal(latest, window, check_exact=True)
    assert set(load_study(output).losses["window"]) == {2}


def test_a_fit_leaves_out_the_gradient_experiment(short_market, tmp_path):
    study = ("--config", "solved.yaml", "--data", short_market, "--output", tmp_path)
    skinns("fit", *study, "--models", "BSM")
    assert [folder.name.split("-")[0] for folder in (tmp_path / "fits").iterdir()] == ["BSM"]


def test_price_takes_the_fit_made_last_unless_a_date_names_another(output, tmp_path):
    BOOK.to_csv(tmp_path / "book.csv", index=False)

    def price(*more):
        arguments = ["price", "--output", output, "--model", "BSM", tmp_path / "book.csv", *more]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return pd.read_csv(io.StringIO(result.stdout))["price"].tolist(), result.stderr

    skinns("fit", "--output", output, "--models", "BSM")
    newest, said = price()
    assert "quotes of 2006-12-29." in said
    skinns("fit", "--output", output, "--models=BSM", "--from=2006-06-14", "--through=2006-06-14")
    one_day, said = price()
    assert "quotes of 2006-06-14." in said and one_day != newest
    assert price("--window", "2006-12-29")[0] == newest
    with pytest.raises(UserError, match="no fit of BSM that ends on 2006-01-05"):
        price("--window", "2006-01-05")


def test_a_model_that_follows_the_market_prices_the_day_after_the_data(output):
    skinns("fit", "--output", output, "--models", "PriorSurface")
    spot = load_study(output).panel["spot"].iloc[-1]
    book = pd.DataFrame({"date": ["2007-01-03"], "strike": spot, "maturity": 0.2, "spot": spot})
    assert (
        0.05 < price_contracts(output, "PriorSurface", "latest", book)["implied_volatility"][0] < 1
    )


@pytest.mark.parametrize(
    ("first", "last", "days"),
    [
        (None, "2005-05-31", ("2005-03-01", "2005-05-31")),
        (None, "2005-12-30", ("2005-10-01", "2005-12-31")),
        (None, "2006-02", ("2005-12-01", "2006-02-28")),
        (None, "2006-06-14", ("2006-03-15", "2006-06-14")),
        (None, "2005-01-20", ("2005-01-01", "2005-01-20")),
        ("2006-11", "2030-01-01", ("2006-11-01", "2006-12-31")),
    ],
)
def test_an_open_end_is_filled_in_from_the_data(output, first, last, days):
    window = span_split(Span.parse(first, last), Panel(output / "panel"), 3)
    assert tuple(map(str, window.train[:2])) == days


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--through", "03/04/2005"], "such as 2019-06-28"),
        (["--through", "1999-01-01"], "no quotes from"),
        (["--from", "2005-03-05", "--through", "2005-03-06"], "no quotes from"),
        (["--from", "2006-01", "--through", "2005-01"], "Swap"),
    ],
)
def test_a_span_without_quotes_is_refused(output, options, message):
    with pytest.raises(UserError, match=message):
        skinns("fit", "--output", output, "--models", "BSM", *options)
