"""`skinns.log`: what each command said and how it ended, kept in the output folder."""

import os
import platform
import shlex
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from importlib import metadata
from pathlib import Path

from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import MANIFEST
from skinns_cli.execution.progress import Progress, clock

LOG = "skinns.log"


class _LoggedProgress(Progress):
    def __init__(self, root: Path, shown: Progress) -> None:
        self._root, self._shown = root, shown
        self._waiting: list[str] = []

    def say(self, message: str) -> None:
        self.log(message)
        self._shown.say(message)

    @contextmanager
    def track(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        started = time.monotonic()
        self.log(f"{title}: started")
        with self._shown.track(title, total) as advance:
            yield advance
        self.log(f"{title}: finished in {clock(time.monotonic() - started)}")

    def log(self, message: str) -> None:
        """Lines wait until the folder has a manifest, as until then it is not known to be ours."""
        start = f"{datetime.now():%Y-%m-%d %H:%M:%S} [{platform.node()} {os.getpid()}]"
        self._waiting += [f"{start} {line}\n" for line in message.splitlines()]
        if (self._root / MANIFEST).exists():
            # A full disk must be reported by the work that it stops, not by the log.
            with suppress(OSError), (self._root / LOG).open("a", encoding="utf-8") as file:
                file.write("".join(self._waiting))
            self._waiting.clear()


@contextmanager
def logged(root: Path, progress: Progress) -> Iterator[Progress]:
    """Yield `progress`, with all that it is told and any error also appended to the log."""
    both = _LoggedProgress(root, progress)
    both.log(f"skinns {metadata.version('skinns')}: {shlex.join(sys.argv)}")
    try:
        yield both
    except BaseException as error:
        both.log(f"Error: {error}" if isinstance(error, UserError) else traceback.format_exc())
        raise
