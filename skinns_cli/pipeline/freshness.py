"""Knowing from file stamps alone that a step has nothing to do."""

import json
from collections.abc import Iterable
from pathlib import Path

from skinns_cli.common.files import file_stamps, write_text
from skinns_cli.common.settings import fingerprint

_PACKAGE = Path(__file__).parents[1]


def code_stamp() -> str:
    """Changes when skinns is upgraded or edited."""
    files = [*_PACKAGE.rglob("*.py"), *_PACKAGE.glob("report/templates/*")]
    return fingerprint(file_stamps(sorted(files)))


def folder_stamp(folder: Path, names: Iterable[str]) -> str:
    """Changes when one of these files does. It does not depend on where the folder is."""
    stats = {name: (folder / name).stat() for name in sorted(names) if (folder / name).is_file()}
    return fingerprint({name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()})


def read_stamps(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def write_stamps(path: Path, stamps: dict[str, str]) -> None:
    write_text(path, json.dumps(stamps))
