import os
import subprocess
import sys
import time
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skinns_cli.common.errors import UserError
from skinns_cli.execution.local import run_tasks
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.tasks import Shard, Task


@given(st.lists(st.floats(0.5, 5), min_size=1, max_size=3000), st.integers(1, 40))
def test_shards_cover_all_work_once_and_evenly(costs, count):
    work = [(index // 2, cost) for index, cost in enumerate(costs)]
    shards = [Shard(number, count).groups(work) for number in range(1, count + 1)]
    assert sorted(group for shard in shards for group in shard) == sorted({g for g, _ in work})
    heaviest = max(sum(cost for group, cost in work if group in shard) for shard in shards)
    assert heaviest <= sum(costs) / count + 10


@pytest.mark.parametrize("text", ["0/4", "5/4", "2", "a/b", "-1/2"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UserError, match="K/N"):
        Shard.parse(text)


def test_the_pool_is_bounded_single_threaded_and_keeps_dependencies(tmp_path):
    def note(name):
        time.sleep(0.2 if name == "parent" else 0)
        with (tmp_path / "log").open("a") as log:
            print(name, os.getpid(), os.environ["OMP_NUM_THREADS"], file=log)

    tasks = [Task("child", partial(note, "child"), after=("parent",))]
    tasks += [Task(name, partial(note, name)) for name in ("parent", "a", "b", "c")]
    run_tasks(tasks, 2, "", Progress())
    names, workers, threads = zip(*map(str.split, (tmp_path / "log").open()), strict=True)
    assert names.index("parent") < names.index("child")
    assert len(names) == 5
    assert len(set(workers) - {str(os.getpid())}) <= 2
    assert set(threads) == {"1"}


def test_workers_keep_to_their_own_data_and_share_what_is_left(tmp_path):
    def note(block, name):
        # Each waits for its neighbour, so that the two workers advance together.
        (tmp_path / f"{block} {name} {os.getpid()}").touch()
        turn = len(list(tmp_path.glob(f"* {os.getpid()}")))
        deadline = time.monotonic() + 30
        while len(list(tmp_path.iterdir())) < 2 * turn and time.monotonic() < deadline:
            time.sleep(0.01)

    tasks = [Task(f"{b}{n}", partial(note, b, n), reads=b) for b in "abc" for n in range(4)]
    run_tasks(tasks, 2, "", Progress())
    notes = [path.name.split() for path in tmp_path.iterdir()]
    readers = {block: {worker for b, _, worker in notes if b == block} for block in "abc"}
    assert {block: len(workers) for block, workers in readers.items()} == {"a": 1, "b": 1, "c": 2}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_cores_are_counted_by_affinity():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from skinns_cli.execution.local import available_cores; print(available_cores())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "1"
