import os
import shutil
import uuid

import pytest

from fr_hpc.schedulers import BatchJob, Resources, Site, get_scheduler, log_path
from tests.support import call, read_jsonl, wait_until, write_jsonl


class Desk:
    """Submits lines of bash to one scheduler, and follows them."""

    def __init__(self, name, folder, **site):
        self.folder = folder
        self.scheduler = get_scheduler(name, Site(**site), folder / "state")
        self.jobs = {}

    def submit(self, command, *, after=(), resources=None, **fields):
        if isinstance(command, str):
            command = ["bash", "-c", command]
        name = f"test-{uuid.uuid4().hex[:8]}"
        stem = self.folder / "logs" / name
        job = BatchJob(name, command, self.folder, stem, resources or Resources(), **fields)
        script = self.folder / f"{name}{self.scheduler.script_suffix}"
        script.write_text(self.scheduler.render(job))
        job_id = self.scheduler.submit(job, script, after)
        self.jobs[job_id] = job
        return job_id

    def states(self, job_id):
        return {status.index: status.state for status in self.scheduler.query([job_id])}

    def finish(self, job_id):
        wait_until(lambda: not any(state.alive for state in self.states(job_id).values()))
        return self.states(job_id)

    def log(self, job_id, index=None):
        path = log_path(self.jobs[job_id].log_stem, index)
        return path.read_text() if path.exists() else ""


@pytest.fixture
def desk(tmp_path):
    """desk(scheduler_name, **site_keys)"""
    desks = []

    def make(name, folder=tmp_path, **site):
        desks.append(Desk(name, folder, **site))
        return desks[-1]

    yield make
    for made in desks:
        if made.scheduler.name not in ("slurm", "lsf"):  # the clusters' fixtures clear those
            made.scheduler.cancel(list(made.jobs))


@pytest.fixture
def wrap(tmp_path, monkeypatch):
    """Put a site's wrapper around a program; in `lines`, `real` runs the program itself."""

    def install(program, lines):
        wrapper = tmp_path / "bin" / program
        wrapper.parent.mkdir(exist_ok=True)
        wrapper.write_text(f'#!/bin/bash\nreal() {{ {shutil.which(program)} "$@"; }}\n{lines}\n')
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
        return wrapper

    return install


TASK = """
import os, pathlib, time

def double(record, servers):
    while pathlib.Path("hold").exists():
        pathlib.Path("held").touch()
        time.sleep(0.05)
    return {"double": 2 * record["n"], "cluster": os.getenv("SLURM_CLUSTER_NAME")}
"""


class User:
    """Someone with a job of eight slices, who types commands in its folder."""

    def __init__(self, folder):
        self.folder, self.run = folder, folder / "run"
        write_jsonl(folder / "in.jsonl", [{"id": str(n), "n": n} for n in range(8)])
        (folder / "doubling.py").write_text(TASK)
        self.write()

    def write(self, site="", job=""):
        (self.folder / "site.toml").write_text(site)
        keys = 'input = "in.jsonl"\ntask = "doubling:double"\nsite = "site.toml"\nslice_size = 1'
        (self.folder / "job.toml").write_text(f"{keys}\nstale_after_s = 3\n{job}")

    def type(self, line, expect=0):
        done = call(*line.split(), expect=expect, cwd=self.folder)
        return done.stderr + done.stdout

    def rows(self):
        wait_until((self.run / "summary.json").exists)
        rows = read_jsonl(self.run / "results.jsonl")
        assert [row["double"] for row in rows] == [2 * n for n in range(8)]
        return rows


@pytest.fixture
def user(tmp_path):
    yield User(tmp_path)
    (tmp_path / "hold").unlink(missing_ok=True)
