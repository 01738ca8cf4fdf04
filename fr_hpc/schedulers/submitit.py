"""The same scripts through submitit's executors, which checkpoint and requeue them.

Queries and cancels don't go through submitit: it needs accounting to know a Slurm job's state,
and knows a local job's only in the process that submitted it.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers.base import BatchJob, Scheduler
from fr_hpc.schedulers.local import Local
from fr_hpc.schedulers.local_job import LocalJob
from fr_hpc.schedulers.resources import Resources
from fr_hpc.schedulers.site import Site
from fr_hpc.schedulers.slurm import Slurm

_A_YEAR_MIN = 365 * 24 * 60


class Submitit(Scheduler):
    """submitit's Slurm executor where Slurm is set up, and otherwise its local one."""

    def __new__(cls, site: Site, state_dir: Path) -> "Submitit":
        return super().__new__(SubmititSlurm if Slurm.detect() else SubmititLocal)

    def check(self, resources: Resources) -> None:
        super().check(resources)
        # It reads % as a pattern, and would let a line break start a directive in its script.
        if "%" in (folder := str(self.state_dir)) or not folder.isprintable():
            raise SettingsError(
                f"submitit can't work in {folder!r}. Choose a run folder whose path has no % "
                "and no line break."
            )


class SubmititSlurm(Submitit, Slurm):
    def submit(self, job: BatchJob, script: Path, after: Sequence[str] = ()) -> str:
        from fr_hpc.schedulers.submitit_task import submit_to_slurm

        request, send = self.fit(job.resources, job.light)[0], super().submit
        self.check(request)
        return submit_to_slurm(
            job, request, script.absolute(), self.state_dir, lambda file: send(job, file, after)
        )


class SubmititLocal(Submitit, Local):
    """Each element waits for its turn as a local job, then runs under submitit's controller."""

    def command(self, job: BatchJob, local: LocalJob) -> list[str]:
        timed = job.resources.time and not job.light
        time_min = job.resources.time_min if timed else _A_YEAR_MIN
        module = "fr_hpc.schedulers.submitit_task"
        return [sys.executable, "-P", "-m", module, str(local.script), str(time_min)]
