"""IBM LSF, and its open descendants (OpenLava, volclava) with `lsf_dialect = "openlava"`."""

import json
import math
import re
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from fr_hpc.errors import SettingsError
from fr_hpc.schedulers.base import BatchJob, JobStatus, State
from fr_hpc.schedulers.cluster import Cluster, Reply, checked_ids
from fr_hpc.schedulers.resources import Resources
from fr_hpc.schedulers.script import render_script

# Any other state counts as running, never as finished: under UNKWN the host may come back.
_STATES = {
    "PEND": State.PENDING,
    "WAIT": State.PENDING,
    "PSUSP": State.SUSPENDED,
    "USUSP": State.SUSPENDED,
    "SSUSP": State.SUSPENDED,
    "DONE": State.DONE,
    "PDONE": State.DONE,
    "EXIT": State.FAILED,
    "PERR": State.FAILED,
    "ZOMBI": State.FAILED,
}
_MB_IN = {"KB": 1 / 1024, "MB": 1, "GB": 1024, "TB": 1024**2}
_ENDED_OR_ENDING = re.compile(
    r"is being (terminated|signaled)|already finished|No matching job found|is not found"
)


class Lsf(Cluster):
    name = "lsf"
    script_suffix = ".bsub"
    submit_program = "bsub"
    accepted = re.compile(r"Job <(\d+)> is submitted")
    refused = re.compile(r"Job not submitted")

    @property
    def is_ibm(self) -> bool:
        return self.site.lsf_dialect == "ibm"

    @cached_property
    def max_array(self) -> int:
        if not self.site.max_array and self.is_ibm and shutil.which("bparams"):
            parameters = self.call("bparams", "-a", timeout_s=5).stdout
            if size := re.search(r"MAX_JOB_ARRAY_SIZE\s*=\s*([1-9]\d*)", parameters):
                return int(size[1])
        return super().max_array

    def environment(self) -> dict[str, str]:
        # Without a bound, LSF's commands wait for ever for a daemon that is away.
        return {"LSB_NTRIES": "3"} | super().environment()

    def check(self, resources: Resources) -> None:
        super().check(resources)
        if resources.gpus and not self.is_ibm and not self.site.directives:
            raise SettingsError(
                "OpenLava has no -gpu option. Put your site's way of asking for GPUs under "
                "`directives` in the site profile."
            )

    def render(self, job: BatchJob) -> str:
        # LSF's report goes beside the live log. It has no way to quote a path, so an odd one
        # costs the report.
        stem = str(job.log_stem.absolute())
        if re.fullmatch(r"[\w./+@=,-]+", stem, re.ASCII):
            output = f"{stem}-%I.report" if job.array else f"{stem}.report"
        else:
            output = "/dev/null"
        request = job.request(self.site)
        reserved_mb = request.memory_mb / (
            request.cpu_count if self.site.memory_scope == "task" else 1
        )
        return render_script(
            "lsf.bsub" if self.is_ibm else "openlava.bsub",
            job,
            self.site,
            output=output,
            memory_reserved=math.ceil(reserved_mb / _MB_IN[self.site.memory_unit]),
        )

    def send(self, job: BatchJob, script: Path, after: Sequence[str]) -> Reply:
        conditions = [f"ended({job_id})" for job_id in checked_ids(after)]
        wait = ["-w", " && ".join(conditions)] if after else []
        # Only on stdin does every site read the #BSUB lines.
        reply = self.call("bsub", *wait, stdin=script.read_bytes(), cwd=job.folder)
        if after and self.refused.search(reply.text) and not self.accepted.search(reply.text):
            # LSF refuses a dependency on a job that it has forgotten.
            known = sorted({status.job_id for status in self.query(after)})
            if len(known) < len(conditions):
                return self.send(job, script, known)
        return reply

    def find(self, name: str) -> str | None:
        reply, records = self._bjobs()
        if reply.status != 0 and not records and not re.search(r"No .*job found", reply.text):
            raise reply.failure("bjobs failed.")
        ours = [row for row in records if str(row.get("JOB_NAME")).partition("[")[0] == name]
        return max((_status(row).job_id for row in ours), key=int, default=None)

    def query(self, job_ids: Sequence[str]) -> list[JobStatus]:
        if not job_ids:
            return []
        reply, records = self._bjobs(*checked_ids(job_ids))
        statuses = [_status(record) for record in records if record.get("STAT")]
        # The exit status may be 255 beside good rows, and an outage may print an empty list.
        # So a reply is believed only if it accounts for every job.
        forgotten = re.findall(r"Job <(\d+)> is not found", f"{reply.text} {records}")
        if set(job_ids) - {status.job_id for status in statuses} - set(forgotten):
            raise reply.failure("bjobs failed, so the state of the jobs is unknown.")
        return sorted(statuses, key=lambda status: (int(status.job_id), status.index or 0))

    def _bjobs(self, *job_ids: str) -> tuple[Reply, list[dict[str, Any]]]:
        fields = "jobid stat job_name"
        if self.is_ibm:
            fields += " exec_host pend_reason exit_reason exit_code"
        reply = self.call("bjobs", "-a", "-json", "-o", fields, *job_ids)
        # Lines such as "LSF is processing your request" may come before the JSON.
        for brace in re.finditer(r'\{\s*"', reply.stdout):
            try:
                table, _ = json.JSONDecoder(strict=False).raw_decode(reply.stdout, brace.start())
            except ValueError:
                continue
            if "RECORDS" in table:
                return reply, table["RECORDS"]
        return reply, []

    def element(self, job_id: str, index: int) -> str:
        return f"{job_id}[{index}]"

    def cancel(self, job_ids: Sequence[str], spare: tuple[str, int] | None = None) -> None:
        if targets := self.targets(job_ids, spare):
            reply = self.call("bkill", *targets)
            # One job that has ended already is enough for status 255.
            answered = {
                job_id
                for job_id, words in re.findall(r"Job <(\d+)(.*)", reply.text)
                if _ENDED_OR_ENDING.search(words)
            }
            if reply.status != 0 and {target.partition("[")[0] for target in targets} - answered:
                raise reply.failure("bkill failed, so the jobs may still be there.")


def _status(record: dict[str, Any]) -> JobStatus:
    def field(name: str) -> str:
        value = str(record.get(name, "")).strip()
        return "" if value == "-" else value

    # Elements share an id; the index ends the name, and at some sites the id too.
    index = re.search(r"\[(\d+)\]$", field("JOB_NAME")) or re.search(r"\[(\d+)\]", field("JOBID"))
    state = _STATES.get(field("STAT"), State.RUNNING)
    reason = ""
    if state is State.PENDING:
        reason = field("PEND_REASON").rstrip(";")
    elif state is State.FAILED:
        reason = field("EXIT_REASON") or (field("EXIT_CODE") and f"exit {field('EXIT_CODE')}")
        if re.match(r"TERM_(FORCE_)?(OWNER|ADMIN)", reason):
            state = State.CANCELLED
    elif field("STAT") == "UNKWN":
        reason = "LSF has lost touch with its node (UNKWN)"
    node = field("EXEC_HOST").partition(":")[0].rpartition("*")[2]  # "4*node7" is four slots
    return JobStatus(
        field("JOBID").partition("[")[0], int(index[1]) if index else None, state, reason, node
    )
