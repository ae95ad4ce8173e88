"""A saved fit: one safetensors file of arrays, described by JSON. Nothing in it is executed."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import atomic

FORMAT = 2  # an option fit of format 1 holds no bids, premiums or counts of lost quotes

_DESCRIPTION = "skinns"  # the key in the file's metadata, by which skinns knows its own files


@dataclass(frozen=True)
class SavedFit:
    kind: str  # tells `load_fit` which class to rebuild
    details: Mapping[str, Any]  # plain JSON values
    arrays: Mapping[str, np.ndarray]

    def group(self, name: str) -> dict[str, np.ndarray]:
        """The arrays whose names are `name`/KEY, by KEY."""
        paths = ((path.rpartition("/"), array) for path, array in self.arrays.items())
        return {key: array for (group, _, key), array in paths if group == name}

    def write(self, path: Path | str) -> None:
        """Write the file at `path`. Only another saved fit is ever replaced."""
        path = Path(path).expanduser()
        description = json.dumps({"format": FORMAT, "kind": self.kind, "details": self.details})
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        metadata = {_DESCRIPTION: description, "sha256": _checksum(description, arrays)}
        try:
            if path.exists() and _DESCRIPTION not in stored_metadata(path):
                raise UserError(f"{path} exists and is not a saved fit. Choose another name.")
            with atomic(path.resolve()) as scratch:
                scratch.write_bytes(safetensors.numpy.save(arrays, metadata))
        except OSError as error:
            raise UserError(f"{path} cannot be written: {error}. Choose another place.") from None

    @staticmethod
    def read(path: Path | str) -> "SavedFit":
        path = Path(path).expanduser()
        if not path.exists():
            raise UserError(f"{path} does not exist. Give the path that was passed to `save`.")
        metadata = stored_metadata(path)
        if _DESCRIPTION not in metadata:
            raise UserError(f"{path} is not a whole saved fit. Give a file that `save` wrote.")
        arrays = safetensors.numpy.load(path.read_bytes())
        if metadata.get("sha256") != _checksum(metadata[_DESCRIPTION], arrays):
            raise UserError(f"{path} has changed since it was saved. Restore it, or fit again.")
        description = json.loads(metadata[_DESCRIPTION])
        if description["format"] > FORMAT:
            raise UserError(
                f"{path} has format {description['format']}, and this version of skinns reads "
                f"formats up to {FORMAT}. Upgrade skinns."
            )
        return SavedFit(description["kind"], description["details"], arrays)


def stored_metadata(path: Path) -> dict[str, str]:
    """That of a safetensors file; empty for a missing, truncated or other file."""
    if not path.is_file():
        return {}
    try:
        with safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except (SafetensorError, OSError):
        return {}


def _checksum(description: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
