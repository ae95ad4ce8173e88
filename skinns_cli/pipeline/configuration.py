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
from skinns_cli.common.manifest import MANIFEST, existing_manifest, read_manifest
from skinns_cli.common.settings import paths_in
from skinns_cli.models.settings import OptionTraining
from skinns_cli.pipeline.options import OptionStudy
from skinns_cli.pipeline.portfolio import PortfolioStudy
from skinns_cli.pipeline.study import Study
from skinns_cli.pipeline.surfaces import SurfaceStudy
from skinns_cli.study.migration import migrate

S = TypeVar("S", bound=Study)
Changes = Mapping[str, Any]  # by dotted key

STUDIES: dict[str, type[Study]] = {
    kind.command: kind for kind in (OptionStudy, PortfolioStudy, SurfaceStudy)
}


def default_settings() -> dict[str, list[Tree]]:
    """The rows of `described` under each study's title. A key without a default has no value."""
    options, portfolio = (
        [
            row | {"value": row["value"] if row["default"] and row["value"] != "null" else ""}
            for row in described(kind.settings_class(data="simulated"))
        ]
        for kind in (OptionStudy, PortfolioStudy)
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
    root, given = output_folder(config, output), " with the command line" if changes else ""

    def settings_from(tree: Tree, origin: object, beside: Path | None = None) -> Any:
        return with_absolute_paths(validated(kind.settings_class, tree, f"{origin}{given}"), beside)

    names_data = any(key.partition(".")[0] == "data" for key in changes)
    if config is None and names_data and read_manifest(root) is None:
        return kind.of(root, settings_from(overridden({}, changes), "The default settings"))
    if config is None:
        migrate(root)
        tree = changed(kind.settings_class, _remembered(kind, root), changes)
        return kind.of(root, settings_from(tree, root / MANIFEST))
    read_manifest(root, kind.command)
    path = find_config(config)
    tree = overridden(overridden({}, read_config(path)), changes)
    tree.pop("output", None)
    settings = settings_from(tree, path, path.parent)
    migrate(root, [file for file in paths_in(settings.model_dump()) if file.suffix == ".py"])
    if defaults := (read_manifest(root) or {}).get("defaults"):
        settings = settings_from(changed(kind.settings_class, defaults, tree), path, path.parent)
    return kind.of(root, settings)


def _remembered(kind: type[Study], root: Path) -> Tree:
    """The folder's settings, but for defaults that the user did not choose."""
    manifest = existing_manifest(root, kind.command)
    stored = validated(kind.settings_class, manifest["settings"], str(root / MANIFEST))
    return overridden(stored.model_dump(mode="json", exclude_defaults=True), manifest["chosen"])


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
