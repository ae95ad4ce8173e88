import pandas as pd
import pytest

from skinns_cli.api import UserError, price_contracts
from tests.command import skinns

pytestmark = pytest.mark.usefixtures("without_workers")


@pytest.fixture(scope="module")
def study(short_market, tmp_path_factory, without_workers):
    """A folder with two calibrated models, and every prediction that they made."""
    output = tmp_path_factory.mktemp("external") / "output"
    options = ("--config", "heston.yaml", "--data", short_market, "--output", output)
    skinns("roll", *options, "--set=models=BSM,ABSM", "--set=windows=1-4", "--set=predictions=true")
    skinns("evaluate", "--output", output)
    return output, pd.read_parquet(output / "results" / "predictions.parquet")


def add(output, name, entry):
    skinns("roll", "--output", output, "--models", name, "--set", f"external={{{name}: {entry}}}")


def test_a_models_own_predictions_reproduce_its_losses_and_tests(study, tmp_path):
    output, predictions = study
    predictions.sample(frac=1, random_state=0).to_csv(tmp_path / "all.csv")
    add(output, "Echo", f"{{source: {tmp_path / 'all.csv'}, model: ABSM}}")
    skinns("evaluate", "--output", output)

    def rows(name, model):
        table = pd.read_csv(output / "results" / f"{name}.csv")
        chosen = "model == @model" if name == "losses" else "row == 'BSM' and column == @model"
        return table.query(chosen).select_dtypes("number").reset_index(drop=True)

    for table in ("losses", "comparisons"):
        own = rows(table, "ABSM")
        assert len(own) >= 8
        pd.testing.assert_frame_equal(rows(table, "Echo"), own, rtol=1e-6, atol=0)
    contracts = pd.DataFrame({"date": ["2005-04-11"], "maturity": 0.5, "strike": 1200})
    contracts.to_csv(tmp_path / "book.csv")
    with pytest.raises(UserError, match="Echo is a file of predictions"):
        price_contracts(output, "Echo", 1, tmp_path / "book.csv")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: t.iloc[1:], r"no price for 1 of .* window 1, horizon 1.*call of 2005-04-01"),
        (lambda t: pd.concat([t, t[-1:]]), r"2 predictions of the call of 2005-08-31 .* window 4"),
        (lambda t: t.assign(price=t["price"] / 1200), "in index points"),
    ],
)
def test_a_faulty_file_is_refused_by_name(study, tmp_path, damage, message):
    output, predictions = study
    damage(predictions.query("model == 'BSM'")).to_parquet(tmp_path / "mine.parquet")
    with pytest.raises(UserError, match=rf"mine\.parquet.*{message}"):
        add(output, "Mine", tmp_path / "mine.parquet")


def test_a_name_that_is_taken_is_refused(study, tmp_path):
    with pytest.raises(UserError, match="already a model HSV"):
        add(study[0], "HSV", tmp_path / "mine.csv")
