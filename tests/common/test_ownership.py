from pathlib import Path

import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.common.ownership import rewriting


def write(folder, *names, **options):
    with rewriting(folder, **options) as fresh:
        for name in names:
            (fresh / name).parent.mkdir(exist_ok=True)
            (fresh / name).write_text("ours")


def contents(folder):
    return {path.name: path.read_text() for path in folder.rglob("[!.]*") if path.is_file()}


def test_only_our_own_stale_files_are_removed(tmp_path):
    write(tmp_path, "tables/old.tex", "kept.csv")
    (tmp_path / "tables/mine.tex").write_text("mine")
    write(tmp_path, "kept.csv")
    assert contents(tmp_path) == {"kept.csv": "ours", "mine.tex": "mine"}


def test_a_file_in_the_way_stops_every_change(tmp_path):
    write(tmp_path, "old")
    (tmp_path / "z.csv").write_text("mine")
    with pytest.raises(UserError, match=r"z\.csv was not written by skinns"):
        write(tmp_path, "a.csv", "z.csv")
    assert contents(tmp_path) == {"old": "ours", "z.csv": "mine"}


def test_a_name_that_we_gave_up_is_the_users(tmp_path):
    write(tmp_path, "a.csv")
    write(tmp_path, "b.csv")
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(UserError):
        write(tmp_path, "a.csv")


def test_failed_work_changes_nothing(tmp_path):
    write(tmp_path, "old")
    with pytest.raises(KeyboardInterrupt), rewriting(tmp_path) as fresh:
        (fresh / "half").touch()
        raise KeyboardInterrupt
    assert sorted(path.name for path in tmp_path.iterdir()) == [".written", "old"]


def test_an_interrupted_commit_lacks_its_last_file_and_is_tidied_by_the_next(tmp_path, monkeypatch):
    write(tmp_path, "a", "summary", "z")
    replace = Path.replace

    def interrupted(path, target):
        if target.name == "z":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupted)
        write(tmp_path, "b", "summary", "z", last="summary")
    assert set(contents(tmp_path)) == {"b", "z"}
    write(tmp_path, "new")
    assert set(contents(tmp_path)) == {"new"}


def test_the_record_cannot_reach_outside_its_folder(tmp_path):
    write(tmp_path / "results", "a")
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "results" / ".written").write_text("../mine")
    write(tmp_path / "results")
    assert (tmp_path / "mine").exists()
