"""The one error that is shown to users without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake the user can mend. The message names the file, field, value and remedy."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known spelling, or all of them if none is near."""
    spellings = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), spellings, n=1)
    if nearest or len(spellings) == 1:
        return f"Did you mean '{spellings[(nearest or [*spellings])[0]]}'?"
    return f"Choose from: {', '.join(spellings.values())}."
