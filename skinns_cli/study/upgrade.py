"""Migrating an output folder of format 1, whose keys were hashed differently."""

from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from skinns_cli.common.files import file_hash
from skinns_cli.common.manifest import FORMAT_VERSION, write_manifest
from skinns_cli.common.ownership import recorded
from skinns_cli.common.settings import fingerprint
from skinns_cli.market.ingest import ingest, stored_summary
from skinns_cli.market.panel import Panel, PanelSummary
from skinns_cli.market.settings import DataSettings
from skinns_cli.study.folder import EXPERIMENT, StudyFolder
from skinns_cli.study.settings import StudySettings

_PREDICTED = "model window horizon date expiry strike maturity price delta"


def upgraded(folder: StudyFolder, now: StudySettings) -> StudyFolder:
    """The folder with its fits renamed to today's keys. An interrupted call can be repeated."""
    if not folder.models or folder.manifest["format_version"] == FORMAT_VERSION:
        return folder
    from skinns_cli.study.plan import replanned  # imports torch

    # The knowledge files may have moved since. Their hashes say whether they are the same.
    settings = folder.settings.model_copy(update={"knowledge": now.knowledge})
    unedited = {"", *map(file_hash, now.knowledge)}
    summary = stored_summary(folder.panel) or ingest(now.data, folder.panel)

    def panel_of(data: DataSettings) -> tuple[Path, PanelSummary]:
        if data == settings.data:
            return folder.panel, summary
        dumped = _like(data.model_dump(mode="json"), folder.manifest["settings"]["data"])
        path = folder.sweep_panel(data, settings.data)
        _rename(path.with_name(fingerprint(dumped)), path)
        return path, Panel(path).summary

    is_fitted = summary.hash == folder.manifest["data"]["panel"]
    current = replanned(settings, folder.models, panel_of) if is_fitted else {}
    models = []
    for model in folder.models:
        if (new := current.get(model.label)) and model.knowledge_hash in unedited:
            _rename(model.fits(folder.root).folder, new.fits(folder.root).folder)
            model = new.model_copy(update={"windows": model.windows})
        models.append(model.model_dump(mode="json"))
    content = folder.manifest | {"models": models}
    return StudyFolder(folder.root, write_manifest(folder.root, EXPERIMENT, content))


def unrecorded_results(results: Path) -> list[str]:
    """The files that format 1 wrote to results/ but left out of its record."""
    marker, predictions = results / "_source.json", results / "predictions.parquet"
    if not marker.exists() or marker.name in recorded(results):
        return []
    try:
        are_ours = pq.read_schema(predictions).names == _PREDICTED.split()
    except (OSError, ValueError):
        are_ours = False
    return [marker.name, *[predictions.name] * are_ours]


def _like(tree: Any, earlier: Any) -> Any:
    """`tree` without the settings that have been added since `earlier` was written."""
    if not isinstance(earlier, dict):
        return tree
    return {key: _like(tree[key], value) for key, value in earlier.items()}


def _rename(old: Path, new: Path) -> None:
    if old.exists() and not new.exists():
        old.rename(new)
