import errno
from pathlib import Path

import numpy as np
import pytest

from skinns_cli.execution.store import Record, StoredBlock


def record(window, value=1.0):
    tables = {"losses": {"rmse": [value, 2 * value]}}
    return Record(window, 0.1, "", {"w": np.full(3, value)}, tables, {"price": [value]})


def test_windows_accumulate_and_are_replaced(tmp_path):
    (tmp_path / "block_01.backup.parquet").touch()
    block = StoredBlock(tmp_path, 1)
    block.add([record(3), Record(1, 0.0, "diverged")])
    assert block.statuses()[1].failure == "diverged"
    block.add([record(1, 5.0)])
    assert block.tables()["losses"].to_pydict() == {"window": [1, 1, 3, 3], "rmse": [5, 10, 1, 2]}
    assert block.predictions().to_pydict() == {"window": [1, 3], "price": [5, 1]}
    assert {w: arrays["w"][0] for w, arrays in block.arrays().items()} == {1: 5, 3: 1}
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize("pattern", ["block_01.parquet", "*.safetensors", "block_01.*.parquet"])
@pytest.mark.parametrize(("kept", "zeroed"), [(0, False), (0.5, False), (0, True), (0.9, True)])
def test_a_damaged_part_makes_the_block_missing(tmp_path, pattern, kept, zeroed):
    block = StoredBlock(tmp_path, 1)
    block.add([record(1)])
    (path,) = tmp_path.glob(pattern)
    whole = path.read_bytes()
    path.write_bytes(whole[: int(len(whole) * kept)].ljust(len(whole) * zeroed, b"\0"))
    assert block.statuses() == {}
    block.add([record(1)])
    assert list(block.statuses()) == [1]


@pytest.mark.parametrize("writes_that_fit", [0, 1, 2])
def test_a_full_disk_leaves_earlier_windows_whole(tmp_path, monkeypatch, writes_that_fit):
    block = StoredBlock(tmp_path, 1)
    block.add([record(1)])
    write, room = Path.write_bytes, iter(range(writes_that_fit))

    def limited(path, content):
        if next(room, None) is None:
            write(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", limited)
    with pytest.raises(OSError, match="No space"):
        block.add([record(2)])
    assert list(block.statuses()) == list(block.arrays()) == [1]
    assert not list(tmp_path.glob(".*"))
