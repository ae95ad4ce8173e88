"""From a config, an output folder and changes to the settings, to a study."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import Any, TypeVar

from skinns_cli.common.config import (
    Tree,
    changed,
    described,
    find_config,
    overridden,
    read_config,
    validated,
    with_absolute_paths,
)
from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import existing_manifest, first_format, read_manifest
from skinns_cli.models.settings import OptionTraining
from skinns_cli.pipeline.options import OptionStudy
from skinns_cli.pipeline.portfolio import PortfolioStudy
from skinns_cli.pipeline.study import Study

S = TypeVar("S", bound=Study)
Changes = Mapping[str, Any]  # by dotted key

STUDIES: dict[str, type[Study]] = {kind.command: kind for kind in (OptionStudy, PortfolioStudy)}


def default_settings() -> dict[str, list[Tree]]:
    """The rows of `described` under each study's title. A key without a default has no value."""
    options, portfolio = (
        [
            row | {"value": row["value"] if row["default"] and row["value"] != "null" else ""}
            for row in described(kind.settings_class(data="simulated"))
        ]
        for kind in STUDIES.values()
    )
    for row in options:
        if row["key"].removeprefix("training.") in OptionTraining.own_keys["paper"]:
            row["description"] = f"Paper's recipe: {row['description']}"
    own = [row for row in portfolio if not row["key"].startswith("slurm.")]
    return {"The option study": options, "The portfolio study": own}


def changes_from(data: str | Path | None, settings: Changes, **more: Any) -> dict[str, Any]:
    """The changes to a config that `data`, `settings` and single options ask for."""
    changes = dict(settings)
    if isinstance(changes.get("data"), str | Path):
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


def open_study(kind: type[S], config: str | None, output: Path | None, changes: Changes) -> S:
    """The config with the changes or, without a config, what the output folder remembers.

    A new folder without a config takes the default settings.
    """
    root = output_folder(config, output)
    if config is None and "data.source" in changes and read_manifest(root) is None:
        tree, origin, beside = overridden({}, changes), "The default settings", None
    elif config is None:
        stored = existing_manifest(root, kind.command)["settings"]
        tree = changed(kind.settings_class, stored, changes)
        origin, beside = str(root / "manifest.json"), None
    else:
        manifest, path = read_manifest(root, kind.command), find_config(config)
        tree = overridden(overridden({}, read_config(path)), changes)
        tree.pop("output", None)
        origin, beside = str(path), path.parent
        if manifest and first_format(manifest) == 1 and isinstance(tree.get("training", {}), dict):
            # Defaults have changed since. A config that relied on them must find its fits.
            stored = manifest["settings"]["training"]
            tree["training"] = kind.with_stored_defaults(tree.get("training", {}), stored)
    origin += " with the command line" if changes else ""
    return kind(root, with_absolute_paths(validated(kind.settings_class, tree, origin), beside))


def open_fitted_study(config: str | None, output: Path | None, changes: Changes) -> Study:
    """Whichever study the folder holds. Only what no fit depends on may be changed."""
    root = output_folder(config, output)
    kind = STUDIES[existing_manifest(root)["experiment"]]
    remembered, study = (open_study(kind, None, root, asked) for asked in ({}, changes))
    for was, now in zip(described(remembered.settings), described(study.settings), strict=True):
        if was != now and was["key"].partition(".")[0] != kind.evaluation_key:
            raise UserError(
                f"{root} was fitted with {was['key']}={was['value']}, not {now['value']}. "
                f"Use `skinns {kind.command} --output {quote(str(root))}` to fit with the new one."
            )
    if config is None:
        return study
    value = getattr(open_study(kind, config, root, changes).settings, kind.evaluation_key)
    return replace(study, settings=study.settings.model_copy(update={kind.evaluation_key: value}))
