"""Pre-training the networks that a study's models need."""

from collections.abc import Iterable
from functools import partial

from skinns_cli.execution.local import run_tasks
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.tasks import Task
from skinns_cli.study.planning.catalogue import ModelSpec
from skinns_cli.surrogates.cache import is_trained, surrogate_key, train_surrogate


def pretrain(
    specs: Iterable[ModelSpec], jobs: int | None, progress: Progress
) -> list[tuple[str, dict[str, float]]]:
    """Train those that are not cached, and return each one's errors on fresh draws."""
    needed = {
        surrogate_key(name, spec.settings.surrogates): (name, spec.settings.surrogates)
        for spec in specs
        for name in spec.model().needs.surrogates
    }
    tasks = [
        Task(key, partial(train_surrogate, *surrogate))
        for key, surrogate in needed.items()
        if not is_trained(*surrogate)
    ]
    run_tasks(tasks, jobs, "Pre-training", progress)
    return [(name, train_surrogate(name, settings)) for name, settings in needed.values()]
