"""Bringing an output folder of an earlier format up to today's, once, when it is first opened.

Nothing is refitted. The manifest is written last, and every step can be repeated, so an
interrupted migration goes on from where it stopped.
"""

import json
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skinns_cli.common.config import Tree
from skinns_cli.common.errors import UserError
from skinns_cli.common.files import atomic, file_hash, lock
from skinns_cli.common.manifest import (
    FORMAT_VERSION,
    PREPARE_LOCK,
    Manifest,
    read_manifest,
    write_manifest,
)
from skinns_cli.common.ownership import adopt, recorded
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.store import Arrays, StoredBlock
from skinns_cli.extensions.user_files import UserFile
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.storage import DAYS
from skinns_cli.study.folder import EXPERIMENT, MAIN_PANEL, StudyFolder, StudyModel, panel_name
from skinns_cli.study.reads import Reads
from skinns_cli.study.settings import StudySettings, Variant, sweep_points
from skinns_cli.study.windows.split import Split

_FORMAT_1_PREDICTIONS = "model window horizon date expiry strike maturity price delta"


def migrate(root: Path, knowledge: Sequence[Path] = ()) -> None:
    """`knowledge` are the user's files, in case they have moved since the folder was made."""
    if not _is_earlier(read_manifest(root)):
        return
    with lock(root / PREPARE_LOCK):
        if (old := read_manifest(root)) and _is_earlier(old):
            content = old | {"chosen": {}, "defaults": _defaults(old)}
            content.pop("first_format", None)
            _adopt_unrecorded(root, old)
            if old["experiment"] == EXPERIMENT:
                content["models"] = _Options(root, old, knowledge).models()
            write_manifest(root, old["experiment"], content)


def _is_earlier(manifest: Manifest | None) -> bool:
    return manifest is not None and manifest["format_version"] < FORMAT_VERSION


def _defaults(old: Manifest) -> Tree:
    """Two defaults changed after format 1. A config that relied on them must find its fits."""
    if old.get("first_format", 1) > 1:
        return {}
    training = old["settings"]["training"]
    if old["experiment"] == EXPERIMENT:
        return {"training": {"recipe": training.get("recipe", "paper")}}
    return {"training": {"days": training["days"]}}


def _adopt_unrecorded(root: Path, old: Manifest) -> None:
    """Format 1 left some of the files that it wrote out of each folder's record."""
    for state in [*root.glob("panel/_state.json"), *root.glob("sweep-panels/*/_state.json")]:
        with suppress(ValueError, KeyError):
            adopt(state.parent, [state.name, *json.loads(state.read_bytes())["files"]])
    if old["experiment"] != EXPERIMENT:
        adopt(root / MAIN_PANEL, [f"prices-{old['data']['hash']}.parquet"])
    marker, predictions = root / "results/_source.json", root / "results/predictions.parquet"
    if marker.exists() and marker.name not in recorded(marker.parent):
        with suppress(OSError, ValueError):
            if pq.read_schema(predictions).names == _FORMAT_1_PREDICTIONS.split():
                adopt(marker.parent, [predictions.name])
        adopt(marker.parent, [marker.name])


class _Options:
    """An option study's listed fits, under today's keys and with the hashes of their data."""

    def __init__(self, root: Path, old: Manifest, knowledge: Sequence[Path]) -> None:
        self.old, self.folder = old, StudyFolder(root, old | {"models": []})
        self.settings = self.folder.settings.model_copy(update={"windows": None})
        self.knowledge = [path for path in (*knowledge, *self.settings.knowledge) if path.is_file()]
        self.listed: list[StudyModel] = []
        self.moved: dict[Path, Path] = {}

    def models(self) -> list[Tree]:
        runs = dict(sweep_points(self.settings))
        for old in self.old["models"]:
            settings = runs.get(old["sweep"] and tuple(old["sweep"]), self.settings)
            found = self._as_found(old, settings)
            self.listed.append(model := self._as_planned(found, settings) or found)
            self._move(found.fits_folder, model.fits_folder)
            self._complete(model)
        return [model.model_dump(mode="json") for model in self.listed]

    def _as_found(self, old: Tree, settings: StudySettings) -> StudyModel:
        """Enough to report on a fit, even if its model can no longer be built."""
        variants = [variant for variant in settings.models if variant.name == old["model"]]
        own = settings.settings_of((*variants, Variant(name=old["model"], base=old["base"]))[0])
        panel = panel_name(settings.data, self.settings.data)
        hashes = {"knowledge_hash": old["knowledge_hash"], "source": None}
        if old["knowledge_hash"] and old["base"] != "external":
            hashes["source"] = (*self.settings.knowledge, None)[0]
            for file in map(UserFile.read, self.knowledge):
                # Format 1 hashed a user's file without its helpers.
                if old["knowledge_hash"] in (file.hash, file_hash(file.path)):
                    hashes = {"knowledge_hash": file.hash, "source": file.path}
                    break
        is_trained = old["network"] and old["family"] in ("benchmark", "skinn")
        added = {
            "network": ({"recipe": "paper"} if is_trained else {}) | old["network"],
            "settings": own.model_dump(mode="json"),
            "settings_key": "",
            "reads": Reads(panel=panel, training_panel=panel),
            "schedule": settings.schedule,
            "date_order": settings.data.date_order,
        }
        return StudyModel(**{"version": 1} | old | added | hashes)

    def _as_planned(self, found: StudyModel, settings: StudySettings) -> StudyModel | None:
        """None if its file or its panel is gone, or if its name is now one of ours."""
        from skinns_cli.study.planning.plan import Planner  # imports torch

        alone = {
            "models": tuple(v for v in settings.models if v.name in (found.model, v.base)),
            "knowledge": (found.source,) if found.source else (),
            "external": {k: v for k, v in settings.external.items() if k == found.model},
        }
        settings, planner = settings.model_copy(update=alone), Planner(self.folder, self._panel)
        try:
            if found.span:
                (split,) = self.folder.splits(found).values()
                item = planner.span(settings, [found.model], split)[-1]
            else:
                item = planner.run(settings, [found.model], sweep=found.sweep)[-1]
        except UserError:
            return None
        if item.listing.knowledge_hash != found.knowledge_hash:
            return None
        knowledge, keys = item.spec.model().knowledge, {model.key for model in self.listed}
        is_current = (
            item.listing.version == found.version
            and (knowledge is None or knowledge.version == 1 or found.source)
            and all(parent.listing.key in keys for parent in item.parents.values())
        )
        # A fit by an earlier version keeps its key, and so is replaced when it is next asked for.
        kept = ["windows"] if is_current else ["windows", "key", "version", "network"]
        return item.listing.model_copy(update={name: getattr(found, name) for name in kept})

    def _panel(self, data: DataSettings) -> str:
        name = panel_name(data, self.settings.data)
        path = self.folder.root / name
        # Format 1 named a sweep's panel by all its settings.
        then = _like(data.model_dump(mode="json"), self.old["settings"]["data"])
        if not path.exists() and (former := path.with_name(fingerprint(then))).exists():
            former.rename(path)
        if not (path / DAYS).exists():
            days: dict[str, Any] = Panel(path).days
            adopt(path, [DAYS])
            with atomic(path / DAYS) as scratch, scratch.open("wb") as file:
                np.savez(file, **days)
        return name

    def _move(self, old: Path, new: Path) -> None:
        """Models that shared a folder may no longer share a key."""
        source, target = self.folder.root / self.moved.get(old, old), self.folder.root / new
        if source.exists() and not target.exists():
            (shutil.copytree if old in self.moved else Path.rename)(source, target)
        self.moved.setdefault(old, new)

    def _complete(self, model: StudyModel) -> None:
        """Record the data of each fit, and add what format 1 did not store."""
        folder = self.folder.root / model.fits_folder
        try:
            # Models that share a folder may each have asked for other windows in it.
            splits = self.folder.splits(model) if model.span else self._schedule(model)
            is_fitted = self.folder.panel(MAIN_PANEL).summary.hash == self.old["data"]["panel"]
        except UserError:
            splits, is_fitted = {}, False
        for path in folder.glob("block_*[0-9].parquet"):
            if number := re.fullmatch(r"block_(\d+)", path.stem):
                block = StoredBlock(folder, int(number[1]))
                known = {w: splits[w] for w in block.statuses() if is_fitted and w in splits}
                # These panels held no bids and asks, so no fit has read any.
                inputs = {w: self.folder.inputs(model.reads, known[w])[0] for w in known}
                block.rewrite(
                    dict.fromkeys(block.statuses(), "unknown") | inputs,
                    self._with_extents(block.arrays(), model, known),
                    _with_sides(block.predictions(), self.settings.data.side == "put"),
                )

    def _schedule(self, model: StudyModel) -> dict[int, Split]:
        every_window = model.schedule.model_copy(update={"max_windows": None})
        return self.folder.schedule(model.reads.panel, every_window)

    def _with_extents(
        self, arrays: dict[int, Arrays], model: StudyModel, splits: dict[int, Split]
    ) -> dict[int, Arrays]:
        """Format 1 kept only the least and greatest moneyness, maturity and rate of a fit."""
        from skinns_cli.models.base import Needs
        from skinns_cli.models.extent import training_extent
        from skinns_cli.study.windows.market_view import MarketView

        if lacking := [w for w in splits if w in arrays and "training_days" not in arrays[w]]:
            market = MarketView(self.folder.panel(model.reads.training_panel))
            needs = Needs(history_months=model.reads.history_months)
            for window in lacking:
                extent = training_extent(market.history(splits[window], needs).quotes)
                arrays[window] |= {name: tensor.numpy() for name, tensor in extent.items()}
        return arrays


def _with_sides(predictions: pa.Table | None, only_puts: bool) -> pa.Table | None:
    """Format 1 stored no `is_put`, as its panels held one side."""
    if predictions is None:
        return None
    is_put = pa.repeat(only_puts, len(predictions))
    if "is_put" in predictions.column_names:
        is_put = predictions["is_put"].fill_null(only_puts)
        predictions = predictions.drop_columns("is_put")
    return predictions.add_column(predictions.column_names.index("price"), "is_put", is_put)


def _like(tree: Any, earlier: Any) -> Any:
    """`tree` without the settings that have been added since `earlier` was written."""
    if not isinstance(earlier, dict):
        return tree
    return {key: _like(tree[key], value) for key, value in earlier.items()}
