"""A folder that is rewritten as a whole, yet shared with files that are not ours."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from skinns_cli.common.files import atomic, write_text

INDEX = ".written"
# A spreadsheet runs a cell that starts like this. A leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def as_spreadsheet_text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def from_spreadsheet_text(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


class OwnFiles:
    """Writes files under `folder`, keeping a list of them there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: list[str] = []

    def atomic(self, name: str) -> AbstractContextManager[Path]:
        self.names.append(name)
        return atomic(self.folder / name)

    def write_text(self, name: str, text: str) -> None:
        self.write_bytes(name, text.encode())

    def write_bytes(self, name: str, content: bytes) -> None:
        with self.atomic(name) as scratch:
            scratch.write_bytes(content)


@contextmanager
def rewriting(folder: Path) -> Iterator[OwnFiles]:
    """On success, removes what an earlier run wrote to `folder` and this one did not."""
    index = folder / INDEX
    earlier = set(index.read_text(encoding="utf-8").splitlines()) if index.exists() else set()
    files = OwnFiles(folder)
    try:
        yield files
        for name in earlier.difference(files.names):
            stale = folder / name
            if stale.is_file() and stale.resolve().is_relative_to(folder.resolve()):
                stale.unlink()
        earlier.clear()
    finally:
        write_text(index, "\n".join(sorted(earlier.union(files.names))))
