"""Writing files so that a reader sees the old content or the new, never a part."""

import errno
import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from skinns_cli.common.errors import UserError

PARTIAL_SUFFIX = ".partial"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


@contextmanager
def lock(path: Path) -> Iterator[None]:
    """A lock between processes, which the system frees if its holder is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        # The fallback is a marker file, which a job killed on another node would never remove.
        held = FileLock(path, fallback_to_soft=False).acquire()
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        raise UserError(
            f"{path.parent} is on a file system without locks (flock: {error.strerror}). Choose "
            "another one for --output and SKINNS_CACHE, or ask for it to be mounted with `flock`."
        ) from None
    with held:
        yield


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamps(paths: Iterable[Path]) -> list[tuple[Path, int, int, int]]:
    """Each file's size and times, which change whenever its content does."""
    return [(path, (s := path.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for path in paths]


def cache_folder() -> Path:
    """Where pre-trained networks and the simulated market are kept for all experiments."""
    if chosen := os.environ.get("SKINNS_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skinns"
