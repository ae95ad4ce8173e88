from hypothesis import given
from hypothesis import strategies as st

from skinns_cli.evaluation.spreadsheet import as_spreadsheet_text, from_spreadsheet_text


@given(st.text("'=+-@ \ta1"))
def test_spreadsheet_text_is_never_a_formula_and_can_be_read_back(text):
    safe = as_spreadsheet_text(text)
    assert not safe.lstrip().startswith(("=", "+", "-", "@"))
    assert from_spreadsheet_text(safe) == text
