"""Progress as a bar on a terminal or in a notebook, and as plain lines in a file."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from skinns_cli.execution.progress import Progress, clock

_SECONDS_BETWEEN_LINES = 10


class ConsoleProgress(Progress):
    def say(self, message: str) -> None:
        print(message, flush=True)

    @contextmanager
    def track(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        started, is_watched = time.monotonic(), sys.stdout.isatty() or "ipykernel" in sys.modules
        with (self._bar if is_watched else self._lines)(title, total) as advance:
            yield advance
        self.say(f"{title}: finished in {clock(time.monotonic() - started)}")

    @contextmanager
    def _bar(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        from tqdm import tqdm

        layout = "{l_bar}{bar}| about {remaining} left"
        with tqdm(desc=title, total=total, file=sys.stdout, leave=False, bar_format=layout) as bar:
            yield lambda cost: bar.update(min(cost, total - bar.n))

    @contextmanager
    def _lines(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        started = written = time.monotonic()
        done = 0.0

        def advance(cost: float) -> None:
            nonlocal done, written
            done, now = done + cost, time.monotonic()
            if now - written >= _SECONDS_BETWEEN_LINES:
                written = now
                left = max(total / done - 1, 0) * (now - started)
                self.say(f"{title}: {done / total:.0%}, about {clock(left)} left")

        self.say(f"{title}: started")
        yield advance
