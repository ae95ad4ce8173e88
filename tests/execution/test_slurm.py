"""The job files, against a stand-in for sbatch. tests/cli/test_faults.py uses the real one."""

import os
import shlex

import pytest

from skinns_cli.common.errors import UserError
from tests.command import skinns


@pytest.fixture
def submit(tmp_path, short_market, monkeypatch):
    for name, line in {
        "sbatch": f'echo "$@" >> {tmp_path}/submitted\n'
        'case "$*" in *"$REFUSED"*) echo no >&2; exit 1;; '
        '*--clusters*) echo "7;west";; *) echo 7;; esac',
        "scancel": f'echo "$@" > {tmp_path}/cancelled',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("REFUSED", "nothing at all")

    def submit(slurm="{}", *more):
        output = tmp_path / "my 100%j"
        study = ["--config=heston", "--data", short_market, "--output", output]
        said = skinns("run", "--slurm", *study, "--set", f"slurm={slurm}", *more)
        assert shlex.split(said.splitlines()[-1])[-1] == str(output)
        jobs = {path.name.split("-")[0]: path.read_text() for path in output.glob("slurm/*.sh")}
        assert all(shlex.split(job.splitlines()[-1]).count(str(output)) for job in jobs.values())
        return jobs

    return submit


def test_a_job_asks_only_for_what_was_set(submit):
    jobs = submit("{shards: 4, options: [--mem-per-cpu=4G, --exclusive]}")
    assert "--array=1-4\n" in jobs["fit"]
    for job in jobs.values():
        assert "--mem-per-cpu=4G\n#SBATCH --exclusive\n" in job
        assert not any(word in job for word in ("--mem=", "wckey", "--gpus", "--partition"))


def test_only_the_shards_go_to_the_gpu_partition(submit, tmp_path):
    jobs = submit("{partition: gpu, cpu_partition: main, constraint: a100, options: {gres: gpu:1}}")
    assert all(
        f"--{o}\n" in jobs["fit"] for o in ("partition=gpu", "gres=gpu:1", "constraint=a100")
    )
    assert "--gpus-per-node" not in jobs["fit"]
    assert "device: cuda" in next(tmp_path.glob("*/slurm/*.yaml")).read_text()
    for job in (jobs["prepare"], jobs["finish"]):
        assert "--partition=main" in job and "--gres" not in job and "--constraint" not in job


def test_a_refused_job_leaves_nothing_queued(submit, tmp_path, monkeypatch):
    monkeypatch.setenv("REFUSED", "--array")
    with pytest.raises(UserError, match="nothing is queued"):
        submit()
    assert (tmp_path / "cancelled").read_text() == "7\n"


def test_the_config_is_on_the_command_line_which_outranks_the_profile(submit, tmp_path):
    submit("{partition: main, minutes: 7, options: {parsable: true}}")
    lines = (tmp_path / "submitted").read_text().splitlines()
    assert len(lines) == 3
    assert all({"--partition=main", "--time=7"} <= set(line.split()) for line in lines)


def test_every_job_follows_the_first_to_its_cluster(submit, tmp_path, monkeypatch):
    jobs = submit("{options: {clusters: 'east,west'}}")
    assert "--clusters=east,west\n" in jobs["prepare"]
    assert all("--clusters=west\n" in jobs[name] for name in ("fit", "finish"))
    monkeypatch.setenv("REFUSED", "--array")
    with pytest.raises(UserError, match="nothing is queued"):
        submit("{options: {clusters: 'east,west'}}")
    assert (tmp_path / "cancelled").read_text() == "--clusters=west 7\n"


def test_cpus_are_asked_for_in_one_way(submit):
    jobs = submit("{gpus: 1, options: {cpus-per-gpu: 6, mem-per-gpu: 9G}}")
    assert "--cpus-per-gpu=6" in jobs["fit"] and "--jobs 6" in jobs["fit"]
    assert "--cpus-per-task" not in jobs["fit"] and "--mem=" not in jobs["fit"]
    assert "--cpus-per-task=6" in jobs["prepare"] and "--mem=8G" in jobs["prepare"]
    assert "per-gpu" not in jobs["prepare"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{}", "--data", "nowhere"], "nowhere does not exist"),
        (["{}", "--models", "SKIN+HSV"], "Did you mean"),
        (['{options: {comment: "a\\n#SBATCH --x"}}'], "line break"),
        (["{options: {array: 1-3}}"], "sets --array itself"),
        (["{options: {quiet: true}}"], "needs each job's id"),
        (["{options: {cpus-per-gpu: 2, cpus-per-task: 2}}"], "Remove one"),
        (["{options: -p gpu}"], "long name"),
    ],
)
def test_a_mistake_is_found_before_anything_is_submitted(submit, tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        submit(*arguments)
    assert not (tmp_path / "my 100%j").exists()
