"""IBM LSF, and its open descendants (OpenLava, volclava) with `lsf_dialect = "openlava"`."""

import json
import math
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
from fr_hpc.schedulers.site import Site

# Any other state counts as running, never as finished: under UNKWN the host may come back.
_STATES = {
    **dict.fromkeys(("PEND", "WAIT"), State.PENDING),
    **dict.fromkeys(("PSUSP", "USUSP", "SSUSP"), State.SUSPENDED),
    **dict.fromkeys(("DONE", "PDONE"), State.DONE),
    **dict.fromkeys(("EXIT", "PERR", "ZOMBI"), State.FAILED),
}
_MB_IN = {"KB": 1 / 1024, "MB": 1, "GB": 1024, "TB": 1024**2}
_ENDED_OR_ENDING = re.compile(
    r"Job <(\d+).*(?:is being (?:terminated|signaled)|already finished|No matching job|not found)"
)


class Lsf(Cluster):
    submit_program = "bsub"
    accepted = re.compile(r"Job <(\d+)> is submitted")
    refused = re.compile(r"Job not submitted")
    element_form = "{}[{}]"
    job_id_variable = "LSB_JOBID"
    # LSF keeps settings under LSB_ too, so only the job's own are named.
    job_variables = re.compile(
        r"LSB_(JOB|BATCH_JID|HOSTS|MCPU_HOSTS|DJOB_|QUEUE|OUTPUTFILE|ERRORFILE|RESTART|AFFINITY_)"
        r"|LS_(JOBPID|SUBCWD)"
    )

    def __init__(self, site: Site, state_dir: Path) -> None:
        super().__init__(site, state_dir)
        self.is_ibm = site.lsf_dialect == "ibm"
        self.template = "lsf.bsub" if self.is_ibm else "openlava.bsub"

    @classmethod
    def detect(cls) -> int:
        return 1 if shutil.which("bsub") else 0

    def survey(self) -> tuple[list[Queue], dict[str, str]]:
        parameters, table = self.ask("bparams", "-a"), self.ask("bqueues", "-w")
        is_ibm = not re.search(r"(?i)openlava|volclava", self.ask("lsid"))
        per_task = re.search(r"(?i)RESERVE_PER_(TASK|SLOT)\s*=\s*y", parameters)
        keys = {"lsf_dialect": "ibm" if is_ibm else "openlava"}
        keys["memory_scope"] = "task" if per_task else "host"
        with suppress(OSError):
            conf = Path(os.getenv("LSF_ENVDIR", "/etc"), "lsf.conf").read_text(errors="replace")
            if unit := re.search(r'(?m)^\s*LSF_UNIT_FOR_LIMITS\s*=\s*"?([KMGT])', conf):
                keys["memory_unit"] = f"{unit[1]}B"
        defaults = " ".join(re.findall(r"DEFAULT_QUEUE\s*=(.*)", parameters)).split()
        # LSF doesn't list GPUs by queue, so the name has to tell. OpenLava can't ask for one.
        return [
            Queue(name, is_default=name in defaults, has_gpus=is_ibm and "gpu" in name.lower())
            for name in re.findall(r"(?m)^(\w[\w.-]*)\s+\d+\s+Open:", table)
        ], keys

    @cached_property
    def max_array(self) -> int:
        parameters = self.ask("bparams", "-a") if self.is_ibm and not self.site.max_array else ""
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

    def render(self, job: BatchJob, **values: Any) -> str:
        # LSF's report goes beside the live log. A directive can't quote a path, so where the path
        # has odd characters the report is thrown away.
        stem = str(job.log_stem.absolute())
        is_plain = re.fullmatch(r"[\w./+@=,-]+", stem, re.ASCII)
        output = f"{stem}-%I.report" if job.array else f"{stem}.report"
        request = job.request(self.site)
        shares = request.cpu_count if self.site.memory_scope == "task" else 1
        values["memory_reserved"] = math.ceil(
            request.memory_mb / shares / _MB_IN[self.site.memory_unit]
        )
        return super().render(job, output=output if is_plain else os.devnull, **values)

    def send(self, job: BatchJob, script: Path, after: list[str]) -> Reply:
        wait = ["-w", " && ".join(f"ended({job_id})" for job_id in after)] if after else []
        # Only on stdin does every site read the #BSUB lines.
        reply = self.call("bsub", *wait, stdin=script.read_bytes(), cwd=job.folder)
        if after and self.refused.search(reply.text) and not self.accepted.search(reply.text):
            # LSF refuses a dependency on a job that it has forgotten.
            known = sorted({status.job_id for status in self.query(after)})
            if len(known) < len(after):
                return self.send(job, script, known)
        return reply

    def find(self, name: str) -> str | None:
        reply, records = self._bjobs()
        if reply.status != 0 and not records and not re.search(r"No .*job found", reply.text):
            raise reply.failure("bjobs failed.")
        ours = [row for row in records if str(row.get("JOB_NAME")).partition("[")[0] == name]
        return max((_status(row).job_id for row in ours), key=int, default=None)

    def statuses(self, job_ids: list[str]) -> list[JobStatus]:
        reply, records = self._bjobs(*job_ids)
        statuses = [_status(record) for record in records if record.get("STAT")]
        # The exit status may be 255 beside good rows, and an outage may print an empty list.
        # So a reply is believed only if it accounts for every job.
        forgotten = re.findall(r"Job <(\d+)> is not found", f"{reply.text} {records}")
        if set(job_ids) - {status.job_id for status in statuses} - set(forgotten):
            raise reply.failure("bjobs failed, so the state of the jobs is unknown.")
        return statuses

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

    def kill(self, targets: list[str]) -> None:
        reply = self.call("bkill", *targets)
        # One job that has ended already is enough for status 255.
        answered = set(_ENDED_OR_ENDING.findall(reply.text))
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
