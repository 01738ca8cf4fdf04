"""Slurm. Only squeue is asked about jobs, so sites with and without accounting behave alike."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fr_hpc.errors import SettingsError
from fr_hpc.files import publish
from fr_hpc.schedulers.base import BatchJob, JobStatus, Queue, State
from fr_hpc.schedulers.cluster import Cluster, CommandOutput
from fr_hpc.schedulers.limits import Limits
from fr_hpc.schedulers.resources import Resources
from fr_hpc.schedulers.slurm_rules import ADVICE, SlurmDirectives, read_limits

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
    "JobHeldUser": "it is held; scontrol release frees it",
    "JobHeldAdmin": "an administrator holds it",
    "TIMEOUT": "it reached its time limit",
    "OUT_OF_MEMORY": "it ran out of memory; raise resources.memory",
    "NODE_FAIL": "its node failed",
    "PREEMPTED": "it was preempted",
}
_DEFAULTS = ("--partition", "--account", "--qos")  # SBATCH_PARTITION and so on set these
_ENFORCED = "AccountingStorageEnforce"
_ROW = re.compile(r"^\s*(\d+)\|([^|\n]*)\|([A-Z_]+)\|([^|\n]*)\|(.*)$", re.MULTILINE)
_CONFIGS = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")


class Slurm(Cluster):
    template = "slurm.sbatch"
    submit_program = "sbatch"
    accepted = re.compile(r"Submitted batch job (\d+)")
    refused = re.compile(
        r"(?i)invalid|unrecognized|not available|violates|denied|connect failure|fatal|exclusive"
    )
    advice = ADVICE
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
        for name, star, gres in re.findall(r"(?m)^(\w[\w.-]*)(\*?)\|up\|.*\|(.*)", table):
            queue = queues.setdefault(name, Queue(name, is_default=bool(star)))
            queue.has_gpus |= "gpu:" in gres
            queue.gpu_types.update(re.findall(r"gpu:([\w.-]+):\d", gres))
        return list(queues.values()), {}

    @property
    def directives(self) -> SlurmDirectives:
        return SlurmDirectives(self.site)

    @property
    def cluster(self) -> str:
        """The cluster that the jobs go to, if not the default. A later shell must find it too."""
        named = self._chosen("--clusters", light=False)
        with suppress(OSError):
            named = named or (self.state_dir / "cluster").read_text()
        named = named or os.getenv("SBATCH_CLUSTERS") or os.getenv("SLURM_CLUSTERS", "")
        # Of several, the first: a job can't wait for one on another cluster.
        return named.partition(",")[0]

    def call(self, *command: str, **options: Any) -> CommandOutput:
        where = [f"--clusters={self.cluster}"] if self.cluster and command[0] != "sacctmgr" else []
        return super().call(command[0], *where, *command[1:], **options)

    def _chosen(self, option: str, light: bool) -> str:
        """The value that the site profile gives an option, by a directive or by a key."""
        site = self.site
        keys = {"--partition": site.queue_for(light), "--account": site.account, "--qos": site.qos}
        given = {each.subject: each.value for each in self.directives.of(light)}
        return (keys | given).get(option) or ""

    def _config(self) -> dict[str, str]:
        text = self.ask("scontrol", "show", "config") if Slurm.detect() else ""
        return dict(re.findall(r"(?m)^(\w+) *= *(.*)", text))

    def limits(self, light: bool) -> Limits:
        if not (config := self._config()):
            return Limits()
        values = (self._chosen(name, light) or os.getenv(_variable(name), "") for name in _DEFAULTS)
        return read_limits(self.ask, config, *values)

    def places(self) -> int | None:
        if not (limits := self.limits(light=False)).jobs:
            return None
        options = ("--noheader", "--array", "--format=%i", f"--user={os.getuid()}", limits.counted)
        free = limits.jobs.value - len(re.findall(r"(?m)^\d", self.call("squeue", *options).stdout))
        share = max(0, free) // (self.runs_to_come * max(1, self.site.queued_rounds))
        return share + (not self.limits(light=True).jobs)  # a gather job elsewhere takes no place

    @property
    def max_array(self) -> int:
        config, sizes = self._config(), [self.site.max_array or 0]
        if size := config.get("MaxArraySize"):
            sizes.append(max(1, int(size) - 1))  # it caps the index, and ours start at 1
        sizes += map(
            int, re.findall(r"max_array_tasks=(\d+)", config.get("SchedulerParameters", ""))
        )
        largest = min(filter(None, sizes), default=super().max_array)
        if (places := self.places()) is None:
            return largest
        return max(1, min(largest, places - 1 - self.has_spare_place()))  # gather and its stand-by

    def environment(self) -> dict[str, str]:
        # A user's defaults are handed on, for the later rounds too. `send` overrules them.
        kept = {*map(_variable, _DEFAULTS), "SBATCH_RESERVATION"}
        return super().environment() | {name: os.environ[name] for name in kept & set(os.environ)}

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

    def send(self, job: BatchJob, script: Path, after: list[str]) -> CommandOutput:
        # Slurm takes a job that it has forgotten as ended.
        wait = [f"--dependency=afterany:{':'.join(after)}"] if after else []
        # SBATCH_ variables beat the script, and only the command line beats them.
        overruling = [
            f"{name}={value}"
            for name in (*_DEFAULTS, "--reservation")
            if _variable(name) in os.environ and (value := self._chosen(name, job.light))
        ]
        options = (f"--job-name={job.name}", *wait, *overruling)
        return self.call("sbatch", *options, str(script), cwd=job.folder)

    def submit(self, job: BatchJob, script: Path, after: Sequence[str] = ()) -> str:
        job_id = super().submit(job, script, after)
        if self.cluster:
            with suppress(OSError):  # the job exists, so its id must not be lost
                publish(self.state_dir / "cluster", self.cluster.encode())
        return job_id

    def find(self, name: str) -> str | None:
        found = self._squeue(f"--name={name}")
        # A job that no node could suit is refused, and yet listed as failed.
        accepted = [status for status in found if status.node or status.state is not State.FAILED]
        return max((status.job_id for status in accepted), key=int, default=None)

    def statuses(self, job_ids: list[str]) -> list[JobStatus]:
        found = self._squeue(f"--jobs={','.join(job_ids)}")
        return [status for status in found if status.job_id in job_ids]

    def _squeue(self, *selection: str) -> list[JobStatus]:
        # Delimited text, because the shape of Slurm's JSON changes from release to release.
        options = ("--noheader", "--array", "--states=all", "--format=%F|%K|%T|%N|%r")
        # Without --user, squeue fetches the whole cluster's queue. The run may be a colleague's.
        users = {os.getuid()}
        with suppress(OSError):
            users.add(self.state_dir.stat().st_uid)
        reply = self.call("squeue", *options, f"--user={','.join(map(str, users))}", *selection)
        # A lone forgotten id is an error to squeue, while in a list it is dropped.
        if reply.status != 0 and "Invalid job id specified" not in reply.stderr:
            raise reply.failure("squeue failed, so the state of the jobs is unknown.")
        return [self._status(*row) for row in _ROW.findall(reply.stdout)]

    def kill(self, targets: list[str]) -> None:
        if (reply := self.call("scancel", "--quiet", *targets)).status != 0:
            raise reply.failure("scancel failed, so the jobs may still be there.")

    def _status(self, job_id: str, index: str, native: str, node: str, why: str) -> JobStatus:
        state = _STATE_OF.get(native, State.RUNNING)
        # Only a waiting job's reason can be believed: a killed one shows "JobLaunchFailure".
        code = why.strip() if native == "PENDING" else native
        # A cap on the number of jobs refuses new ones, and says nothing of one that is queued.
        cure = self.advise(code) if native == "PENDING" and "Submit" not in code else ""
        # From 23.11, a cluster without accounting gives this reason and yet backfills the job:
        # assoc_mgr_validate_assoc_id fails for want of a list, and the job is skipped, not held.
        if code == "InvalidAccount" and "assoc" not in self._config().get(_ENFORCED, ""):
            cure, code = "", "None"
        if cure:
            reason = f"it can never start ({code}): {cure}"
        elif code in _REASONS:
            reason = f"{_REASONS[code]} ({code})"
        else:
            reason = "" if code in ("None", "COMPLETED", state.name) else code
        number = int(index) if index.isdigit() else None
        return JobStatus(job_id, number, state, reason, node, is_stuck=bool(cure))


def _variable(option: str) -> str:
    return f"SBATCH_{option.lstrip('-').upper()}"
