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
        started, show = time.monotonic(), self._bar if sys.stdout.isatty() else self._lines
        with (self._cell if "ipykernel" in sys.modules else show)(title, total) as advance:
            yield advance
        self.say(f"{title}: finished in {clock(time.monotonic() - started)}")

    @contextmanager
    def _bar(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        import rich.progress

        with rich.progress.Progress(transient=True, speed_estimate_period=120) as bar:
            task = bar.add_task(title, total=total)
            yield lambda cost: bar.advance(task, cost)

    @contextmanager
    def _cell(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        """A plain HTML bar, which every notebook front end shows without widgets."""
        from IPython.display import HTML, display

        handle, done = display(HTML(""), display_id=True), 0.0

        def advance(cost: float) -> None:
            nonlocal done
            done += cost
            bar = f'<progress value="{done}" max="{total}"></progress>'
            handle.update(HTML(f"{title} {bar} {done / total:.0%}"))

        advance(0)
        yield advance
        handle.update(HTML(""))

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
