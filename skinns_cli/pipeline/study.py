"""What the runner needs of a study."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from skinns_cli.common.errors import UserError
from skinns_cli.common.freshness import files_hash
from skinns_cli.common.manifest import Manifest
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.batch import FitBatch
from skinns_cli.execution.device import workers_for
from skinns_cli.execution.local import run_tasks
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.status import StudyStatus
from skinns_cli.execution.store import RollingFits
from skinns_cli.execution.tasks import Shard, Task
from skinns_cli.study.windows.span import Span


@dataclass(frozen=True)
class Request:
    """The part of a study that one command asks for."""

    models: Sequence[str] | None = None  # None is the config's; empty is the data alone
    windows: str | Span | None = None  # None is the config's
    shard: Shard = field(default_factory=Shard)
    jobs: int | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class Study(ABC):
    """Settings and an output folder. The settings include `device` and `slurm`."""

    root: Path
    settings: Any

    command: ClassVar[str]  # that starts it; the manifest records this
    fit_command: ClassVar[str]  # that a cluster's shards run
    settings_class: ClassVar[Any]
    evaluation_key: ClassVar[str]  # the setting, or section, that no fit depends on

    @classmethod
    def of(cls, root: Path, settings: Any) -> Self:
        """The study of settings as the user gave them."""
        return cls(root, settings)

    def model_names(self, given: str | Sequence[str] | None) -> list[str] | None:
        """The names in `given`, where a text separates them with commas."""
        if not isinstance(given, str):
            return None if given is None else list(given) or self.model_names("")
        if given in (variant.name for variant in self.settings.models):  # it may hold a comma
            return [given]
        if not (names := [name.strip() for name in given.split(",") if name.strip()]):
            raise UserError("--models is empty. Name some, such as --models NN,SKINN+BSM.")
        return names

    def stored_hash(self, manifest: Manifest | None) -> str:
        """Changes when the manifest, a panel or a stored fit does."""
        patterns = ("panel/*", "sweep-panels/*/*", "fits/*/block_*")
        paths = (path for pattern in patterns for path in self.root.glob(pattern))
        names = (str(path.relative_to(self.root)) for path in paths)
        return fingerprint(manifest, files_hash(self.root, names))

    @abstractmethod
    def inputs(self, request: Request) -> list[Path]:
        """Every file of the user's that the study reads. A missing one is refused."""

    def check(self, request: Request) -> None:  # noqa: B027  (validation may be all it needs)
        """Refuse a mistake in the request or the config, before anything is written."""

    @abstractmethod
    def plan(
        self, request: Request, earlier: Manifest | None, progress: Progress
    ) -> tuple[Manifest, list[FitBatch]]:
        """Bring the panel up to date. Return the manifest's content and the requested fits."""

    def pretrain(self, request: Request, progress: Progress) -> list[tuple[str, dict[str, float]]]:
        """Train the networks that the fits need, and return each one's errors."""
        return []

    def fit(self, request: Request, tasks: Sequence[Task], progress: Progress) -> None:
        run_tasks(tasks, workers_for(self.settings.device, request.jobs), "Fitting", progress)

    @abstractmethod
    def listed(self, manifest: Manifest) -> list[RollingFits]:
        """All the fits that the folder is meant to hold."""

    def shortfall(self, manifest: Manifest, request: Request, asked: list[RollingFits]) -> str:
        """What was asked for and is not done, in words; empty if nothing."""
        outcome = StudyStatus(asked)
        count = outcome.failed + outcome.missing
        return "\n".join([f"{count} fits failed.", *outcome.failure_lines()]) * bool(count)

    @abstractmethod
    def evaluate(self, manifest: Manifest, into: Path) -> None:
        """Write the results of the listed fits."""

    @abstractmethod
    def report(self, results: Path, into: Path) -> Path:
        """Write the report on `results`, and return its page."""
