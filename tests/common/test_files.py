import errno
import fcntl
import os

import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import lock


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_is_refused_at_once(code, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    (tmp_path / "a.lock").write_text("the marker of a job that was killed")
    monkeypatch.setattr(fcntl, "flock", flock)
    with pytest.raises(UserError, match=r"without locks \(flock"), lock(tmp_path / "a.lock"):
        pytest.fail("the lock was taken")
