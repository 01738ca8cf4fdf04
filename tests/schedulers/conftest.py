import uuid

import pytest

from fr_hpc.schedulers import BatchJob, Resources, Site, get_scheduler, log_path
from tests.support import wait_until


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
