import copy

import numpy as np
import pandas as pd
import pytest

from skinns_cli.common.summary import Summary

TABLE = pd.DataFrame(
    {
        "value": [2.2, 1.0],
        "estimate": [2.228139, np.nan],
        "estimate_std_error": [1.0, np.nan],
        "interval_lower": [0.4157, np.nan],
        "interval_upper": [4.0406, np.nan],
        "degrees_of_freedom": [10, np.nan],
        "inference": ["ok", "at bound"],
    },
    pd.Index(["slope", "<b>"], name="parameter"),
)


def test_it_prints_as_a_regression_table_and_works_as_a_frame():
    summary = Summary(TABLE, "A <i>fit", {"Rows": 12345, "RMSE": 0.123456}, level=0.9)
    assert summary.loc["slope", "p_value"] == pytest.approx(0.05)  # the table of Student's t
    rows = [" ".join(line.split()) for line in str(summary).splitlines()]
    assert "Rows: 12,345 RMSE: 0.1235" in rows
    assert "value estimate std err t P>|t| [0.05 0.95] inference" in rows
    assert "slope 2.200 2.228 1.000 2.23 0.050 0.4157 4.041 ok" in rows
    assert "<b> 1.000 at bound" in rows
    assert "&lt;b&gt;" in summary._repr_html_()
    assert "<i>" not in summary._repr_html_()
    pd.testing.assert_frame_equal(copy.deepcopy(summary)[list(TABLE)], TABLE)


@pytest.mark.parametrize("table", [TABLE[["value"]], TABLE[:0], TABLE[1:], pd.DataFrame()])
def test_a_fit_without_errors_shows_no_empty_columns(table):
    summary = Summary(table, "A fit", {"Rows": 5})
    for text in (repr(summary), summary._repr_html_()):
        assert "Rows" in text
        assert "std err" not in text
