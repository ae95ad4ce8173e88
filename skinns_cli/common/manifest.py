"""`manifest.json`: what an output folder remembers."""

import json
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import write_text

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
PREPARE_LOCK = ".prepare.lock"  # held by whoever writes the manifest or a panel
_PACKAGES = ("skinns", "torch", "numpy", "scipy", "pandas", "pyarrow")


Manifest = dict[str, Any]


def read_manifest(output: Path, experiment: str | None = None) -> Manifest | None:
    """None for a new folder. `experiment` is the command that the folder must belong to."""
    if output.is_file():
        raise UserError(f"--output is {output}, which is a file. Name a folder.")
    path = output / MANIFEST
    if not path.exists():
        return None
    try:
        manifest = json.loads(path.read_bytes())
        version, found = int(manifest["format_version"]), manifest["experiment"]
    except (ValueError, KeyError, TypeError):
        raise UserError(
            f"{path} is damaged or was not written by skinns. Choose another --output, or move "
            "the file away and repeat the first command, which finds the finished fits again."
        ) from None
    if version > FORMAT_VERSION:
        raise UserError(f"{path} has format {version}, from a newer skinns. Upgrade skinns.")
    if experiment not in (None, found):
        raise UserError(f"{output} belongs to `skinns {found}`. Choose another --output.")
    return manifest


def existing_manifest(output: Path, experiment: str | None = None) -> Manifest:
    if (manifest := read_manifest(output, experiment)) is None:
        raise UserError(
            f"{output} holds no study yet. Start one with `skinns run --config NAME` (try "
            "demo.yaml), or name its folder with --output."
        )
    return manifest


@cache
def _versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in _PACKAGES}


def write_manifest(output: Path, experiment: str, content: Manifest) -> Manifest:
    manifest = {
        "format_version": FORMAT_VERSION,
        "experiment": experiment,
        "packages": _versions(),
    }
    manifest |= {key: value for key, value in content.items() if key not in manifest}
    write_text(output / MANIFEST, json.dumps(manifest, indent=1) + "\n")
    return manifest
