"""The job files, against a stand-in for sbatch. tests/cli/test_faults.py uses the real one."""

import os
import shlex

import pytest

from skinns_cli.common.errors import UserError
from tests.command import skinns


@pytest.fixture
def submit(tmp_path, short_market, monkeypatch):
    for name, line in {
        "sbatch": 'grep -q "$REFUSED" "$1" && echo no >&2 && exit 1; echo Submitted batch job 7',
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
    monkeypatch.setenv("REFUSED", "array")
    with pytest.raises(UserError, match="nothing is queued"):
        submit()
    assert (tmp_path / "cancelled").read_text() == "7\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{}", "--data", "nowhere"], "nowhere does not exist"),
        (["{}", "--models", "SKIN+HSV"], "Did you mean"),
        (['{options: {comment: "a\\n#SBATCH --x"}}'], "line break"),
        (["{options: {array: 1-3}}"], "sets --array itself"),
        (["{options: -p gpu}"], "long name"),
    ],
)
def test_a_mistake_is_found_before_anything_is_submitted(submit, tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        submit(*arguments)
    assert not (tmp_path / "my 100%j").exists()
