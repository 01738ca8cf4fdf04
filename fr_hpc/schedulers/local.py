"""The local scheduler: this machine, shared among a job's workers. It has no daemon."""

import contextlib
import itertools
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from fr_hpc.cores import usable_cores, within_thread_limit
from fr_hpc.errors import SchedulerError, SettingsError
from fr_hpc.models import gpus
from fr_hpc.schedulers.base import BatchJob, JobStatus, Scheduler
from fr_hpc.schedulers.environment import REPLACED, THREAD_VARIABLES, own_environment
from fr_hpc.schedulers.local_job import LaunchOrder, LocalJob
from fr_hpc.schedulers.resources import Resources

DEVICES = "CUDA_VISIBLE_DEVICES"


class Local(Scheduler):
    template = "local.sh"
    # The machine is divided among one array's elements, so all workers must be in one.
    max_array = sys.maxsize

    def check(self, resources: Resources) -> None:
        if not resources.gpus:
            return
        devices, needed = gpus.allocation(own_environment()), resources.workers * resources.gpus
        if needed > len(devices):
            raise SettingsError(
                f"The job needs {needed} GPU(s), {resources.gpus} for each of {resources.workers} "
                f"worker(s), but {len(devices)} are visible here. Lower resources.workers or "
                f"resources.gpus, list more in {DEVICES}, or submit to a cluster."
            )

    def submit(self, job: BatchJob, script: Path, after: Sequence[str] = ()) -> str:
        if not job.light:
            self.check(Resources(workers=job.array or 1, gpus=job.resources.gpus))
        job.log_stem.parent.mkdir(parents=True, exist_ok=True)
        local = self._new_job()
        environment = own_environment()
        variables = {}
        for index in range(1, job.array + 1) if job.array else [0]:
            share = _share(job, max(index - 1, 0), environment)
            variables[index] = share | {
                REPLACED: json.dumps({name: environment.get(name) for name in share}),
                "FRHPC_JOB": local.id,
                "FRHPC_INDEX": str(index),
            }
        local.write(
            LaunchOrder(self.command(job, local), list(after), variables), script.read_bytes()
        )
        with local.complaints.open("ab") as complaints:
            launcher = subprocess.run(
                [sys.executable, "-P", "-m", "fr_hpc.schedulers.launcher", local.folder],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=complaints,
                stderr=complaints,
                start_new_session=True,
            )
        if launcher.returncode:
            raise SchedulerError(f"The job {job.name} didn't start. See {local.complaints}.")
        return local.id

    def command(self, job: BatchJob, local: LocalJob) -> list[str]:
        """What runs each element."""
        return ["bash", str(local.script)]

    def _new_job(self) -> LocalJob:
        self.state_dir.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(len(list(self.state_dir.iterdir())) + 1):
            with contextlib.suppress(FileExistsError):
                (self.state_dir / str(number)).mkdir()
                break
        return LocalJob(self.state_dir / str(number))

    def query(self, job_ids: Sequence[str]) -> list[JobStatus]:
        return [
            status
            for job_id in dict.fromkeys(job_ids)
            for status in LocalJob(self.state_dir / job_id).statuses()
        ]

    def cancel(self, job_ids: Sequence[str], spare: tuple[str, int] | None = None) -> None:
        # Newest first: if a job ended first, the one that waits for it could start.
        for status in reversed(self.query(job_ids)):
            index = status.index or 0
            if status.state.alive and (status.job_id, index) != spare:
                LocalJob(self.state_dir / status.job_id).cancel(index)


def _share(job: BatchJob, position: int, environment: dict[str, str]) -> dict[str, str]:
    """The variables that give one element its part of the cores and GPUs."""
    if job.light:
        return {DEVICES: ""}
    workers = job.array or 1
    threads = max(1, usable_cores() // workers)
    threads = within_thread_limit(min(threads, job.resources.cpus or threads), environment)
    share = dict.fromkeys(THREAD_VARIABLES, str(threads))
    if (job.resources.gpus or workers > 1) and (devices := gpus.allocation(environment)):
        # Workers that ask for no GPU may still use what is there, in turns if there are too few.
        count = job.resources.gpus or max(1, len(devices) // workers)
        first = position * count % len(devices)
        share[DEVICES] = ",".join(devices[first : first + count])
    return share
