import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests away from the user's cache. Parallel test workers share one."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKINNS_CACHE", str(root / "cache"))
        yield


@pytest.fixture(scope="module")
def without_workers():
    """Fits in this process, as starting a worker costs more than a tiny study does."""
    from skinns_cli.pipeline import study
    from skinns_cli.study import worker

    def run_here(tasks, *_):
        worker.worker_market.cache_clear()
        for task in tasks:
            task.run()
            patched.ran.append(task.name)

    patched = SimpleNamespace(ran=[], original=study.run_tasks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(study, "run_tasks", run_here)
        patch.setattr("torch.set_flush_denormal", bool)
        yield patched


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SKINNS_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SKINNS_TEST_DATA does not name a folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def short_market(tmp_path_factory):
    """Two simulated years, which hold 20 windows: one block and a part of the next."""
    from skinns_cli.market.simulation import simulate

    folder = tmp_path_factory.mktemp("market")
    simulate(folder, first="2005-01-03", last="2006-12-29")
    return folder
