"""The rule that skinns deletes or replaces only files that it wrote and recorded."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import PARTIAL_SUFFIX, write_text

RECORD = ".written"
_STAGING = ".skinns-"


@contextmanager
def rewriting(folder: Path, last: str = "", also_ours: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files, on success, replace those that we wrote to `folder`.

    Other files stay, and nothing changes if one of them is in the way. The file named `last` is
    removed first and arrives last, so its presence means that the rest is whole. `also_ours`
    names files that an older record vouches for. The caller holds a lock on `folder`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for abandoned in folder.glob(f"{_STAGING}*{PARTIAL_SUFFIX}"):
        shutil.rmtree(abandoned)
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, _STAGING, folder) as staging:
        yield Path(staging)
        _commit(Path(staging), folder, last, recorded(folder).union(also_ours))


def check_unclaimed(folder: Path, marks: Iterable[str]) -> None:
    """Refuse a folder that holds files, none of which matches a pattern in `marks`."""
    if not any(any(folder.glob(mark)) for mark in marks):
        for path in folder.glob("[!.]*") if folder.is_dir() else filter(Path.exists, [folder]):
            raise refusal(path, "Choose another --output, such as a new folder.")


def refusal(path: Path, remedy: str) -> UserError:
    return UserError(f"{path} was not written by skinns, so nothing was changed. {remedy}")


def _commit(staging: Path, folder: Path, last: str, ours: set[str]) -> None:
    files = (path for path in staging.rglob("*") if path.is_file())
    names = sorted((path.relative_to(staging).as_posix() for path in files), key=last.__eq__)
    for name in names:
        if name not in ours and os.path.lexists(folder / name):
            raise refusal(folder / name, "Move it, or choose another folder.")
        with (staging / name).open("rb+") as written:
            os.fsync(written.fileno())
    # Recorded before they arrive, so that a killed run leaves no file that looks like a user's.
    _record(folder, ours.union(names))
    for name in ours.difference(set(names) - {last}):
        stale = folder / name
        if stale.is_file() and stale.resolve().is_relative_to(folder.resolve()):
            stale.unlink()
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)
    _record(folder, names)


def recorded(folder: Path) -> set[str]:
    record = folder / RECORD
    return set(record.read_text("utf-8", "replace").splitlines()) if record.exists() else set()


def adopt(folder: Path, names: Iterable[str]) -> None:
    """Record files as ours, when something other than the record vouches for them."""
    _record(folder, recorded(folder).union(names))


def _record(folder: Path, names: Iterable[str]) -> None:
    write_text(folder / RECORD, "\n".join(sorted(names)))
