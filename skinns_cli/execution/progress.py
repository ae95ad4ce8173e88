"""How long work tells its caller what is happening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Progress:
    """Says nothing. The command line has a subclass that draws bars or writes lines."""

    def say(self, message: str) -> None:
        """Something that the user should know."""

    @contextmanager
    def track(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        """Yield a function to call with the cost of each piece of work as it finishes."""
        yield lambda _: None
