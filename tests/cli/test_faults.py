"""After any interruption, running again gives what an undisturbed run gives."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.command import results, skinns

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]


@pytest.fixture(scope="module")
def options(short_market):
    models = ["--models", "BSM,NN,SKINN+BSM,SKINN+HSV", "--set", "training.steps=150"]
    return ["--config", "heston.yaml", "--data", str(short_market), *models]


@pytest.fixture(scope="module")
def undisturbed(options, tmp_path_factory):
    output = tmp_path_factory.mktemp("undisturbed")
    skinns("roll", *options, "--output", output)
    return results(output)


def start(options, output, **more):
    command = [sys.executable, "-m", "skinns_cli", "roll", *options, "--output", str(output)]
    return subprocess.Popen(
        [*command, "--jobs", "2"], stderr=subprocess.PIPE, text=True, start_new_session=True, **more
    )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def members(group):
    """The command lines of a process group's living members, by process id."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.getpgid(int(process.name)) == group:
                found[int(process.name)] = (process / "cmdline").read_text()
        except OSError:
            continue
    return {pid: command for pid, command in found.items() if command}


def kill_a_worker(run):
    worker = next(pid for pid, command in members(run.pid).items() if "LokyProcess" in command)
    os.kill(worker, signal.SIGKILL)


FAULTS = {
    "ctrl-c": lambda run: os.killpg(run.pid, signal.SIGINT),
    "parent killed": lambda run: run.kill(),
    "worker killed": kill_a_worker,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_interrupted_run_is_completed(fault, options, undisturbed, tmp_path):
    # A shell's background job inherits an ignored Ctrl-C.
    run = start(options, tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: any(tmp_path.glob("fits/NN-*/block_01.parquet")))
    FAULTS[fault](run)
    errors = run.communicate(timeout=60)[1]
    assert run.returncode != 0
    assert "Traceback" not in errors
    wait_until(lambda: not members(run.pid), seconds=20)
    assert " 0 missing" not in skinns("status", "--output", tmp_path)
    skinns("roll", *options, "--output", tmp_path)
    assert results(tmp_path) == undisturbed


def test_a_run_that_cannot_write_is_completed(options, undisturbed, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    skinns("ingest", *options[:4], "--output", tmp_path)
    run = start(options, tmp_path, preexec_fn=limit_file_size)
    assert "free some space" in run.communicate(timeout=120)[1]
    assert run.returncode == 1
    skinns("roll", *options, "--output", tmp_path)
    assert results(tmp_path) == undisturbed


def test_two_runs_share_a_folder(options, undisturbed, tmp_path):
    runs = [start(options, tmp_path) for _ in range(2)]
    assert [(run.communicate(timeout=180)[1], run.returncode) for run in runs] == [("", 0)] * 2
    assert results(tmp_path) == undisturbed


@pytest.fixture
def cluster():
    if not shutil.which("sbatch") or subprocess.run(["timeout", "5", "sinfo"]).returncode:
        pytest.skip("no Slurm cluster is running")


def submit(*arguments, shards=3):
    slurm = f"slurm={{shards: {shards}, cpus: 1, memory_gb: 2, options: {{comment: a study}}}}"
    said = skinns(*arguments, "--slurm", "--set", slurm)
    return [part.split()[0].rstrip(",.") for part in said.split(" as job ")[1:]]


def wait_for(jobs):
    def is_over():
        queue = subprocess.check_output(["squeue", "--noheader", "--format=%F"], text=True)
        return time.sleep(0.5) or set(jobs).isdisjoint(queue.split())

    wait_until(is_over, seconds=400)


def test_the_config_beats_the_users_profile(cluster, options, tmp_path, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "nowhere")
    monkeypatch.setenv("SBATCH_TIMELIMIT", "1")
    slurm = "slurm={partition: main, minutes: 7, options: {hold: true, parsable: true}}"
    said = skinns("roll", *options, "--output", tmp_path, "--slurm", "--set", slurm)
    jobs = re.findall(r"as job (\d+)", said)
    shown = ["squeue", "--noheader", "--format=%P %l", f"--jobs={','.join(jobs)}"]
    queued = subprocess.check_output(shown, text=True).splitlines()
    subprocess.run(["scancel", *jobs], check=True)
    assert queued == ["main 7:00"] * 2


def test_slurm_finishes_after_a_cancelled_task(cluster, options, undisturbed, tmp_path):
    jobs = submit("roll", *options, "--output", tmp_path, shards=2)
    subprocess.run(["scancel", f"{jobs[1]}_2"], check=True)
    wait_for(jobs)
    assert " 0 missing" not in skinns("status", "--output", tmp_path)
    wait_for(submit("run", *options, "--output", tmp_path, shards=2))
    assert (tmp_path / "report" / "index.html").exists()
    assert results(tmp_path) == undisturbed


def test_slurm_runs_a_portfolio_and_a_knowledge_file_under_odd_paths(cluster, options, tmp_path):
    folder = tmp_path / "it's 50%j of $HOME"
    folder.mkdir()
    merton = shutil.copy(Path(__file__).parents[2] / "examples" / "merton.py", folder)
    own = ["--set", f"knowledge={merton}", "--models=SKINN+Merton", "--windows=1"]
    jobs = submit("roll", *options, *own, "--output", folder / "options", shards=1)
    small = ["simulation={months: 13, stocks: 10}", "seeds=1", "layers=1", "training.steps=5"]
    settings = [f"--set={setting}" for setting in small]
    wait_for(jobs + submit("portfolio", *settings, "--output", folder / "stocks", shards=1))
    assert "1 done, 0 missing, 0 failed" in skinns("status", "--output", folder / "options")
    assert (folder / "stocks" / "report" / "index.html").exists()
    assert len(list(folder.glob("*/slurm/*.log"))) == 5
    assert list(tmp_path.iterdir()) == [folder]
