import numpy as np
import pytest
import safetensors.numpy

from skinns_cli.common import saved
from skinns_cli.common.errors import UserError
from skinns_cli.common.saved import SavedFit

FIT = SavedFit(
    "test", {"names": ["é", 2]}, {"w": np.arange(1.0, 7).reshape(2, 3).T, "s": np.array(1)}
)


def test_a_fit_comes_back_and_may_be_replaced(tmp_path):
    path = tmp_path / "new folder" / "fit.skinn"
    SavedFit("other", {}, {}).write(path)
    FIT.write(str(path))
    found = SavedFit.read(path)
    assert (found.kind, found.details) == (FIT.kind, FIT.details)
    np.testing.assert_equal(found.arrays, FIT.arrays)
    assert [*path.parent.iterdir()] == [path]


@pytest.mark.parametrize(
    "content", [b"", b"my notes", safetensors.numpy.save({"w": np.ones(2)}, {"format": "pt"})]
)
def test_another_file_is_neither_replaced_nor_read(content, tmp_path):
    (path := tmp_path / "mine").write_bytes(content)
    with pytest.raises(UserError, match="not a saved fit"):
        FIT.write(path)
    with pytest.raises(UserError, match="not a whole saved fit"):
        SavedFit.read(path)
    assert path.read_bytes() == content


def test_bad_paths_are_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="not a saved fit"):
        FIT.write(tmp_path)
    with pytest.raises(UserError, match="cannot be written"):
        FIT.write(tmp_path / "file" / "fit")
    with pytest.raises(UserError, match="does not exist"):
        SavedFit.read(tmp_path / "fit")


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda b: b[:-8] + bytes(8), "has changed"), (lambda b: b[:-8], "not a whole")],
)
def test_damage_is_noticed(damage, message, tmp_path):
    FIT.write(path := tmp_path / "fit")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=message):
        SavedFit.read(path)


def test_a_later_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(saved, "FORMAT", saved.FORMAT + 1)
        FIT.write(tmp_path / "fit")
    with pytest.raises(UserError, match="Upgrade skinns"):
        SavedFit.read(tmp_path / "fit")
