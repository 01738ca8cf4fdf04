"""Slurm. Only squeue is asked, so that sites with and without accounting behave alike."""

import os
import re
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers.base import BatchJob, JobStatus, State
from fr_hpc.schedulers.cluster import Cluster, Reply, checked_ids
from fr_hpc.schedulers.resources import Resources
from fr_hpc.schedulers.script import render_script

# From "JOB STATE CODES" in man squeue. Any other state counts as running, never as finished.
_STATES = {
    State.PENDING: "PENDING CONFIGURING REQUEUED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT",
    State.SUSPENDED: "SUSPENDED STOPPED",
    State.DONE: "COMPLETED",
    State.FAILED: "FAILED TIMEOUT OUT_OF_MEMORY NODE_FAIL BOOT_FAIL DEADLINE PREEMPTED",
    State.CANCELLED: "CANCELLED REVOKED",
}
_STATE_OF = {native: state for state, natives in _STATES.items() for native in natives.split()}
_REASONS = {
    "Resources": "the nodes it needs are busy",
    "Priority": "other jobs are ahead of it",
    "Dependency": "it waits for an earlier job",
    "JobArrayTaskLimit": "the array's throttle is reached",
    "BeginTime": "it may not start yet, as after a requeue",
    "PartitionTimeLimit": "it will never start: resources.time is above the queue's limit",
    "PartitionConfig": "it will never start: the queue has no node with these resources",
    "JobHeldUser": "it is held; scontrol release frees it",
    "JobHeldAdmin": "an administrator holds it",
    "TIMEOUT": "it reached its time limit",
    "OUT_OF_MEMORY": "it ran out of memory; raise resources.memory",
    "NODE_FAIL": "its node failed",
    "PREEMPTED": "it was preempted",
}
_ROW = re.compile(r"^\s*(\d+)\|([^|\n]*)\|([A-Z_]+)\|([^|\n]*)\|(.*)$", re.MULTILINE)
_CONFIGS = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")


def slurm_is_set_up() -> bool:
    """Whether sbatch has a cluster behind it: a distribution's package may be merely installed."""
    sbatch = shutil.which("sbatch")
    if sbatch is None:
        return False
    return (
        Path(sbatch).resolve().parent != Path("/usr/bin")
        or any(os.environ.get(name) for name in ("SLURM_CONF", "SLURM_CONF_SERVER"))
        or any(Path(config).exists() for config in _CONFIGS)
    )


class Slurm(Cluster):
    name = "slurm"
    script_suffix = ".sbatch"
    submit_program = "sbatch"
    accepted = re.compile(r"Submitted batch job (\d+)")
    refused = re.compile(
        r"(?i)invalid|unrecognized|not available|violates|denied|connect failure|fatal"
    )

    @cached_property
    def max_array(self) -> int:
        if not self.site.max_array and slurm_is_set_up() and shutil.which("scontrol"):
            config = self.call("scontrol", "show", "config", timeout_s=5).stdout
            if size := re.search(r"^MaxArraySize\s*=\s*(\d+)", config, re.MULTILINE):
                return max(1, int(size[1]) - 1)  # it caps the index, and ours start at 1
        return super().max_array

    def environment(self) -> dict[str, str]:
        # SBATCH_ variables beat the script, so a user's defaults hold only where it is silent.
        silent = {
            "SBATCH_PARTITION": not (self.site.queue or self.site.gather_queue),
            "SBATCH_ACCOUNT": not self.site.account,
            "SBATCH_QOS": not self.site.qos,
            "SBATCH_RESERVATION": True,
        }
        defaults = {name: value for name, value in os.environ.items() if silent.get(name)}
        return super().environment() | defaults

    def check(self, resources: Resources) -> None:
        super().check(resources)
        if self.site.group:
            raise SettingsError("The site's `group` is for LSF. Under Slurm, set `account`.")

    def render(self, job: BatchJob) -> str:
        # Slurm's own last words, such as "due to time limit", belong in the worker's log. It
        # can't be told some paths; the script still writes its log there.
        stem = str(job.log_stem.absolute())
        if stem.isprintable() and not re.search(r"""["'\\#%]""", stem):
            output = f'"{stem}-%a.log"' if job.array else f'"{stem}.log"'
        else:
            output = "/dev/null"
        return render_script("slurm.sbatch", job, self.site, output=output)

    def send(self, job: BatchJob, script: Path, after: Sequence[str]) -> Reply:
        # Slurm takes a job that it has forgotten as ended.
        wait = [f"--dependency=afterany:{':'.join(checked_ids(after))}"] if after else []
        return self.call("sbatch", f"--job-name={job.name}", *wait, str(script), cwd=job.folder)

    def find(self, name: str) -> str | None:
        found = self._squeue(f"--name={name}", f"--user={os.getuid()}")
        # A job that no node could suit is refused, and yet listed as failed.
        accepted = [status for status in found if status.node or status.state is not State.FAILED]
        return max((status.job_id for status in accepted), key=int, default=None)

    def query(self, job_ids: Sequence[str]) -> list[JobStatus]:
        if not job_ids:
            return []
        found = self._squeue(f"--jobs={','.join(checked_ids(job_ids))}")
        return [status for status in found if status.job_id in job_ids]

    def _squeue(self, *selection: str) -> list[JobStatus]:
        # Delimited text, because the shape of Slurm's JSON changes from release to release.
        options = ("--noheader", "--array", "--states=all", "--format=%F|%K|%T|%N|%r")
        reply = self.call("squeue", *options, *selection)
        # A lone forgotten id is an error to squeue, while in a list it is dropped.
        if reply.status != 0 and "Invalid job id specified" not in reply.stderr:
            raise reply.failure("squeue failed, so the state of the jobs is unknown.")
        statuses = [_status(*row) for row in _ROW.findall(reply.stdout)]
        return sorted(statuses, key=lambda status: (int(status.job_id), status.index or 0))

    def element(self, job_id: str, index: int) -> str:
        return f"{job_id}_{index}"

    def cancel(self, job_ids: Sequence[str], spare: tuple[str, int] | None = None) -> None:
        if targets := self.targets(job_ids, spare):
            reply = self.call("scancel", "--quiet", *targets)
            if reply.status != 0:
                raise reply.failure("scancel failed, so the jobs may still be there.")


def _status(job_id: str, index: str, native: str, node: str, why: str) -> JobStatus:
    state = _STATE_OF.get(native, State.RUNNING)
    # Only a waiting job's reason can be believed: a killed one shows "JobLaunchFailure".
    code = why.strip() if native == "PENDING" else native
    if code in _REASONS:
        reason = f"{_REASONS[code]} ({code})"
    else:
        reason = "" if code in ("None", "COMPLETED", state.name) else code
    return JobStatus(job_id, int(index) if index.isdigit() else None, state, reason, node)
