"""Knowing from the sizes and times of files alone that a step has nothing to do."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from skinns_cli.common.files import file_stamps, write_text
from skinns_cli.common.settings import fingerprint

_PACKAGE = Path(__file__).parents[1]


class Stamp:
    """What a step recorded when it last ended: hashes of what it read and wrote, and any notes."""

    def __init__(self, path: Path) -> None:
        try:
            self.recorded: dict[str, Any] = dict(json.loads(path.read_bytes()))
        except (OSError, TypeError, ValueError):
            self.recorded = {}

    def holds(self, now: Mapping[str, Any]) -> bool:
        """Whether each of these is as it was recorded."""
        return now.items() <= self.recorded.items()

    @staticmethod
    def write(path: Path, record: Mapping[str, Any]) -> None:
        write_text(path, json.dumps(record))


def code_hash() -> str:
    """Changes when skinns is upgraded or edited."""
    files = [*_PACKAGE.rglob("*.py"), *_PACKAGE.glob("report/templates/*")]
    return fingerprint(file_stamps(sorted(files)))


def files_hash(folder: Path, names: Iterable[str]) -> str:
    """Changes when one of these files does. It does not depend on where the folder is."""
    stats = {name: (folder / name).stat() for name in sorted(names) if (folder / name).is_file()}
    return fingerprint({name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()})
