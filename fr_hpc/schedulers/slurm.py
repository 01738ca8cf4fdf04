"""Slurm. Only squeue is asked, so that sites with and without accounting behave alike."""

import os
import re
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers.base import BatchJob, JobStatus, Queue, State
from fr_hpc.schedulers.cluster import Cluster, Reply
from fr_hpc.schedulers.resources import Resources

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


class Slurm(Cluster):
    template = "slurm.sbatch"
    submit_program = "sbatch"
    accepted = re.compile(r"Submitted batch job (\d+)")
    refused = re.compile(
        r"(?i)invalid|unrecognized|not available|violates|denied|connect failure|fatal"
    )
    element_form = "{}_{}"
    job_id_variable = "SLURM_JOB_ID"
    # A stale SLURM_MEM_PER_CPU breaks srun, and the others change what commands do.
    job_variables = re.compile(
        r"SLURM_(?!(CONF|CONF_SERVER|CLUSTERS|JWT)$)|(SLURMD|SBATCH|SRUN|SQUEUE|SCANCEL|SUBMITIT)_"
    )

    @classmethod
    def detect(cls) -> int:
        # A distribution's package may be installed with no cluster behind it.
        is_set_up = (sbatch := shutil.which("sbatch")) and (
            Path(sbatch).resolve().parent != Path("/usr/bin")
            or any(os.environ.get(name) for name in ("SLURM_CONF", "SLURM_CONF_SERVER"))
            or any(Path(config).exists() for config in _CONFIGS)
        )
        return 2 if is_set_up else 0  # above LSF, as sites often offer a bsub that wraps sbatch

    def survey(self) -> tuple[list[Queue], dict[str, str]]:
        table = self.ask("sinfo", "--noheader", "--format=%P|%a|%l|%G")
        queues: dict[str, Queue] = {}
        # A partition has a row for each kind of node. GRES read "gpu:4" or "gpu:h100:4(S:0-1)".
        for name, star, limit, gres in re.findall(r"(?m)^(\w[\w.-]*)(\*?)\|up\|(.*)\|(.*)", table):
            queue = queues.setdefault(name, Queue(name, is_default=bool(star)))
            queue.has_gpus |= "gpu:" in gres
            queue.gpu_types.update(re.findall(r"gpu:([\w.-]+):\d", gres))
            with suppress(ValueError):  # "infinite"
                queue.limit_min = Resources(time=f"0:{limit}" if len(limit) < 6 else limit).time_min
        return list(queues.values()), {}

    @cached_property
    def max_array(self) -> int:
        if not self.site.max_array and Slurm.detect():
            config = self.ask("scontrol", "show", "config")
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

    def render(self, job: BatchJob, **values: Any) -> str:
        # Slurm's own remarks, such as "due to time limit", belong in the worker's log. A directive
        # can't carry some paths; the script itself still writes its log there.
        stem = str(job.log_stem.absolute())
        is_plain = stem.isprintable() and not re.search(r"""["'\\#%]""", stem)
        output = f'"{stem}-%a.log"' if job.array else f'"{stem}.log"'
        return super().render(job, output=output if is_plain else os.devnull, **values)

    def send(self, job: BatchJob, script: Path, after: list[str]) -> Reply:
        # Slurm takes a job that it has forgotten as ended.
        wait = [f"--dependency=afterany:{':'.join(after)}"] if after else []
        return self.call("sbatch", f"--job-name={job.name}", *wait, str(script), cwd=job.folder)

    def find(self, name: str) -> str | None:
        found = self._squeue(f"--name={name}", f"--user={os.getuid()}")
        # A job that no node could suit is refused, and yet listed as failed.
        accepted = [status for status in found if status.node or status.state is not State.FAILED]
        return max((status.job_id for status in accepted), key=int, default=None)

    def statuses(self, job_ids: list[str]) -> list[JobStatus]:
        found = self._squeue(f"--jobs={','.join(job_ids)}")
        return [status for status in found if status.job_id in job_ids]

    def _squeue(self, *selection: str) -> list[JobStatus]:
        # Delimited text, because the shape of Slurm's JSON changes from release to release.
        options = ("--noheader", "--array", "--states=all", "--format=%F|%K|%T|%N|%r")
        reply = self.call("squeue", *options, *selection)
        # A lone forgotten id is an error to squeue, while in a list it is dropped.
        if reply.status != 0 and "Invalid job id specified" not in reply.stderr:
            raise reply.failure("squeue failed, so the state of the jobs is unknown.")
        return [_status(*row) for row in _ROW.findall(reply.stdout)]

    def kill(self, targets: list[str]) -> None:
        if (reply := self.call("scancel", "--quiet", *targets)).status != 0:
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
