"""Resolving --config, --data, --output and --set into settings and an output folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from skinns_cli.common.config import (
    find_config,
    overridden,
    parse_assignments,
    read_config,
    validated,
    with_absolute_paths,
)
from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import read_manifest

S = TypeVar("S", bound=BaseModel)


def changes_from(
    data: str | None, assignments: Sequence[str] | None, **more: Any
) -> dict[str, Any]:
    """What the command line changes, by dotted key."""
    changes = parse_assignments(assignments or ())
    if isinstance(changes.get("data"), str):
        changes["data.source"] = changes.pop("data")
    if data is not None:
        changes["data.source"] = data if data == "simulated" else Path(data).expanduser().resolve()
    return changes | {key: value for key, value in more.items() if value is not None}


def output_folder(config: str | None, output: Path | None) -> Path:
    if output is not None:
        return output
    if config is None:
        raise UserError("Name a study with --config (try demo.yaml), or its folder with --output.")
    path = find_config(config)
    return Path(str(read_config(path).get("output") or Path("outputs", path.stem))).expanduser()


def resolve(
    kind: type[S], experiment: str, config: str | None, output: Path, changes: dict[str, Any]
) -> S:
    """The config with the changes or, without a config, what the output folder remembers."""
    manifest = read_manifest(output, experiment)
    if config is not None:
        path = find_config(config)
        tree, origin, beside = read_config(path), str(path), path.parent
        tree.pop("output", None)
    elif manifest is not None:
        tree, origin, beside = manifest["settings"], str(output / "manifest.json"), None
    else:
        raise UserError(f"{output} holds no study yet. Name one with --config (try demo.yaml).")
    tree = overridden(overridden({}, tree), changes)
    settings = validated(kind, tree, f"{origin} with the command line" if changes else origin)
    return with_absolute_paths(settings, beside)
