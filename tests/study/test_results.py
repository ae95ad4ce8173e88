import json

import pandas as pd
import pytest

from skinns_cli.study.results import collect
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

    # Format 1 did not list the months.
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    for model in manifest["models"]:
        del model["first_test_month"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    pd.testing.assert_frame_equal(collect(tmp_path).sweep, study.sweep)
