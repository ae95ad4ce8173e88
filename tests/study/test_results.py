import re

import pandas as pd
import pytest

from skinns_cli.api import UserError
from skinns_cli.report import variants
from skinns_cli.study.results.collect import collect
from tests.command import skinns

pytestmark = pytest.mark.usefixtures("without_workers")


def test_a_sweeps_losses_carry_their_own_test_months(tmp_path):
    options = ["--models", "BSM", "--windows", "1-3", "--output", tmp_path]
    sweep = "sweep={schedule.train_months: [1]}"
    skinns("roll", "--config", "heston.yaml", *options, "--set", sweep)
    study = collect(tmp_path)
    first = pd.Period(study.panel.first_date, "M")
    months = study.sweep.query("horizon == 2").groupby("value")["test_month"].agg(list)
    for value, training in {"": 3, "1": 1}.items():
        assert months[value] == [(first + training + n).start_time for n in (1, 2, 3)]


def test_variants_are_listed_with_their_changes_and_their_training_quotes(short_market, tmp_path):
    variant = "{name: narrow, base: BSM, training: {filters: {min_days: 30}, loss: vega}}"
    options = ["--config", "heston.yaml", "--data", short_market, "--output", tmp_path]
    skinns("roll", *options, "--windows=1", f"--set=models=[BSM, {variant}]")
    plain, narrow = collect(tmp_path).models.to_dict("records")
    assert (plain["changes"], plain["fitted_on"], plain["loss"]) == ("", "", "price")
    assert variants.in_words(narrow) == (
        "BSM with training loss: vega, fitted on only the quotes with more than 30 days to expiry"
    )


def test_a_run_that_the_data_cannot_support_is_named_and_can_be_dropped(short_market, tmp_path):
    options = ["--config", "heston.yaml", "--data", short_market, "--output", tmp_path]
    options += ["--models=BSM", "--set=sweep={schedule.train_months: [4, 60]}"]
    with pytest.raises(UserError, match=r"schedule\.train_months=60: .* 62 months") as refusal:
        skinns("roll", *options)
    remedy = re.search("--set '(.*)'", str(refusal.value))[1]
    windows = int(re.search(r"(\d+) fits done", skinns("roll", *options, "--set", remedy))[1])
    longer = [f"--windows=1-{windows}", "--set=sweep.schedule.train_months=[4]"]
    assert f"{2 * windows - 1} fits done" in skinns("roll", *options, *longer)
