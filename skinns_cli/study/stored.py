"""One fit out of a study's output folder, ready to use again."""

from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote

from skinns_cli.common.config import validated
from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.estimation.inference.estimate import Inference
from skinns_cli.estimation.network import as_state
from skinns_cli.execution.status import as_ranges
from skinns_cli.execution.store import RollingFits
from skinns_cli.extensions.external import cannot_price
from skinns_cli.extensions.user_files import UserFile
from skinns_cli.extensions.user_model import UserModel
from skinns_cli.market.panel import Panel
from skinns_cli.models.base import Fit, History
from skinns_cli.models.settings import ModelSettings
from skinns_cli.study.folder import SURFACES, StudyFolder, StudyModel
from skinns_cli.study.planning.catalogue import EXTERNAL, ModelSpec
from skinns_cli.study.settings import UNDERLYING
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.span import Span, last_quoted
from skinns_cli.study.windows.split import Split

LATEST = "latest"


@dataclass(frozen=True)
class StoredFit:
    listing: StudyModel
    spec: ModelSpec
    panel: Panel
    training_panel: Panel
    split: Split
    fits: RollingFits  # of that window alone
    fit: Fit

    def history(self) -> History:
        """What the model was fitted to."""
        whole = None if self.training_panel is self.panel else MarketView(self.panel)
        return MarketView(self.training_panel, whole).history(self.split, self.spec.model().needs)


def stored_fit(
    output: StudyFolder | Path | str,
    model: str,
    window: int | str = LATEST,
    underlying: str | None = None,
) -> StoredFit:
    """`window` is a window's number, the last day that a span or a day's fit saw, or "latest"."""
    folder = output if isinstance(output, StudyFolder) else StudyFolder.open(output)
    own = _listed(folder, model, underlying)
    listed, number = _chosen(folder, own, str(window).strip().lower())
    command = SURFACES if folder.holds_surfaces else "fit" if listed.span else "roll"
    again = f"`skinns {command} --output {quote(str(folder.root))}`"
    every = folder.fits(listed)
    fits = every.only({number} & set(every.windows))
    if (status := fits.statuses().get(number)) is None:
        done = [number for number, found in every.statuses().items() if found]
        has = f"it has {as_ranges(done)}" if done else "it has none"
        raise UserError(
            f"{folder.root} has no whole fit of {listed.label} on window {number}; {has}. Choose "
            f"one of those, or fit what is missing, damaged or of other data with {again}."
        )
    if status.failure:
        raise UserError(f"{listed.label} failed on window {number}: {status.failure}.")
    panel, training = (folder.panel(n) for n in (listed.reads.panel, listed.reads.training_panel))
    spec = _spec(listed, panel, again)
    if (arrays := fits.arrays().get(number)) is None:
        raise UserError(f"The hold-out could not use window {number}. Choose another.")
    split = folder.splits(listed)[number]
    stored = StoredFit(listed, spec, panel, training, split, fits, Fit(as_state(arrays)))
    if isinstance(users := spec.model(), UserModel):  # its object is not stored
        (fit,) = users.fit([stored.history()], spec.context())
        if fit.failure:
            raise UserError(f"{model} could not be fitted to window {number} again: {fit.failure}")
        return replace(stored, fit=replace(fit, tensors=stored.fit.tensors))
    return stored


def _listed(folder: StudyFolder, model: str, underlying: str | None) -> list[StudyModel]:
    """The model's spans and its run under the study's own settings, for one underlying."""
    main = [m for m in folder.listed if m.sweep is None or m.sweep[0] == UNDERLYING]
    if not (own := [listed for listed in main if listed.model == model]):
        names = [listed.model for listed in main]
        hint = suggestion(model, names) if names else "Run `skinns fit` or `skinns roll` first."
        raise UserError(f"{folder.root} holds no fits of '{model}'. {hint}")
    names = sorted({listed.swept_value or listed.underlying for listed in own})
    if underlying is None:
        if not (found := [listed for listed in own if listed.sweep is None]) and len(names) > 1:
            raise UserError(
                f"{folder.root} holds {len(names)} underlyings. Name one, such as {names[0]}."
            )
        return found or own
    found = [listed for listed in own if listed.is_of(underlying)]
    if not found:
        hint = suggestion(underlying, names)
        raise UserError(f"{folder.root} holds no fits of {model} to '{underlying}'. {hint}")
    return found


def _chosen(folder: StudyFolder, own: list[StudyModel], window: str) -> tuple[StudyModel, int]:
    """The latest fit is the span that was asked for last, or else the last window asked for."""
    spans, rolling = ([listed for listed in own if bool(listed.span) == b] for b in (True, False))
    if window.isdecimal():
        if not rolling:
            raise UserError(
                f"{folder.root} has no rolling windows of {own[0].model}. Leave out --window."
            )
        return rolling[0], int(window)
    if window == LATEST:
        latest = (spans or rolling)[-1]
        return latest, max(latest.window_numbers)
    try:
        through = Span.parse(None, window).last
    except UserError:
        raise UserError(f"--window is '{window}'. Give a number, a date or '{LATEST}'.") from None
    for listed in reversed(spans):
        panel = folder.panel(listed.reads.panel)
        if listed.span and last_quoted(panel, through) == last_quoted(panel, listed.span.last):
            return listed, max(listed.window_numbers)
    for listed in (listed for listed in rolling if listed.schedule.design == "daily"):
        for number, split in folder.splits(listed).items():
            if str(split.train.last) == through:
                return listed, number
    if folder.holds_surfaces:
        summary = folder.panel(own[0].reads.panel).summary
        why = summary.bad_days.get(
            str(through), f"Its quotes run from {summary.first_date} to {summary.last_date}."
        )
        raise UserError(
            f"{folder.root} has no surface of {own[0].swept_value} on {through}. {why} To price "
            "with another day's, name that day with --window."
        )
    ends = [f"'{s.span.last}'" for s in spans if s.span] + ["a number"] * bool(rolling)
    raise UserError(
        f"{folder.root} has no fit of {own[0].model} that ends on {window}. For --window give "
        f"{', '.join(dict.fromkeys(ends))} or '{LATEST}'."
    )


def _spec(listed: StudyModel, panel: Panel, again: str) -> ModelSpec:
    """The listed model, unless today's code could not predict with its stored fits."""
    if listed.base == EXTERNAL:
        raise cannot_price(listed.model)
    changed = f"has changed since {listed.model} was fitted. Run {again}."
    source = UserFile(listed.source, listed.knowledge_hash) if listed.source else None
    if source and (not source.path.is_file() or UserFile.read(source.path) != source):
        raise UserError(f"{source.path}, or a module that it imports, {changed}")
    settings = validated(ModelSettings, listed.settings, "The folder's manifest.json")
    spec = ModelSpec(listed.base, settings, panel.summary.fitted_side, source)
    if not spec.model().can_read(listed.version):
        raise UserError(f"skinns {changed}")
    return spec


def stored_inference(output: Path | str, model: str, window: int | str = LATEST) -> Inference:
    """The estimate and covariance of a fit that was made with `inference=true`."""
    stored = stored_fit(output, model, window)
    if not (table := dict(stored.fits.tables()).get("parameters")):
        raise UserError(f"{model} has no structural parameters. Choose a model that has.")
    if "inference" not in table.column_names and stored.spec.settings.inference:
        raise UserError(f"Standard errors are unavailable for {model}. Choose another model.")
    if "inference" not in table.column_names:
        command = "fit" if stored.listing.span else "roll"
        raise UserError(
            f"{model} was fitted without standard errors. "
            f"Run `skinns {command} --output {quote(str(output))} --set inference=true`."
        )
    return Inference.restored(table["parameter"].to_pylist(), stored.fit.tensors)
