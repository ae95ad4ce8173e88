import pytest
from hypothesis import given
from hypothesis import strategies as st

from skinns_cli.evaluation.folder import as_spreadsheet_text, from_spreadsheet_text, rewriting


def write(folder, *names):
    with rewriting(folder) as files:
        for name in names:
            files.write_text(name, name)


def visible(folder):
    return {path.name for path in folder.rglob("[!.]*") if path.is_file()}


def test_only_our_own_stale_files_are_removed(tmp_path):
    write(tmp_path, "tables/old.tex", "kept.csv")
    (tmp_path / "tables/mine.tex").write_text("the user's")
    write(tmp_path, "kept.csv")
    assert visible(tmp_path) == {"kept.csv", "mine.tex"}


def test_a_run_that_fails_removes_nothing_and_is_tidied_by_the_next(tmp_path):
    write(tmp_path, "old")
    with pytest.raises(KeyboardInterrupt), rewriting(tmp_path) as files:
        files.write_text("half", "")
        raise KeyboardInterrupt
    assert visible(tmp_path) == {"old", "half"}
    write(tmp_path, "new")
    assert visible(tmp_path) == {"new"}


@given(st.text("'=+-@ \ta1"))
def test_spreadsheet_text_is_never_a_formula_and_can_be_read_back(text):
    safe = as_spreadsheet_text(text)
    assert not safe.lstrip().startswith(("=", "+", "-", "@"))
    assert from_spreadsheet_text(safe) == text
